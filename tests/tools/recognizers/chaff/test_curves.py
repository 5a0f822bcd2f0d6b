import numpy as np
import pytest
import torch

from nctr.adapters.files.options import ReadOptions
from nctr.engine.recognizers.chaff.surrogate import at_times
from nctr.tools.recognizers.chaff.cloud import CASES, TIMES_S
from nctr.tools.recognizers.chaff.curves import SkipMlp, r2, read_curves, split_by_case


def test_the_skip_alone_fits_affine_data_exactly():
    x = np.random.default_rng(0).normal(size=(100, 4)).astype(np.float32)
    y = x @ [1, -2, 0.5, 3] + 7
    assert SkipMlp(x, y)(torch.from_numpy(x)).detach().numpy()[:, 0] == pytest.approx(y, abs=1e-4)


def test_r2_is_one_when_perfect_and_zero_for_the_mean():
    truth = np.array([1.0, 2, 6])
    assert (r2(truth, truth), r2(np.full(3, 3.0), truth)) == (1, 0)


def test_no_case_is_on_both_sides_of_the_split():
    part = split_by_case(at_times(CASES, TIMES_S), 0).reshape(len(CASES), -1)
    assert (part == part[:, :1]).all()
    assert np.sum(part[:, 0] == 0) == 152


def test_a_solvers_table_has_its_own_units_and_may_have_bad_rows(tmp_path):
    path, warnings = tmp_path / "solver.csv", []
    path.write_text(
        "time_s,wind_speed_kt,wind_angle,cartridge_angle,rcs_dbsm\n1,10,45,5,10\n2,10,45,5,\n3,10,45,5,20\n"
    )
    curves = read_curves(path, ReadOptions(warn=warnings.append))
    np.testing.assert_allclose(curves.conditions, [[5.144, 45, 5, 1], [5.144, 45, 5, 3]], rtol=1e-3)
    assert curves.rcs_m2 == pytest.approx([10, 100])
    assert len(warnings) == 1
    assert "line 3" in warnings[0]
