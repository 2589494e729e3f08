"""One command's absl flags, kept apart from every other's so that its help stays short."""

import math
import textwrap
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

from absl import flags


class FlagSet:
    def __init__(self) -> None:
        self._values = flags.FlagValues()
        self._values.set_gnu_getopt()
        self._required: list[str] = []
        self._help: dict[str, list[str]] = {}
        self._group = "Flags"

    def group(self, title: str) -> None:
        """Puts the next flags under this heading of the help. Headings keep their first order."""
        self._help.setdefault(title, [])
        self._group = title

    def add(
        self,
        usage: str,
        help: str,
        convert: Callable[[str], Any] = str,
        default: str | None = None,
        required: bool = False,
    ) -> None:
        """Defines a flag from its usage: `tol=GAP` takes a value, and `json` is a switch."""
        name, takes_value, _ = usage.partition("=")
        if takes_value:
            flags.DEFINE(_Parser(convert), name, default, help, flag_values=self._values)
        else:
            flags.DEFINE_boolean(name, False, help, flag_values=self._values)
        if required:
            self._required.append(name)
        help += f" Default: {default}." if default else ""
        first = f"  --{usage} ".ljust(26)
        entry = textwrap.fill(help, 96, initial_indent=first, subsequent_indent=" " * 26)
        self._help.setdefault(self._group, []).append(entry)

    def add_switch_without_default(self, name: str, help: str) -> None:
        """A switch that is None unless `--name` or `--noname` is given."""
        self.add(name, help)
        self._values.set_default(name, None)

    def help(self) -> str:
        groups = ((f"{title}:", *entries) for title, entries in self._help.items() if entries)
        return "\n\n".join(map("\n".join, groups))

    def parse(self, arguments: list[str]) -> SimpleNamespace:
        _, *strays = self._values(["hingejax", *arguments])
        if strays:
            raise flags.Error(
                f"unexpected argument {strays[0]!r}; write --flag=value, and quote any glob"
            )
        options = SimpleNamespace(**self._values.flag_values_dict())
        require(options, *self._required)
        return options


class _Parser(flags.ArgumentParser):
    def __init__(self, convert: Callable[[str], Any]) -> None:
        self._convert = convert

    def parse(self, argument: str) -> Any:
        if not argument:
            raise ValueError("the value is empty")
        return self._convert(argument)


def require(options: SimpleNamespace, *names: str) -> None:
    if missing := [f"--{name}" for name in names if getattr(options, name) is None]:
        raise flags.Error(f"missing {', '.join(missing)}")


def given(options: SimpleNamespace, *names: str) -> dict[str, Any]:
    """Those of the flags that the user set."""
    values = {name: getattr(options, name) for name in names}
    return {
        name: value for name, value in values.items() if value is not None and value is not False
    }


def forbid(options: SimpleNamespace, name: str, *others: str) -> None:
    """Refuses flags that `name` would make meaningless, rather than ignoring them."""

    for other in given(options, *others) if given(options, name) else ():
        raise flags.Error(f"--{name} cannot go with --{other}")


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError("must be positive and finite")
    return float(text)


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ValueError("must lie from 0 to 1")
    return float(text)


def fraction(text: str) -> float:
    if not 0 < float(text) < 1:
        raise ValueError("must lie strictly between 0 and 1")
    return float(text)


def whole(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise ValueError(f"must be a whole number from {least} to {most}")
        return int(text)

    return convert


def one_of(names: Iterable[str]) -> Callable[[str], str]:
    def convert(text: str) -> str:
        if text not in names:
            raise ValueError(f"{text!r} is not one of {', '.join(names)}")
        return text

    return convert


def list_of(convert: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    """Comma-separated values, without repeats."""
    return lambda text: list(dict.fromkeys(convert(item.strip()) for item in text.split(",")))
