"""The radar's description, and pulse compression: every waveform becomes samples of rising frequency."""

from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta
from scipy import fft
from scipy.constants import speed_of_light

from nctr.engine.errors import Rejected
from nctr.engine.recognizers.isar.imaging.phasors import Complex, Floats, rotate

MIN_CELLS = 8
MAX_SAMPLES = 16_384

Hertz = Annotated[float, Meta(gt=0, lt=1e15)]


class Radar(msgspec.Struct, frozen=True, omit_defaults=True):
    """The meta of a `pulses/` message. What is not known is None."""

    waveform: Literal["stepped", "dechirped", "lfm", "profiles"] = "stepped"
    f0_hz: Hertz | None = None
    bandwidth_hz: Hertz | None = None
    prf_hz: Hertz | None = None
    sample_rate_hz: Hertz | None = None
    pulse_s: Annotated[float, Meta(gt=0, lt=1)] | None = None
    sweep: Literal[1, -1] = 1

    @property
    def cell_m(self) -> float | None:
        return speed_of_light / (2 * self.bandwidth_hz) if self.bandwidth_hz else None

    @property
    def relative_band(self) -> float | None:
        return self.bandwidth_hz / self.f0_hz if self.bandwidth_hz and self.f0_hz else None

    def duty(self, cells: int, period_s: float) -> float:
        """The share of the time from one row to the next that a row takes."""
        if self.waveform in ("dechirped", "lfm"):
            return 0.0
        if self.prf_hz is None or self.waveform == "profiles" or not period_s > 0:
            return 1.0  # `focus` also tries 0
        return self.sweep * min(cells / self.prf_hz / period_s, 1.0)

    def cells(self, samples: int) -> int:
        """The range cells that rows of this length give. Refuses a radar that cannot be imaged."""
        if samples > MAX_SAMPLES:
            raise Rejected("limit", f"a row has {samples} samples, and the limit is {MAX_SAMPLES}")
        if self.bandwidth_hz and self.bandwidth_hz < 1e6:
            raise Rejected("meta", f"bandwidth_hz is {self.bandwidth_hz:g}, too narrow to image; is it in hertz?")
        if (self.relative_band or 0) >= 2:
            raise Rejected("meta", "bandwidth_hz is over twice f0_hz, the centre of the band; are both in hertz?")
        cells = samples
        if self.waveform == "lfm":
            if not (self.bandwidth_hz and self.sample_rate_hz and self.pulse_s):
                raise Rejected("meta", "waveform=lfm needs bandwidth_hz, sample_rate_hz and pulse_s")
            if self.sample_rate_hz < self.bandwidth_hz:
                raise Rejected("meta", "sample_rate_hz is under bandwidth_hz; deramped echoes are waveform=dechirped")
            if not 1 <= round(self.pulse_s * self.sample_rate_hz) <= samples:
                raise Rejected("meta", f"a pulse of {self.pulse_s:g} s does not fit a row of {samples} samples")
            cells = round(samples * self.bandwidth_hz / self.sample_rate_hz)
        if cells < MIN_CELLS:
            raise Rejected("shape", f"rows give {cells} range cells, and an image needs {MIN_CELLS}")
        return cells


def spectra(x: Complex, radar: Radar, range_start_m: Floats | None = None) -> Complex:
    """Rows (bursts, samples) as (bursts, frequencies), referred to one range if `range_start_m` moves."""
    if radar.waveform == "lfm":
        x = _matched(x, radar)
    elif radar.waveform == "profiles":
        x = fft.fft(x)
    elif radar.sweep < 0:
        x = x[:, ::-1]
    if range_start_m is None or radar.cell_m is None:
        return x
    moved_m = range_start_m - range_start_m[0]
    # The gate's phase is left to autofocus, since not every radar's echoes turn with it.
    return rotate(x, linear=-moved_m / radar.cell_m % x.shape[1])


def _matched(x: Complex, radar: Radar) -> Complex:
    """The band of the matched filter's output. A row must hold the whole of each echo, so nothing wraps."""
    assert radar.bandwidth_hz
    assert radar.sample_rate_hz
    assert radar.pulse_s
    samples, cells = x.shape[1], radar.cells(x.shape[1])
    time_s = np.arange(round(radar.pulse_s * radar.sample_rate_hz)) / radar.sample_rate_hz - radar.pulse_s / 2
    replica = fft.fft(np.exp(1j * np.pi * radar.sweep * radar.bandwidth_hz / radar.pulse_s * time_s**2), samples)
    band = np.arange(cells) - cells // 2
    return fft.fft(x)[:, band] * (replica[band].conj() / np.abs(replica).max()).astype(np.complex64)
