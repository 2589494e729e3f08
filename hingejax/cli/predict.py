"""`hingejax predict`: labels to standard output, each on the line where its input was."""

import io
import shutil
import sys
from collections.abc import Iterator, Sequence
from types import SimpleNamespace

from hingejax.cli.data import Vocabulary, define_format_flag, define_model_flag, load_model
from hingejax.cli.flagset import FlagSet
from hingejax.formats import FormatError, Sentence, columns, conllu, slashed, svmlight, tsv
from hingejax.formats.files import read_sentences, require_no_input_columns, svmlight_sources
from hingejax.formats.finding import File, find_files
from hingejax.formats.sentence import missing_end
from hingejax.formats.source import read_source
from hingejax.model import Model
from hingejax.tagging import Tagger

USAGE = "--model=FILE --input=FILES [--format=NAME]"


def define_flags(flags: FlagSet) -> None:
    define_model_flag(flags)
    flags.add(
        "input=FILES",
        "What to label; - is standard input. CoNLL-U and .tsv come back with their tags changed, "
        "columns with one more, other sentences as word/TAG, and rows as one label a line. "
        "Without an extension, a tagger expects one tokenized sentence a line.",
        required=True,
    )
    define_format_flag(flags)


def run(options: SimpleNamespace) -> None:
    model = load_model(options.model)
    label = _tagged_files if Vocabulary.of_model(model).is_for_tagging else _labelled_rows
    # Held back, so that bad input gives no output. As bytes, so that neither the locale nor the
    # platform's line ending changes any.
    output = io.BytesIO()
    output.writelines(text.encode() for text in label(model, options.input, options.format))
    output.seek(0)
    shutil.copyfileobj(output, sys.stdout.buffer)


def _labelled_rows(model: Model, paths: str, format: str | None) -> Iterator[str]:
    sources = list(svmlight_sources(paths, format))
    rows = svmlight.read(sources, need_labels=False)
    if not rows.labels:
        raise FormatError(f"{paths}: no examples found")
    classes = iter(model.predict(Vocabulary.of_model(model).features_of(rows, paths)).tolist())
    for source in sources:
        for _, line in source.lines():
            yield f"{model.labels[next(classes)]}\n" if svmlight.row_in(line) else "\n"


def _tagged_files(model: Model, paths: str, format: str | None) -> Iterator[str]:
    tagger = Tagger(model)
    files = find_files(paths, format, bare="text")
    for number, file in enumerate(files, start=1):
        yield from _tagged(file, tagger, is_last=number == len(files))


def _tagged(file: File, tagger: Tagger, is_last: bool) -> Iterator[str]:
    def tag(sentence: Sentence) -> Sequence[str]:
        return tagger.tag(sentence.words, columns=sentence.columns)

    source, vocabulary = read_source(file.path), Vocabulary.of_model(tagger.model)
    input_columns = vocabulary.recipe.input_columns
    if file.format not in ("conllu", "columns"):
        require_no_input_columns(source, file.format, input_columns)
    if file.format == "conllu":
        column = "upos" if vocabulary.metadata.get("tag_column") == "upos" else "xpos"
        text = conllu.retag(source, column, tag, input_columns)
    elif file.format == "columns":
        text = "".join(columns.add_tags(source, input_columns, tag))
    elif file.format == "tsv":
        text = "".join(tsv.retag(source, tag))
    else:
        for sentence in read_sentences(source, file.format):
            yield slashed.write(Sentence(sentence.words, tag(sentence)))
        return
    yield text
    if text and (file.format == "tsv" or not is_last):
        yield missing_end(text)
