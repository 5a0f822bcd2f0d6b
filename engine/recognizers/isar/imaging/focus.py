"""The live imaging chain: align, compensate velocity, choose an interval, keystone, autofocus."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from nctr.engine.recognizers.isar.imaging import alignment, rotation
from nctr.engine.recognizers.isar.imaging.autofocus import autofocus, image_power, minimise_entropy
from nctr.engine.recognizers.isar.imaging.phasors import Complex, Floats, power, rotate, taper
from nctr.engine.recognizers.isar.imaging.quality import Span, doppler_contrast, entropy, locate

MIN_BURSTS = 16
# Aircraft at 0 dB a sample lie above this contrast. Autofocus can build one spike out of noise, but not a shape.
_MIN_CONTRAST = 0.5
_MIN_DOPPLER_CELLS, _MIN_RANGE_CELLS = 3.0, 7.0
_PROBE_BURSTS = 48
_SEEDED_SHARE = 0.1  # of the range window, moved during a burst
_MIN_GATE_CELLS = 48
# The interval is made long enough for the target to span this many Doppler cells for each range cell.
_DOPPLER_PER_RANGE_CELL = 1.5
# Tried in turn when the radar does not give its bandwidth and frequency.
_RELATIVE_BANDS = (0.0, 0.06, 0.12, 0.2)


@dataclass(frozen=True)
class Focused:
    """One focused interval of a dwell."""

    spectra: Complex  # of the interval, resampled to hold only the range and Doppler cells about the target
    interval: slice  # of the dwell's bursts
    walk_cells: Floats  # for each burst of the dwell
    contrast: float  # `doppler_contrast` of the image
    doppler: Span
    range: Span

    @property
    def usable(self) -> bool:
        """Whether the bursts add up coherently, to a target that is resolved along both axes."""
        resolved = self.doppler.width >= _MIN_DOPPLER_CELLS and self.range.width >= _MIN_RANGE_CELLS
        return resolved and self.contrast >= _MIN_CONTRAST

    def picture(self, oversampling: int) -> Complex:
        """The tapered image (Doppler, range), with zero range and Doppler at index 0."""
        bursts, cells = self.spectra.shape
        profiles = fft.ifft(self.spectra * taper(cells, 0.3), oversampling * cells)
        return fft.fft(profiles * taper(bursts, 0.3)[:, None], oversampling * bursts, axis=0)


@dataclass(frozen=True)
class _Motion:
    """Translation in cells: where the target is at each burst, and how far it moves during the burst."""

    walk: Floats
    within: Floats

    def remove(self, spectra: Complex, interval: slice) -> Complex:
        # Moving w cells during a burst of rising frequency u adds a phase of -2 pi w u^2.
        return rotate(spectra[interval], linear=self.walk[interval] % spectra.shape[1], square=self.within[interval])


def focus(
    spectra: Complex, relative_band: float | None = None, duty: float = 0.0, step_cells: float = np.nan
) -> Focused:
    """Focus a dwell (bursts, frequencies) of at least MIN_BURSTS bursts.

    `relative_band` is bandwidth / f0. `duty` is the share of the time between bursts that one burst takes:
    0 for a single pulse, 1 for stepped-frequency bursts sent back to back. `step_cells` is how far the
    tracker says that the target moves from one burst to the next.
    """
    spectra = normalised(spectra)
    present = np.asarray(spectra.view(np.float32).any(axis=1))
    motion, probe = _translation(spectra, _fullest(present, _PROBE_BURSTS), duty, step_cells)
    doppler, along = locate(probe)
    # A point is about one cell wide however short the probe, and that part does not grow with the interval.
    wanted = len(probe) * np.clip(_DOPPLER_PER_RANGE_CELL * along.width, 36, 96) / max(doppler.width - 1, 0.1)
    length = fft.prev_fast_len(int(min(max(wanted, 2 * MIN_BURSTS), len(spectra))), real=True)
    bands = _RELATIVE_BANDS if relative_band is None else (relative_band,)
    interval = _fullest(present, length)
    target, depth = _gated(motion.remove(spectra, interval))
    trials = [
        (doppler_contrast(image), image, found) for found, image in (_derotated(target, depth, band) for band in bands)
    ]
    contrast, image, found = max(trials, key=lambda trial: trial[0])
    return Focused(found, interval, motion.walk, contrast, *locate(image))


def normalised(spectra: Complex) -> Complex:
    """`spectra` with a peak near 1, so that no power of it leaves the range of float32."""
    parts = np.require(spectra, np.complex64, "C").view(np.float32)
    return (parts / max(parts.max(), -parts.min(), np.finfo(np.float32).tiny)).view(np.complex64)


def _fullest(present: np.ndarray, length: int) -> slice:
    """The run of `length` bursts with the fewest missing, and of those the one nearest the middle."""
    length = min(length, len(present))
    running = np.concatenate([[0], np.cumsum(present)])
    counts = running[length:] - running[:-length]
    start = int(np.argmax(counts - np.abs(np.linspace(-0.05, 0.05, len(counts))) * length))
    return slice(start, start + length)


def _translation(spectra: Complex, probe: slice, duty: float, step_cells: float) -> tuple[_Motion, Floats]:
    """The account of the target's motion that gives the sharpest short image, and that image."""
    cells = spectra.shape[1]
    walks = alignment.walks(spectra)
    within = duty * np.gradient(walks[0])
    # The radar may have compensated the motion within a burst itself.
    withins = [0 * within, within] if np.abs(within).max() > 0.2 else [within]
    motions = [_Motion(walk, within) for walk in walks for within in withins]
    # A fast target's profiles are smeared too widely to align, until the tracker's speed has been taken out.
    if abs(duty * step_cells) > _SEEDED_SHARE * cells:
        seed = _Motion(step_cells * np.arange(len(spectra)), np.full(len(spectra), duty * step_cells))
        rest = alignment.walks(seed.remove(spectra, slice(None)))[0]
        motions.append(_Motion(seed.walk + rest, seed.within + duty * np.gradient(rest)))
    trials = []
    for motion in motions:
        profiles = fft.ifft(motion.remove(spectra, probe) * taper(cells, 0.3), overwrite_x=True)
        trials.append((motion, image_power(profiles, autofocus(profiles, 2) * taper(len(profiles), 0.3))))
    return min(trials, key=lambda trial: entropy(trial[1]))


