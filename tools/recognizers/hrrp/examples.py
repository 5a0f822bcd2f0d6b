"""Where an HRRP network's training batches come from: a user's data, or the simulator with fresh noise."""

from collections.abc import Callable, Sequence
from typing import Protocol

import msgspec
import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.block import Block
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.hrrp import recognizer as hrrp
from nctr.engine.recognizers.hrrp.profiles import amplitude, prepare
from nctr.engine.recognizers.hrrp.recognizer import Accepts, HrrpMeta, Preprocessing
from nctr.tools.recognizers.hrrp import simulate as simulator
from nctr.tools.recognizers.hrrp.scattering import CELL_M, CELLS, add_noise
from nctr.tools.simulators import midcourse
from nctr.tools.training.admission import screened
from nctr.tools.training.bundling import labels_of

# Of simulated training rows. An aircraft spreads its power over the window, and under 0 dB it is just noise.
LOWEST_DB, LOWEST_AIRCRAFT_DB, HIGHEST_DB = -12.0, 0.0, 25.0


class Examples(Protocol):
    data: DataSet
    accepts: Accepts
    origin: str  # for the bundle to say
    overfits: bool  # whether the rows are few enough to be learnt by heart

    def varied(self, rows: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Model inputs for these rows, different each time."""

    def plain(self, rows: np.ndarray, rng: np.random.Generator) -> Block:
        """These rows as a sensor would send them, in linear amplitude."""

    def outsiders(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Amplitudes that are examples of ignorance."""


def usable(data: DataSet, warn: Callable[[str], None]) -> tuple[DataSet, Accepts]:
    """The rows that the engine would accept, as it would see them, and what a model of them accepts."""
    block = data.block
    labels_of(data)
    if block.kind != "hrrp":
        raise NctrError(f"the data holds {block.kind} rows, not hrrp")
    meta, x = block.read_meta(HrrpMeta), block.samples()
    if x.shape[1] > hrrp.MAX_CELLS:
        raise NctrError(f"profiles have {x.shape[1]} cells, and at most {hrrp.MAX_CELLS} are allowed")
    if meta.scale is None and x.dtype.kind != "c" and hrrp.looks_like_db(np.nan_to_num(x)).mean() > 0.1:
        warn("the profiles go negative, so they are taken to be in dB; the bundle will expect the same")
        meta.scale = "db"
    accepts = Accepts(x.shape[1], meta.cell_m, meta.scale or "linear", "aspect_deg" in block.columns)
    accepted = hrrp.accept(block, accepts, Preprocessing(), "")
    return data._replace(block=accepted.block).take(screened(data, accepted, warn)), accepts


class Measured:
    """A user's profiles. The augmentation is sized by the data itself, so one default suits any of it."""

    overfits = True

    def __init__(self, data: DataSet, origin: str, warn: Callable[[str], None], use_aspect: bool = True) -> None:
        self.data, accepts = usable(data, warn)
        self.accepts, self.origin = (
            msgspec.structs.replace(accepts, aspect=accepts.aspect and use_aspect),
            origin,
        )
        self._x = amplitude(self.data.block.columns["x"], accepts.scale)
        self._x /= np.maximum(self._x.max(axis=1, keepdims=True), 1e-37)
        self._aspect_deg = self.data.block.columns.get("aspect_deg")
        self._prepared, look, _ = prepare(self._x, accepts.cells)
        self._roughness = np.median(np.abs(np.diff(self._prepared, axis=1, append=self._prepared[:, :1])), axis=1)
        # A long target's centre is less certain than a short one's.
        self._shift = 1 + int(np.argmax(np.append(look.mean(axis=0), 0) < 0.2)) // 5

    def varied(self, rows: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Shifted, a little longer or shorter, as at a nearby aspect, and with noise as rough as their own."""
        cells, each = self.accepts.cells, (len(rows), 1)
        places = (np.arange(cells) - cells // 2) * np.exp(rng.normal(0, 0.05, each)) + cells // 2
        places = np.rint(places + rng.integers(-self._shift, self._shift + 1, each)).astype(int) % cells
        noise = rng.standard_normal(places.shape) * self._roughness[rows, None] * rng.uniform(0, 1.6, each)
        inputs = {"x": (self._prepared[rows[:, None], places] + noise).astype(np.float32)}
        if self.accepts.aspect and self._aspect_deg is not None:
            # Most targets look alike from port and starboard. Some rows go without, as a sensor's may.
            aspect_deg = (self._aspect_deg[rows] + rng.normal(0, 5, len(rows))) * rng.choice([-1, 1], len(rows))
            inputs["aspect"] = hrrp.aspect_features(aspect_deg, len(rows)) * (rng.random((len(rows), 1)) > 0.25)
        return inputs

    def plain(self, rows: np.ndarray, rng: np.random.Generator) -> Block:
        block = self.data.block.take(rows)
        block.columns["x"], block.meta["scale"] = self._x[rows], "linear"
        return block

    def outsiders(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Half are the data's own rows with their cells shuffled: its levels, and no target."""
        shuffled = rng.permuted(self._x[rng.integers(len(self._x), size=rows // 2)], axis=1)
        return np.vstack([shuffled, simulator.outsiders(rows - len(shuffled), self.accepts.cells, rng)])


class Simulated:
    """Noise-free tracks, which get new noise each time. With `other_radars`, some batches also get
    another bandwidth, sampling, taper or window, over the range that the bundle says it accepts."""

    accepts = Accepts(CELLS, CELL_M)
    origin = "simulation"
    overfits = False

    def __init__(self, clean: DataSet, other_radars: bool = False) -> None:
        self.data, self._other_radars = clean, other_radars
        self._x = clean.block.columns["x"]
        self._lowest_db = np.where(np.isin(labels_of(clean), midcourse.CLASSES), LOWEST_DB, LOWEST_AIRCRAFT_DB)

    @classmethod
    def of(cls, classes: Sequence[str], objects: int, seed: int, other_radars: bool = False) -> "Simulated":
        return cls(simulator.clean_tracks(classes, objects, 12, np.random.default_rng([seed, 1])), other_radars)

    def varied(self, rows: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        usual = len(rows) * 3 // 4 if self._other_radars else len(rows)
        parts = [
            self._noisy(self._x[rows[:usual]], CELL_M, rng.uniform(self._lowest_db[rows[:usual]], HIGHEST_DB), rng)
        ]
        for some in np.array_split(rows[usual:], 2) if self._other_radars else ():
            band = min(1.0, 2 ** rng.uniform(-2, 1))
            oversampling = 1 if rng.random() < 0.6 else 2 ** rng.uniform(0, 2)
            x, cell_m = simulator.through_other_radar(self._x[some], band, oversampling, rng.random() < 0.7)
            if rng.random() < 0.4:  # a shorter window
                cut = int(x.shape[1] * rng.uniform(0, 3 / 8))
                x = x[:, cut : x.shape[1] - cut]
            parts.append(self._noisy(x, cell_m, rng.uniform(self._lowest_db[some] + 6, 2 * HIGHEST_DB), rng))
        return {"x": np.vstack(parts)}

    def _noisy(self, clean: np.ndarray, cell_m: float, snr_db: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return prepare(amplitude(add_noise(clean, snr_db, rng), "linear"), CELLS, CELL_M / cell_m).x

    def plain(self, rows: np.ndarray, rng: np.random.Generator) -> Block:
        block = simulator.noisy(self.data.take(rows), (self._lowest_db[rows], HIGHEST_DB), rng).block
        return hrrp.accept(block, self.accepts, Preprocessing(), "").block

    def outsiders(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        return simulator.outsiders(rows, CELLS, rng)
