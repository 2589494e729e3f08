"""The `hingejax` command. Each subcommand is a module with `USAGE`, `define_flags` and `run`.

A subcommand's module is imported only when it is asked for, and JAX only when it trains.
"""

import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from absl import flags

from hingejax.cli.flagset import FlagSet

_COMMANDS = {
    "train": "Train one model and save it.",
    "predict": "Label new text or rows with a model.",
    "evaluate": "Measure a model's accuracy on labelled data.",
    "inspect": "Show a model's settings, gap, size and strongest features.",
    "sweep": "Compare objectives over a range of C. Try `hingejax sweep --demo`.",
}
_HELP_FLAGS = {"-h", "--help", "-help"}
_FAILED, _MISUSED, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status. A failure is one line on standard error."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain(f"warning: {message}")
            _dispatch(arguments)
        sys.stdout.flush()
    except flags.Error as error:
        command = f"{arguments[0]} " if arguments and arguments[0] in _COMMANDS else ""
        _complain(f"{str(error).rstrip('.')} (see `hingejax {command}--help`)")
        return _MISUSED
    except KeyboardInterrupt:
        _complain("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:  # As after `| head`. Python would flush into the closed pipe at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except OSError as error:
        _complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return _FAILED
    except MemoryError as error:
        _complain(f"out of memory. {error}")
        return _FAILED
    except (TypeError, ValueError) as error:
        _complain(str(error))
        return _FAILED
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        _complain(f"{type(error).__name__}: {error} (PYTHONDEVMODE=1 shows where)")
        return _FAILED
    return 0


def _dispatch(arguments: list[str]) -> None:
    if not arguments:
        raise flags.Error(f"name a command: {', '.join(_COMMANDS)}")
    name, *rest = arguments
    if name in _HELP_FLAGS:
        print("Sparse multiclass linear models, trained to a certified optimum.\n")
        print("usage: hingejax COMMAND [--help] [FLAGS]\n")
        print("\n".join(f"  {command:<10}{summary}" for command, summary in _COMMANDS.items()))
    elif name == "--version":
        print("hingejax", metadata.version("hingejax"))
    elif name in _COMMANDS:
        _keep_compiled_code()
        _run(name, rest)
    else:
        raise flags.Error(f"unknown command {name!r}; choose from {', '.join(_COMMANDS)}")


def _run(name: str, arguments: list[str]) -> None:
    command = importlib.import_module(f"hingejax.cli.{name}")
    options = FlagSet()
    command.define_flags(options)
    if _HELP_FLAGS.intersection(arguments):
        print(f"{_COMMANDS[name]}\n\nusage: hingejax {name} {command.USAGE}\n\n{options.help()}")
    else:
        command.run(options.parse(arguments))


def _keep_compiled_code() -> None:
    """Turns on JAX's cache between runs, by the variables that it reads when it is imported."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    cache = Path(home, "hingejax")
    try:
        cache.mkdir(parents=True, exist_ok=True)
    except OSError:
        return  # With a read-only home, every run compiles afresh.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _complain(message: str) -> None:
    print("hingejax:", " ".join(message.splitlines()).strip(), file=sys.stderr)
