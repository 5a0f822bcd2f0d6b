"""How often, and how soon, the engine declares simulated clouds and other objects to be chaff."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.bundle import Bundle
from nctr.engine.core import Engine
from nctr.models_onnx import FOLDER
from nctr.tools.bench.report import Figures
from nctr.tools.recognizers.chaff.simulate import CHAFF, OTHERS, Watch, modelled_bloom, tracks
from nctr.tools.simulators import flights

SEED = 9001
WITHIN_S = 3.0
FALSE_ALARMS = 0.005
WATCHES = {
    "one echo a row": Watch(),
    "with the wind": Watch(wind_given=1),
    "4 echoes a row": Watch(looks=(4,)),
    "16 echoes a row": Watch(looks=(16,)),
    "first seen at 0.1 s": Watch(first_age_s=(0.1, 0.1)),
    "first seen at 0.1 s, with the wind": Watch(first_age_s=(0.1, 0.1), wind_given=1),
    "first seen at 0.1 s, 4 echoes a row": Watch(first_age_s=(0.1, 0.1), looks=(4,)),
    "first seen at 0.5 to 1 s": Watch(first_age_s=(0.5, 1)),
    "takes over a track": Watch(midway=1),
}


def run(folder: Path, scale: float) -> Iterator[Figures]:
    yield from study(Bundle.read(FOLDER / "chaff"), scale, SEED)


def study(bundle: Bundle, scale: float, seed: int) -> Iterator[Figures]:
    clouds, others = max(20, round(500 * scale)), flights.evenly(max(5, round(500 * scale)), OTHERS)
    rows, false_alarms = [], {}
    for name, watch in WATCHES.items():
        wait_s = declared_at(bundle, tracks([CHAFF] * clouds, watch, [seed, 1]))
        alike = watch._replace(first_age_s=Watch().first_age_s, midway=0)  # the others do not depend on these
        if alike not in false_alarms:
            false_alarms[alike] = np.isfinite(declared_at(bundle, tracks(others, alike, [seed, 2]))).mean()
        found = [f"{np.mean(wait_s <= limit_s):.1%}" for limit_s in (WITHIN_S, watch.cloud_s)]
        rows.append([name, *found, f"{np.median(wait_s):.1f}", f"{false_alarms[alike]:.2%}"])
    title = (
        f"{clouds:,} clouds from the cloud model, and {len(others):,} other objects for 30 s each, at 10 rows a second"
    )
    yield Figures(title, ["sensor", "within 3 s", "within 6 s", "median wait (s)", "others ever chaff"], rows)
    bounded = ("one echo a row", "4 echoes a row", "first seen at 0.1 s", "first seen at 0.5 to 1 s")
    rows = [[name, f"{_best_possible(WATCHES[name], clouds, seed):.1%}"] for name in bounded]
    title = "The best test of RCS alone: told each cloud's curve and age, and wrong on 0.5% of steady Swerling objects"
    yield Figures(title, ["sensor", "within 3 s"], rows)


def declared_at(bundle: Bundle, data: DataSet) -> np.ndarray:
    """For each track, the time at which it was first labelled chaff; infinite if never."""
    engine = Engine([bundle], {"tracks": {"time_to_live_s": 1e6}})
    first = dict.fromkeys(data.block.track, np.inf)
    for start in range(0, len(data.block), 8192):
        results = engine.process(data.block.take(slice(start, start + 8192)))
        for track, t, label in zip(results.track, results.t.tolist(), results.label):
            if label == CHAFF and t >= 0:
                first[track] = min(first[track], t)
    return np.array(list(first.values()))


def _best_possible(watch: Watch, clouds: int, seed: int) -> float:
    """The likelihood ratio test that is most powerful among those that do not know the size."""
    rng, (looks,) = np.random.default_rng([seed, 3]), watch.looks
    t = np.linspace(0, WITHIN_S, round(WITHIN_S / watch.periods_s[0]) + 1)
    steady, speckle, found = rng.gamma(looks, size=(4000, len(t))), rng.gamma(looks, size=(200, len(t))), []
    for _ in range(clouds):
        wind = np.array([rng.uniform(0, watch.wind_mps), 0])
        curve, _ = modelled_bloom(t + rng.uniform(*watch.first_age_s), wind, rng)
        null, cloud = (x.sum(axis=1) / (x @ (1 / curve)) for x in (steady, speckle * curve))
        found.append(np.mean(cloud > np.quantile(null, 1 - FALSE_ALARMS)))
    return float(np.mean(found))
