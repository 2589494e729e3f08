"""Settings are declared once, as a dataclass, and show by name wherever they are taken."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def with_keywords(*declarations: type) -> Callable[[F], F]:
    """Shows a function's `**keywords` as these dataclasses' fields, in `help` and the reference."""

    def decorate(function: F) -> F:
        own = inspect.signature(function)
        named = [each for each in own.parameters.values() if each.kind != each.VAR_KEYWORD]
        declared = [
            each.replace(kind=each.KEYWORD_ONLY)
            for declaration in declarations
            for each in inspect.signature(declaration).parameters.values()
        ]
        function.__signature__ = own.replace(parameters=named + declared)  # type: ignore[attr-defined]
        return function

    return decorate