def _gated(spectra: Complex) -> tuple[Complex, float]:
    """Autofocus, and keep only the cells about the target, which moves to zero range and Doppler.

    Returns the smaller spectra, and the target's depth in cells.
    """
    profiles = fft.ifft(spectra, overwrite_x=True)
    profiles *= autofocus(profiles, 1)[:, None]
    image = fft.fft(profiles, axis=0, overwrite_x=True)
    spans = locate(power(image))
    for axis, span in enumerate(spans):
        kept = min(fft.next_fast_len(max(int(2 * span.width) + 8, _MIN_GATE_CELLS), real=True), image.shape[axis])
        cells = (np.arange(kept) + kept // 2) % kept - kept // 2
        image = image.take(round(span.centre) + cells, axis, mode="wrap")
    return fft.fft(fft.ifft(image, axis=0, overwrite_x=True), overwrite_x=True), spans[1].width


def _derotated(spectra: Complex, depth_cells: float, relative_band: float) -> tuple[Complex, Floats]:
    """`spectra` without the rotation's range walk and chirp and autofocused again, and their image."""
    bursts, cells = spectra.shape
    if relative_band:
        spectra = rotation.keystone(spectra, relative_band)
    spectra = rotate(spectra, linear=rotation.range_drift(fft.ifft(spectra * taper(cells, 0.5))))
    histories = np.ascontiguousarray(fft.ifft(spectra).T)
    position = fft.fftfreq(cells, depth_cells / (2 * cells))
    strongest = np.argsort(power(histories).sum(axis=1))[-48:]
    offset, slope = rotation.chirp(histories[strongest], position[strongest])
    histories = rotate(histories, square=-(offset + slope * position))
    histories *= minimise_entropy(histories[strongest], np.ones(bursts, np.complex64), 4)
    spectra = fft.fft(histories.T, axis=1)
    return spectra, power(fft.fft(histories * taper(bursts, 0.3), overwrite_x=True)).T
