"""Records of pure functions, which pass through `jit`, `vmap` and `grad` with their parameters."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import wrapt

from hingejax._base.arrays import pytree, static


@pytree
class Formula:
    """A function, with parameters that follow its other arguments and that JAX may trace."""

    function: Callable[..., Any] = static()
    parameters: tuple[Any, ...] = ()

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments, *self.parameters)


def given(function: Callable[..., Any], *parameters: Any) -> Formula:
    return Formula(function, parameters)


class Record:
    """It prints, compares and pickles as the call that made it."""

    TRACED: ClassVar[tuple[str, ...]]  # the fields that hold functions, records or numbers
    _call: tuple[tuple[Any, ...], dict[str, Any]] | None

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        record = super().__new__(cls)
        record._call = arguments, named
        return record

    def __init_subclass__(cls) -> None:
        wrapt.register_post_import_hook(partial(_register, cls), "jax")

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            is_bare = callable(value) and not isinstance(value, Formula)
            setattr(self, name, Formula(value) if is_bare else value)

    def changed(self, **fields: Any) -> Self:
        other = _rebuilt(type(self), vars(self))
        other._set(**fields)
        return other

    @property
    def _arguments(self) -> dict[str, Any]:
        if self._call is None:
            return {name: value for name, value in vars(self).items() if name != "_call"}
        return inspect.signature(self.__init__).bind(*self._call[0], **self._call[1]).arguments  # type: ignore[misc]

    def __repr__(self) -> str:
        shown = (self._arguments if self._call else {}).items()
        texts = (
            f"{name}={getattr(value, '__name__', None) or repr(value)}" for name, value in shown
        )
        return f"{type(self).__name__}({', '.join(texts)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self.changed()) == vars(other.changed())

    def __hash__(self) -> int:
        return hash(type(self))

    def __reduce__(self) -> tuple[Any, ...]:
        if self._call is None:
            return _rebuilt, (type(self), self._arguments)
        return partial(type(self), **self._arguments), ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Until version 0.3, a pickle held the arguments as fields."""
        accepted = inspect.signature(self.__init__).parameters  # type: ignore[misc]
        named = {name.removeprefix("given_"): value for name, value in state.items()}
        self._call = (), {name: value for name, value in named.items() if name in accepted}
        self.__init__(**self._call[1])  # type: ignore[misc]

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy.copy(self)  # Nothing changes a record.


def _rebuilt(cls: Any, fields: dict[str, Any]) -> Any:
    record = object.__new__(cls)
    vars(record).update(fields, _call=None)
    return record


def _register(cls: Any, jax: Any) -> None:
    def flatten(record: Any) -> tuple[list[Any], tuple[Any, ...]]:
        fixed = (
            (name, value)
            for name, value in vars(record).items()
            if name not in (*cls.TRACED, "_call")
        )
        return [getattr(record, name) for name in cls.TRACED], tuple(sorted(fixed))

    def unflatten(fixed: tuple[Any, ...], children: Any) -> Any:
        return _rebuilt(cls, dict(fixed) | dict(zip(cls.TRACED, children, strict=True)))

    jax.tree_util.register_pytree_node(cls, flatten, unflatten)
