"""Steps and collectives, and what makes every kind of scope a decorator."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

from profctl import _library, _native, _worker
from profctl._error import Error
from profctl._native import Scope

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _number(value: int | None, what: str) -> int:
    if value is None:
        return -1
    if (number := operator.index(value)) < 0:
        raise ValueError(f"{what} cannot be {number}; leave it out to count from 0")
    return number


@overload
def step(number: int | None = None) -> Scope: ...
@overload
def step(number: _Function) -> _Function: ...
def step(number: Any = None) -> Any:
    """Marks a `with` block, or each call of a function, as a step.

    Without a number it has the next. Once a step is marked, the optimizer no longer makes any.
    """
    if callable(number):
        return step()(number)
    return _native.step(_number(number, "a step's number"))


def collective(name: str, group: str = "world", sequence: int | None = None) -> Scope:
    """Marks a `with` block, or each call of a function, as one in which ranks wait for each other.

    Ranks are matched by `group` and `sequence`, which counts from 0 in each group unless given.
    """
    return _native.collective(name, group, _number(sequence, "a sequence number"))


def define_group(group: str, ranks: Iterable[int]) -> None:
    """Says which ranks are in a group. One that is not defined is all of them."""
    members = [operator.index(rank) for rank in ranks]
    if not all(0 <= rank < 2**31 for rank in members):
        raise ValueError(f"group {group!r} has a rank that is negative or too large")
    if not _library.define_group(group, members):
        raise Error(f"cannot define {group!r}: the limit is 256 groups and 65,536 members in all")


def remake(name: str | None, more: str | dict[str, object] | None, number: int) -> Scope:
    """A scope from its parts, for pickle and copy.

    A saved model may hold a scope, so this function's module, name and parameters must stay.
    """
    if name is None:
        return _native.step(number)
    if isinstance(more, str):
        return _native.collective(name, more, number)
    return _native.span(name, **(more or {}))


def _decorate(given: Scope | None, function: Any) -> Any:
    import inspect  # It takes longer to import than all of this package.

    if isinstance(function, classmethod | staticmethod):
        return type(function)(_decorate(given, function.__func__))
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"profctl can decorate a function, but not {function!r}")
    scope = given or _native.span(getattr(function, "__qualname__", type(function).__name__))

    def plain(*args: Any, **kwargs: Any) -> Any:
        with scope:
            return function(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with scope:
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Any:
        with scope:
            return (yield from function(*args, **kwargs))

    async def async_generator(*args: Any, **kwargs: Any) -> Any:
        with scope:
            inner = function(*args, **kwargs)
            resumed = inner.asend(None)
            while True:
                try:
                    value = await resumed
                except StopAsyncIteration:
                    return
                try:
                    resumed = inner.asend((yield value))
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:
                    resumed = inner.athrow(error)

    wraps = functools.wraps(function)
    if inspect.iscoroutinefunction(function):
        return wraps(coroutine)
    if inspect.isasyncgenfunction(function):
        return wraps(async_generator)
    return wraps(generator if inspect.isgeneratorfunction(function) else plain)


_native.set_decorator(_decorate)
_native.set_on_milestone(_worker.on_training)
