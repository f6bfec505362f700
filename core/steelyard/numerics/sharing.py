"""Remembering work, so that it is done once for all the methods that are compared."""

import functools
import sys
from collections.abc import Callable, Hashable
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any, TypeVar

_Value = TypeVar("_Value")

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Without the lock of Python 3.11, which costs a comparison a twentieth of its time."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value


_LATEST: ContextVar[dict[Any, tuple[Any, Any]] | None] = ContextVar("latest calls", default=None)


def sharer() -> Callable[..., Any]:
    """Calls a function with its arguments. In such calls, `shared` and `kept` have one memory."""
    context = copy_context()
    context.run(_LATEST.set, {})
    return context.run


def kept(key: Hashable, work: Callable[[], _Value]) -> _Value:
    """Under a `sharer`, do the work only the first time that the key is seen."""
    if (latest := _LATEST.get()) is None:
        return work()
    if key not in latest:
        latest[key] = None, work()
    return latest[key][1]


def shared(function: Callable[..., _Value], one: Any, other: Any) -> _Value:
    """Call a function, unless its last call under this `sharer` was with these very objects."""
    if (latest := _LATEST.get()) is None:
        return function(one, other)
    call = latest.get(function)
    if call is None or call[0][0] is not one or call[0][1] is not other:
        call = latest[function] = (one, other), function(one, other)
    return call[1]
