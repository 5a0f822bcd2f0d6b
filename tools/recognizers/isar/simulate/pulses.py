"""Simulated tracks as the pulses that a radar would send to the engine."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec
import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.block import Block
from nctr.tools.recognizers.isar.simulate.dwells import Encounter, draw_encounter
from nctr.tools.recognizers.isar.simulate.echoes import Flight, Sounding
from nctr.tools.simulators.aircraft import Airframe
from nctr.tools.simulators.outlines import TYPES

DWELL_BURSTS = Sounding().bursts


def pulses(encounter: Encounter, track: str, rng: np.random.Generator, dwells: int = 1) -> Block:
    """`dwells` times 512 bursts that arrived. The radar sends 512 in the time of the encounter's dwell."""
    sounding, rows = encounter.sounding, dwells * DWELL_BURSTS
    sent = round(rows / (1 - 1.5 * encounter.conditions.missing))
    sounding = replace(sounding, bursts=sent, burst_rate_hz=DWELL_BURSTS / sounding.dwell_s)
    x = replace(encounter, sounding=sounding).echoes(rng)
    arrived = np.flatnonzero(x.any(axis=1))[:rows]
    meta = msgspec.to_builtins(sounding.radar)
    return Block("pulses", "simulator", track, arrived / sounding.burst_rate_hz, {"x": x[arrived]}, meta)


def paper_radar_tracks(tracks: int, seed: int, added: Mapping[str, Airframe] | None = None, dwells: int = 1) -> DataSet:
    """Random airframes of each type in turn, seen by the paper's radar from aspects left out of training."""
    added = added or {}
    labels = np.resize(list({**TYPES, **added}), tracks).tolist()
    blocks = []
    for number, label in enumerate(labels):
        rng = np.random.default_rng([seed, number])
        drawn = draw_encounter(label, "test", rng, added.get(label))
        flight = Flight(
            drawn.flight.aspect_deg,
            rng.choice([-1, 1]) * rng.uniform(0.02, 0.12),
            acceleration_mps2=rng.uniform(-10, 10),
        )
        blocks.append(pulses(replace(drawn, sounding=Sounding(), flight=flight), str(number), rng, dwells))
    track, t, x = (np.concatenate(parts) for parts in zip(*((one.track, one.t, one.columns["x"]) for one in blocks)))
    block = Block("pulses", "simulator", track, t, {"x": x}, blocks[0].meta)
    return DataSet(block, np.repeat(labels, [len(one) for one in blocks]))
