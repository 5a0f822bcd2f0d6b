"""A scene: several objects seen by several sensors at once, and what each object really is."""

from typing import NamedTuple

import numpy as np

from nctr.adapters.files.ordering import in_time_order
from nctr.engine.block import Batch, Block
from nctr.engine.tree import UNKNOWN
from nctr.tools.recognizers.chaff import simulate as chaff_tracks
from nctr.tools.recognizers.hrrp import simulate as hrrp
from nctr.tools.recognizers.hrrp.scattering import CELL_M, add_noise
from nctr.tools.recognizers.ir import simulate as infrared
from nctr.tools.recognizers.isar.simulate import pulses as isar_pulses
from nctr.tools.simulators import flights, midcourse

SITE = (0.0, 0.0)  # the tracker gives positions from the site, so any place will do
APPROACH_S = 40.0  # for which the aircraft are only tracked, before anything is looked at closely
LOOK_S = 20.0
RADARS = {"radar-1": (20.0, LOOK_S), "radar-2": (10.0, LOOK_S / 2)}  # SNR in dB, and when it drops out
INFRARED_SNR_DB = 25.0
FLIGHTS = {"f15e": "reconnaissance", "mig29": "attack", "b737": "transit", "tu154": "transit"}
CHAFF_AT_S = 8.0


class Scene(NamedTuple):
    batch: Batch
    truth: dict[str, str]  # each track's class; `unknown` where it is none that nctr knows
    intentions: dict[str, str]  # of the aircraft


def scene(seed: int) -> Scene:
    """Four aircraft, one with a transponder; a midcourse group; a chaff cloud; and an object of no known class."""
    rng = np.random.default_rng(seed)
    truth = {str(number): label for number, label in enumerate((*FLIGHTS, *midcourse.CLASSES, "chaff", UNKNOWN), 1)}
    blocks, dwells = [], isar_pulses.paper_radar_tracks(len(FLIGHTS), seed, dwells=2)
    for track, label in truth.items():
        body = int(rng.integers(2**32))
        if label == "chaff":
            blocks.append(_later(chaff_tracks.cloud_block(track, "tracker", 6, body), APPROACH_S + CHAFF_AT_S))
            continue
        close = _profiles(label, track, body, rng)
        if label in midcourse.CLASSES:
            close += infrared.track_blocks(label, track, LOOK_S, INFRARED_SNR_DB, np.random.default_rng(body), rng)
        if label in FLIGHTS:
            blocks.append(flights.flight_block(FLIGHTS[label], track, "tracker", APPROACH_S + LOOK_S, body))
            own = dwells.take(np.flatnonzero(dwells.label == label)).block
            close.append(Block(own.kind, "imaging-radar", track, own.t + 5, own.columns, own.meta))
        if label == "b737":
            t = np.arange(0, LOOK_S, 4.0)
            close.append(Block("evidence", "iff", track, t, {"mass": [[0.8]] * len(t)}, {"classes": ["airliner"]}))
        blocks += [_later(block, APPROACH_S) for block in close]
    intentions = {track: FLIGHTS[label] for track, label in truth.items() if label in FLIGHTS}
    return Scene(in_time_order(Batch(blocks)), truth, intentions)


def _profiles(label: str, track: str, body: int, rng: np.random.Generator) -> list[Block]:
    blocks = []
    for view, (source, (snr_db, stop_s)) in enumerate(RADARS.items()):
        t = np.arange(view / 20, stop_s, 1 / hrrp.RATE_HZ)
        x = add_noise(hrrp.track_profiles(label, t, np.random.default_rng(body), rng), snr_db, rng)
        blocks.append(Block("hrrp", source, track, t, {"x": np.abs(x)}, {"cell_m": CELL_M}))
    return blocks


def _later(block: Block, seconds: float) -> Block:
    block.t = block.t + seconds
    return block
