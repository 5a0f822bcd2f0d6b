"""How every numba kernel is compiled."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., object])

# These flags let loops vectorise. Full fastmath would make isnan lie. Even these may fold isfinite of a sum
# to True, so test `abs(x) < np.inf` instead.
_FASTMATH = {"reassoc", "contract", "arcp", "nsz"}

# What one kernel passes another as `int` or `bool`. numba would compile it anew for each width, and each constant.
_SCALARS = {int: numba.int64, bool: numba.boolean}


def _compiled(function: F, **options: bool) -> F:
    jit = partial(numba.njit, nogil=True, fastmath=_FASTMATH, error_model="numpy", **options)
    try:
        dispatcher = jit(cache=True)(function)
    except RuntimeError:  # there is no folder that numba may write to
        dispatcher = jit()(function)
    if template := getattr(dispatcher, "get_call_template", None):  # numba is not turned off
        declared = [_SCALARS.get(one.annotation) for one in inspect.signature(function).parameters.values()]
        dispatcher.get_call_template = lambda given, named: template(
            tuple(scalar or actual for scalar, actual in zip(declared, given)), named
        )
    return dispatcher


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Kernels release the GIL and divide as NumPy does."""
    return _compiled(function)


def inlined(function: F) -> F:
    """A kernel for other kernels to call for each row. It must allocate nothing.

    It is compiled without reference counting, which costs more than a short loop does.
    """
    return _compiled(function, forceinline=True, _nrt=False)


def outlined(function: F) -> F:
    """The same for one that is long, or seldom called, and so is not copied into its callers."""
    return _compiled(function, _nrt=False)


def record(**fields: str) -> np.dtype:
    """The dtype of an array whose entries a kernel reads by name."""
    return np.dtype(list(fields.items()), align=True)
