import os

import numpy as np
import pytest

from nctr.engine.fusion.dempster import commonality
from nctr.engine.kernel import kernel
from nctr.engine.tree import ClassTree


def test_a_kernel_with_nowhere_to_be_cached_still_runs_and_sees_nan():
    names = {"np": np}
    exec("def count(x):\n    return np.isnan(x).sum()", names)  # a function with no file has no cache folder
    assert kernel(names["count"])(np.array([1, np.nan, np.inf])) == 1


@pytest.mark.bounds
def test_the_bounds_checks_that_were_asked_for_are_on_in_kernels_that_others_call():
    if os.environ.get("NUMBA_BOUNDSCHECK") != "1":
        pytest.skip("`make test-bounds` runs this")
    nodes, room = ClassTree({"a": ["b", "c"]}).nodes, np.zeros(100)
    with pytest.raises(IndexError):
        commonality(nodes, room[:2], room[50:])
