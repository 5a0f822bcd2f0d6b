"""ISAR speed: imaging beside a plain NumPy version, tracks on one core, and the network beside ResNet-50."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from nctr.engine.block import Block
from nctr.engine.bundle import Bundle
from nctr.engine.core import Engine
from nctr.engine.errors import NctrError
from nctr.engine.model import Model
from nctr.engine.recognizers.isar.imaging.chip import SIZE
from nctr.engine.recognizers.isar.imaging.focus import Focused, focus
from nctr.engine.recognizers.isar.imaging.quality import entropy
from nctr.engine.recognizers.isar.recognizer import model_inputs
from nctr.models_onnx import FOLDER
from nctr.tools.bench.report import Figures, cpu_seconds
from nctr.tools.recognizers.isar.simulate.dwells import Conditions, Encounter
from nctr.tools.recognizers.isar.simulate.echoes import Flight, Sounding
from nctr.tools.recognizers.isar.simulate.pulses import DWELL_BURSTS, paper_radar_tracks
from nctr.tools.simulators.aircraft import draw_airframe
from nctr.tools.simulators.outlines import TYPES
from nctr.tools.terminal import note

TRACKS = 100
BLOCK_BURSTS = 8  # of each track in one block: 51 ms of the radar's time


def run(folder: Path, scale: float) -> Iterator[Figures]:
    yield imaging(scale)
    yield tracks(scale)
    yield from networks()


def numpy_image(spectra: np.ndarray) -> np.ndarray:
    """The textbook chain: align each profile to a running mean, then 10 rounds of phase-gradient autofocus."""
    bursts, cells = spectra.shape
    profiles = np.fft.ifft(spectra)
    frequency, reference = np.arange(cells) / cells - 0.5, np.abs(profiles[0])
    for burst in range(1, bursts):
        correlation = np.fft.ifft(np.fft.fft(np.abs(profiles[burst])) * np.fft.fft(reference).conj()).real
        top = correlation.argmax()
        before, peak, after = correlation[top - 1], correlation[top], correlation[(top + 1) % cells]
        shift = top + 0.5 * (before - after) / (before - 2 * peak + after)
        profiles[burst] = np.fft.ifft(spectra[burst] * np.exp(2j * np.pi * shift * frequency))
        reference = 0.9 * reference + 0.1 * np.abs(profiles[burst])
    histories, time = profiles.T, np.arange(bursts)
    for number in range(10):
        image = np.fft.fft(histories)
        centred = np.take_along_axis(image, (time + np.abs(image).argmax(axis=1)[:, None]) % bursts, axis=1)
        windowed = np.fft.ifft(centred * (np.minimum(time, bursts - time) <= max(bursts / 2 * 0.7**number, 4)))
        phase = np.append(0, np.cumsum(np.angle(np.sum(windowed[:, 1:] * windowed[:, :-1].conj(), axis=0))))
        histories = histories * np.exp(-1j * (phase - np.polyval(np.polyfit(time, phase, 1), time)))
    return np.fft.fft(histories)


def entropies(baseline: np.ndarray, ours: Focused) -> tuple[float, float]:
    """Both on the whole dwell's Doppler grid, untapered, and over as many of the brightest pixels.

    So nctr pays for a shorter interval with wider peaks, and gains nothing by leaving background out.
    """
    stretch = DWELL_BURSTS / (ours.interval.stop - ours.interval.start)
    image = np.abs(np.fft.fft(np.fft.ifft(ours.spectra), round(stretch * len(ours.spectra)), axis=0)) ** 2
    return entropy(np.sort(np.abs(baseline).ravel() ** 2)[-image.size :]), entropy(image)


def imaging(scale: float) -> Figures:
    """Each row is one dechirped pulse, since the NumPy version has no velocity compensation."""
    sounding, rng, rows = Sounding(stepped=False), np.random.default_rng(0), {}
    for turn_rad_s in (0.01, 0.05, 0.09, 0.15):
        found = []
        for name in list(TYPES)[: max(1, round(len(TYPES) * scale))]:
            flight, conditions = Flight(rng.uniform(0, 360), turn_rad_s), Conditions(snr_db=15, speckle=True)
            x = Encounter(draw_airframe(name, rng), sounding, flight, conditions).echoes(rng)
            baseline, ours = partial(numpy_image, x), partial(focus, x, sounding.radar.relative_band)
            found.append([*1e3 * cpu_seconds([baseline, ours]), *entropies(baseline(), ours())])
        rows[f"{turn_rad_s} rad/s"] = np.mean(found, axis=0)
    rows["all"] = np.mean(list(rows.values()), axis=0)
    return Figures(
        "Focusing a dwell of 128 x 512: CPU time and entropy",
        ["turn", "NumPy ms", "nctr ms", "times faster", "NumPy entropy", "nctr entropy"],
        [[name, *np.round([slow, fast, slow / fast, *rest], 2).tolist()] for name, (slow, fast, *rest) in rows.items()],
    )


def tracks(scale: float) -> Figures:
    """Through `Engine.process` with imaging in line. New tracks cost more, for their early looks."""
    count = max(1, round(TRACKS * scale))
    block = paper_radar_tracks(count, seed=0, dwells=2).block
    order = np.arange(len(block)).reshape(count, -1).T
    blocks = [block.take(order[start : start + BLOCK_BURSTS].ravel()) for start in range(0, len(order), BLOCK_BURSTS)]
    engine = Engine([FOLDER / "isar"])

    def feed(part: list[Block], last: bool) -> None:
        for one in part:
            engine.process(one)
        if last:
            engine.flush()

    half = len(blocks) // 2
    seconds = cpu_seconds([partial(feed, blocks[:half], False), partial(feed, blocks[half:], True)], repeats=1)
    dwell_s = Sounding().dwell_s
    rows = [
        [name, count, round(100 * took / dwell_s, 1), int(count * dwell_s / took)]
        for name, took in zip(("first dwell", "later dwells"), seconds.tolist())
    ]
    return Figures("The paper's radar, from pulses to results", ["", "tracks", "% of a core", "tracks a core"], rows)


def networks() -> Iterator[Figures]:
    try:
        from nctr.tools.recognizers.isar.networks import build
        from nctr.tools.training.export import export

        resnet = build("resnet50", 4, pixels=224)
    except (ModuleNotFoundError, NctrError) as error:
        note(f"the comparison with ResNet-50 is left out, since it needs the `train` extra: {error}")
        return

    inputs = model_inputs(np.random.default_rng(0).integers(256, size=(1, SIZE, SIZE), dtype=np.uint8), np.ones(1))
    models = Model.checked(Bundle.read(FOLDER / "isar")), Model(export(resnet, inputs))
    seconds = cpu_seconds([partial(model, inputs) for model in models]).tolist()
    rows = [
        [name, round(1e3 * took, 2), round(seconds[1] / took, 1)]
        for name, took in zip(("default", "ResNet-50 at 224 x 224"), seconds)
    ]
    yield Figures("One image in ONNX Runtime, on one thread", ["network", "CPU ms", "times faster"], rows)
