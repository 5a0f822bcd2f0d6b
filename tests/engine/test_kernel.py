import numpy as np

from nctr.engine.kernel import kernel


def test_a_kernel_with_nowhere_to_be_cached_still_runs_and_sees_nan():
    names = {"np": np}
    exec("def count(x):\n    return np.isnan(x).sum()", names)  # a function with no file has no cache folder
    assert kernel(names["count"])(np.array([1, np.nan, np.inf])) == 1
