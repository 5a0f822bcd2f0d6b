"""The shipped models on simulated midcourse scenes: with a faulty band, and fused with radar."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from nctr.adapters.files.datasets import data_set_batch
from nctr.adapters.files.inputs import BATCH_ROWS
from nctr.adapters.files.ordering import in_time_order, row_times
from nctr.engine.block import Batch, Block
from nctr.engine.core import Engine
from nctr.models_onnx import shipped_bundles
from nctr.tools.bench.report import Figures, percent
from nctr.tools.recognizers.hrrp import simulate as hrrp
from nctr.tools.recognizers.hrrp.scattering import CELL_M, add_noise
from nctr.tools.recognizers.ir import simulate as infrared
from nctr.tools.simulators import midcourse

TEST_SEED = 60_003
OBJECTS = 200  # of each class
DURATION_S = 10
FAULT_SNR_DB, DELAY_S, STUCK_FROM_S = 20, 5.0, 3
RADAR_SNRS_DB, INFRARED_SNRS_DB = (-5, 0, 5, 10), (10, 20, 30)


class Scenes:
    """The same objects as each sensor sees them."""

    def __init__(self, objects: int, seed: int = TEST_SEED) -> None:
        self.labels, self._seed = midcourse.CLASSES * objects, seed
        self._tracks = list(map(str, range(len(self.labels))))

    def _draws(self, sensor: int) -> Iterator[tuple[str, np.random.Generator, np.random.Generator]]:
        for number, label in enumerate(self.labels):
            body, view = (np.random.default_rng([self._seed, number, stream]) for stream in (0, sensor))
            yield label, body, view

    def intensities(self, snr_db: float) -> np.ndarray:
        gain_error = infrared.PRESETS["wide"].gain_error
        bodies = ((infrared.wide_body(label, rng), view) for label, rng, view in self._draws(1))
        return np.array([infrared.sensed(body, DURATION_S, snr_db, gain_error, view) for body, view in bodies])

    def bands(self, intensities: np.ndarray) -> list[Block]:
        return list(data_set_batch(infrared.as_data_set(intensities, self._tracks, self.labels)).blocks)

    def radars(self, snrs_db: Sequence[float]) -> Iterator[Block]:
        t = np.arange(0, DURATION_S, 1 / hrrp.RATE_HZ)
        clean = np.vstack([hrrp.track_profiles(label, t, rng, view) for label, rng, view in self._draws(2)])
        for snr_db in snrs_db:
            x = np.abs(add_noise(clean, snr_db, np.random.default_rng(self._seed)))
            track = np.repeat(self._tracks, len(t))
            yield Block("hrrp", "radar", track, np.tile(t, len(self.labels)), {"x": x}, {"cell_m": CELL_M})

    def errors(self, engine: Engine, blocks: Sequence[Block], late: int | None = None) -> int:
        """The tracks whose likeliest class is wrong at their end. The block numbered `late` arrives late."""
        batch = Batch(blocks)
        batch = in_time_order(batch, row_times(batch) + DELAY_S * (batch.block_numbers() == late))
        for part in batch.cut(range(0, len(batch), BATCH_ROWS)):
            engine.process(part)
        ends = engine.flush()
        likeliest = dict(zip(ends.track, np.array(ends.classes)[ends.probability.argmax(axis=1)]))
        return sum(likeliest.get(track) != label for track, label in zip(self._tracks, self.labels))


def run(folder: Path, scale: float) -> Iterator[Figures]:
    engine = Engine([one for one in shipped_bundles() if Path(one).name in ("hrrp", "ir")])
    scenes = Scenes(max(1, round(OBJECTS * scale)))
    yield faults(engine, scenes)
    yield with_radar(engine, scenes)


def faults(engine: Engine, scenes: Scenes) -> Figures:
    clean, run = scenes.intensities(FAULT_SNR_DB), infrared.RATE_HZ
    start, samples = STUCK_FROM_S * run, np.arange(clean.shape[2])
    held = clean[..., np.minimum(samples, start)]
    noise = np.random.default_rng(0).standard_normal(clean.shape, np.float32) * 10 ** (-FAULT_SNR_DB / 20)
    broken = {
        "stuck from the start": clean[..., 0 * samples],
        f"stuck from {STUCK_FROM_S} s": held,
        "stuck at zero": 0 * clean,
        "repeating its first run": clean[..., samples % run],
        f"stuck from {STUCK_FROM_S} s, under fresh noise": held * (1 + noise * (samples > start)),
    }
    good, numbers = scenes.bands(clean), range(len(infrared.BANDS_UM))
    errors = {
        "sound": [scenes.errors(engine, good)] * len(good),
        "missing (the other two alone)": [scenes.errors(engine, good[:n] + good[n + 1 :]) for n in numbers],
        f"{DELAY_S:g} s late": [scenes.errors(engine, good, late=n) for n in numbers],
    }
    for name, x in broken.items():
        bad = scenes.bands(x)
        errors[name] = [scenes.errors(engine, [*good[:n], bad[n], *good[n + 1 :]]) for n in numbers]
    rows = [[name, *(percent(1 - one / len(scenes.labels)) for one in found)] for name, found in errors.items()]
    title = f"Simulated, {len(scenes.labels):,} tracks of {DURATION_S} s at {FAULT_SNR_DB} dB: % right with one band"
    return Figures(title, ["that is", *("{:g}-{:g} um".format(*band) for band in infrared.BANDS_UM)], rows)


def with_radar(engine: Engine, scenes: Scenes) -> Figures:
    bands = {snr_db: scenes.bands(scenes.intensities(snr_db)) for snr_db in INFRARED_SNRS_DB}
    alone = {snr_db: scenes.errors(engine, blocks) for snr_db, blocks in bands.items()}
    rows = []
    for radar_db, radar in zip(RADAR_SNRS_DB, scenes.radars(RADAR_SNRS_DB)):
        by_radar = scenes.errors(engine, [radar])
        for snr_db, blocks in bands.items():
            fused, better = scenes.errors(engine, [radar, *blocks]), min(by_radar, alone[snr_db])
            rows.append([f"{radar_db}, {snr_db}", by_radar, alone[snr_db], fused, round(fused / max(better, 1), 2)])
    title = f"Simulated, {len(scenes.labels):,} tracks of {DURATION_S} s: track errors"
    return Figures(title, ["HRRP, infrared SNR in dB", "HRRP", "infrared", "fused", "fused / better"], rows)
