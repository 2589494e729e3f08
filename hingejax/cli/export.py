"""`hingejax export`: a model in another program's format."""

import importlib
import os
from types import SimpleNamespace

from hingejax.cli.data import define_model_flag, load_model
from hingejax.cli.flagset import FlagSet, one_of, whole
from hingejax.cli.notes import note
from hingejax.model.saving import replacing

USAGE = "--model=FILE --output=FILE --to=onnx|liblinear [--first_index=N]"


def define_flags(flags: FlagSet) -> None:
    define_model_flag(flags)
    flags.add("output=FILE", "Where to write it.", os.path.expanduser, required=True)
    flags.add("to=FORMAT", "onnx or liblinear.", one_of(("onnx", "liblinear")), required=True)
    help = "Whether numbered features count from 0 or 1, if the model does not record it."
    flags.add("first_index=N", help, whole(0, 1))


def run(options: SimpleNamespace) -> None:
    if os.path.realpath(options.output) == os.path.realpath(options.model):
        raise ValueError("--output would overwrite the model")
    exporter = importlib.import_module(f"hingejax.export.{options.to}")
    content, notes = exporter.write(load_model(options.model), options.first_index)
    with replacing(options.output) as file:
        file.write(content)
    note("\n".join([f"Saved {options.output}.", *notes]))
