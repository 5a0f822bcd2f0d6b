"""How every numba kernel is compiled."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., object])

# These flags let loops vectorise. Full fastmath would make isnan lie. Even these may fold isfinite of a sum
# to True, so test `abs(x) < np.inf` instead.
_FASTMATH = {"reassoc", "contract", "arcp", "nsz"}


def _compiled(function: F, **options: bool) -> F:
    jit = partial(numba.njit, nogil=True, fastmath=_FASTMATH, error_model="numpy", **options)
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # there is no folder that numba may write to
        return jit()(function)


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Kernels release the GIL and divide as NumPy does."""
    return _compiled(function)


def inlined(function: F) -> F:
    """A kernel for other kernels to call for each row. It must allocate nothing.

    It is compiled without reference counting, which costs more than a short loop does.
    """
    return _compiled(function, forceinline=True, _nrt=False)


def record(**fields: str) -> np.dtype:
    """The dtype of an array whose entries a kernel reads by name."""
    return np.dtype(list(fields.items()), align=True)
