"""Settings are declared once, as a dataclass, and show by name wherever they are taken."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
A = TypeVar("A")
R = TypeVar("R")


def taking(declaration: Callable[P, A]) -> Callable[[Callable[[A], R]], Callable[P, R]]:
    """Makes a function of a dataclass one of its fields, for callers, `help` and editors alike.

    The "Args:" of the dataclass and of its bases join the function's docstring.
    """

    def decorate(function: Callable[[A], R]) -> Callable[P, R]:
        signature = inspect.signature(declaration)

        @functools.wraps(function)
        def call(*arguments: P.args, **named: P.kwargs) -> R:
            for name in named.keys() - signature.parameters.keys():
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument {name!r}"
                )
            return function(declaration(*arguments, **named))

        kinds: Any = inspect.getmro(declaration)  # type: ignore[arg-type]
        lists = (
            inspect.cleandoc(vars(kind).get("__doc__") or "").partition("Args:\n")[2]
            for kind in reversed(kinds)
        )
        call.__doc__ = f"{inspect.getdoc(function)}\n\nArgs:\n" + "\n".join(filter(None, lists))
        call.__signature__ = signature.replace(  # type: ignore[attr-defined]
            return_annotation=inspect.signature(function).return_annotation
        )  # type: ignore[attr-defined]
        return call

    return decorate
