"""Array types and the compiler setting shared by all numerical code."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Array = TypeVar("_Array", bound=NDArray[Any])


def kernel(function: _Function, *, reorder: bool = False) -> _Function:
    """Compile with numba on first call, and keep the result on disk where that is possible.

    With `reorder`, sums may be added in any order, which lets them use vector instructions.
    Kernels that call each other belong in one file: the cache does not notice edits to another.
    """
    import numba

    fastmath = {"reassoc", "contract", "nsz"} if reorder else False
    settings = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return cast(_Function, numba.njit(cache=True, **settings)(function))
    except RuntimeError:  # neither the installation nor the home folder is writable
        return cast(_Function, numba.njit(**settings)(function))


def vector_kernel(function: _Function) -> _Function:
    """A `kernel` whose sums may be added in any order."""
    return kernel(function, reorder=True)


def frozen(array: _Array) -> _Array:
    """A read-only view, so that no method can change what its answer is checked against."""
    if not array.flags.writeable:
        return array
    view = array.view()
    view.setflags(write=False)
    return view


def sums_by(groups: Integers, values: Floats, count: int = 0) -> Floats:
    return cast(Floats, np.bincount(groups, values, count))


def varies_within(groups: Integers, values: NDArray[Any]) -> Flags:
    """Flag some rows of every group whose rows do not all have the same value."""
    one = np.zeros(groups.max(initial=0) + 1, dtype=values.dtype)
    one[groups] = values
    return one[groups] != values


def spans(count: int, width: int, room: int = 1 << 21) -> list[slice]:
    """Cut `count` items of `width` numbers each into runs that hold about `room` numbers."""
    step = max(room // max(width, 1), 1)
    if 0 < count <= step:
        return [slice(0, count)]
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
