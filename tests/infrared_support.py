"""Infrared rows and small bundles for tests."""

from functools import cache

import numpy as np

from nctr import Block
from nctr.engine.bundle import Bundle
from nctr.tools.recognizers.ir import simulate as infrared
from nctr.tools.recognizers.ir import train as ir
from support import ROOT

IR = ROOT / "models_onnx" / "ir"
WIDE, PAPER = infrared.PRESETS["wide"], infrared.PRESETS["paper"]


@cache
def shipped():
    return Bundle.read(IR)


def series(label, seed=0, duration_s=8, snr_db=30):
    """One object's intensity (bands, samples) at 100 Hz."""
    rng = np.random.default_rng(seed)
    return infrared.sensed(infrared.wide_body(label, rng), duration_s, snr_db, 0, rng)


def runs(x, run=100, track="1", start_s=0.0, band_um=(8, 12), rate_hz=100, source="eo"):
    """One channel's samples as `ir/` rows."""
    x = np.reshape(x, (-1, run))
    t = start_s + np.arange(len(x)) * run / rate_hz
    return Block("ir", source, track, t, {"x": x}, {"band_um": band_um, "rate_hz": rate_hz})


def tracks(classes, objects, seed, preset=WIDE, snr_db=25, duration_s=4):
    rng = np.random.default_rng(seed)
    return infrared.tracks(preset._replace(classes=classes), objects, (snr_db, snr_db), rng, duration_s)


@cache
def two_classes():
    return ir.train(tracks(("warhead", "bus"), 20, seed=1), "two", "simulation")


@cache
def three_classes():
    return ir.update(two_classes(), tracks(("fragment",), 12, seed=2), "three", "simulation")
