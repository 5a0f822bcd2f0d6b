"""A track's kinematics help its imaging."""

import numpy as np
import pytest

from isar_support import CELL_M, ISAR, META, echoes
from nctr import Block, Engine
from nctr.engine.recognizers.isar.imaging.dwell import Dwell
from nctr.engine.recognizers.isar.imaging.quality import entropy
from nctr.engine.recognizers.isar.imaging.waveforms import Radar
from support import ROOT

PERIOD_S = 0.05


@pytest.mark.parametrize("speed_mps", [-300, 450])
def test_a_rough_range_rate_focuses_a_target_that_crosses_over_half_the_window_between_bursts(speed_mps):
    t, step = np.arange(128) * PERIOD_S, speed_mps * PERIOD_S / CELL_M
    fast = echoes(walk_cells=step * np.arange(128), within_cells=step)

    def blur(x, rate_mps=np.nan):
        return entropy(np.abs(Dwell(Radar(**META), x, t, None, rate_mps).focus().picture(1)) ** 2)

    assert blur(fast, 1.1 * speed_mps) < blur(echoes()) + 0.5 < blur(fast) - 1
    assert blur(echoes(), speed_mps) == pytest.approx(blur(echoes()))  # a wrong one does no harm


def test_the_engine_hands_a_tracks_range_rate_to_its_dwells(monkeypatch):
    rates = []
    monkeypatch.setattr(Dwell, "focus", lambda dwell: rates.append(dwell.range_rate_mps))
    engine = Engine([ISAR, ROOT / "models_onnx" / "chaff"])
    engine.process(
        Block("kinematics", "tracker", "1", [0, 1], {"east_m": [9000, 8700], "north_m": [0, 0], "up_m": [0, 0]})
    )
    for track in "12":
        engine.process(Block("pulses", "radar", track, 1 + np.arange(64) * PERIOD_S, {"x": echoes(bursts=64)}, META))
    assert rates == pytest.approx([-300, np.nan], nan_ok=True)
