"""The experiments of Wu et al.: each band, pairs and all three, for KNN-DS, SVM-DS and ISVM-DS."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from nctr.adapters.files.datasets import DataSet, data_set_batch
from nctr.engine.bundle import Bundle
from nctr.engine.core import Engine
from nctr.engine.fusion.dempster import DEMPSTER, combine_masses
from nctr.engine.recognizers import declared
from nctr.engine.recognizers.ir.recognizer import Features, Preprocessing
from nctr.engine.tree import ClassTree
from nctr.tools.bench.report import Figures, percent
from nctr.tools.recognizers.ir import simulate as infrared
from nctr.tools.recognizers.ir import train as ir
from nctr.tools.recognizers.ir.simulate import BANDS_UM

TRAINING_SEED, TEST_SEED = 60_000, 60_001
TRAINING_OBJECTS = {"paper": 105, "wide": 300}  # of each class; the paper trains on 70% of 150
TEST_OBJECTS = 300
DURATION_S, SNR_DB, CLEAN_DB = 4, 10, 200
CURVE_DB = (-20, -15, -10, -5, 0, 5, 10, 15, 20)
SHARES = (0.6, 0.8)  # of the training tracks at which ISVM's first and second updates begin
METHODS = ("KNN-DS", "SVM-DS", "ISVM-DS", "one ISVM for all bands")
NAMES = ["{:g}-{:g}".format(*band) for band in BANDS_UM]
ALL = tuple(range(len(BANDS_UM)))


class Trial:
    """A model for each band, by each method, and test tracks of one window in each band."""

    def __init__(self, name: str, snr_db: float, scale: float, one_floor: bool = False) -> None:
        preset = infrared.PRESETS[name]._replace(run_s=DURATION_S, duration_s=DURATION_S)
        training, self._test = (
            _simulated(preset, max(15, round(objects * scale)), snr_db, one_floor, np.random.default_rng(seed))
            for objects, seed in ((TRAINING_OBJECTS[name], TRAINING_SEED), (TEST_OBJECTS, TEST_SEED))
        )
        self._shared = _incrementally(training)
        self._bundles = [_incrementally(_bands(training, [band])) for band in ALL]
        self._tree = ClassTree({label: [] for label in sorted(preset.classes)})
        self._masses = np.array([self._baselines(band, _bands(training, [band])) for band in ALL])

    def _baselines(self, band: int, training: DataSet) -> list[np.ndarray]:
        """m(k) = r p(k), with r the accuracy in validation. They have ISVM's features, and the SVM its kernel and C."""
        bundle = self._bundles[band]
        setting, features = ir.Memory.of(bundle).setting, Features(declared(bundle, "preprocessing", Preprocessing))
        x, test = (
            setting.scaled(features(data.block.columns["x"], BANDS_UM[band]))
            for data in (training, _bands(self._test, [band]))
        )
        knn = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3, 7, 15, 31]}).fit(x, training.label)
        svc = SVC(C=setting.c, kernel=setting.kernel, gamma=setting.gamma)
        svm = CalibratedClassifierCV(svc, ensemble=False).fit(x, training.label)
        trusts = np.minimum([knn.best_score_, cross_val_score(svc, x, training.label).mean()], 0.99)
        return [np.insert(r * one.predict_proba(test), 0, 1 - r, axis=1) for r, one in zip(trusts, (knn, svm))]

    def accuracies(self, bands: tuple[int, ...]) -> list[float]:
        """By each of METHODS."""
        found = []
        for masses in self._masses[list(bands)].transpose(1, 2, 0, 3):
            fused = combine_masses(self._tree.nodes, np.ascontiguousarray(masses), DEMPSTER)[0]
            likeliest = np.array(self._tree.leaves)[fused[:, 1:].argmax(axis=1)]
            found.append(percent(float(np.mean(likeliest == _bands(self._test, [0]).label))))
        return [*found, self._through_engine(self._bundles, bands), self._through_engine([self._shared], bands)]

    def across(self, trained: int, tested: int) -> float:
        """A bundle refuses a band that it was not trained on, so here it is told that it knows them all."""
        bundle = self._bundles[trained]
        widened = replace(bundle, manifest=msgspec.structs.replace(bundle.manifest, accepts={"bands_um": BANDS_UM}))
        return self._through_engine([widened], (tested,))

    def _through_engine(self, bundles: list[Bundle], bands: tuple[int, ...]) -> float:
        engine, test = Engine(bundles), _bands(self._test, list(bands))
        engine.process(data_set_batch(test))
        ends, truth = engine.flush(), dict(zip(test.block.track, np.asarray(test.label)))
        likeliest = np.array(ends.classes)[ends.probability.argmax(axis=1)]
        return percent(sum(truth[track] == label for track, label in zip(ends.track, likeliest)) / len(truth))


def _simulated(
    preset: infrared.Preset, objects: int, snr_db: float, one_floor: bool, rng: np.random.Generator
) -> DataSet:
    """Noise at one SNR for every object tells each one's brightness. With `one_floor`, a band has one noise level,
    and the SNR is that of its mean square over all objects."""
    if not one_floor:
        return infrared.tracks(preset, objects, (snr_db, snr_db), rng)
    data = infrared.tracks(preset, objects, (CLEAN_DB, CLEAN_DB), rng)
    x = data.block.columns["x"]
    for low_um, _ in BANDS_UM:
        rows = data.block.columns["band_um"][:, 0] == low_um
        x[rows] += rng.normal(0, np.sqrt(np.mean(x[rows] ** 2) / 10 ** (snr_db / 10)), x[rows].shape)
    return data


def _bands(data: DataSet, bands: list[int]) -> DataSet:
    return data.take(np.flatnonzero(np.isin(data.block.columns["band_um"][:, 0], np.array(BANDS_UM)[bands, 0])))


def _incrementally(data: DataSet) -> Bundle:
    track = np.array(data.block.track, int)
    part = np.digitize(track, np.quantile(track, SHARES))
    bundle = ir.train(data.take(np.flatnonzero(part == 0)), "ir", "simulation")
    for number in range(len(SHARES)):
        bundle = ir.update(bundle, data.take(np.flatnonzero(part == number + 1)), "ir", "simulation")
    return bundle


def run(folder: Path, scale: float) -> Iterator[Figures]:
    subsets = [bands for size in ALL for bands in itertools.combinations(ALL, size + 1)]
    for name in TRAINING_OBJECTS:
        trial, about = Trial(name, SNR_DB, scale), f"Simulated, {name} preset"
        rows = [[NAMES[trained], *(trial.across(trained, tested) for tested in ALL)] for trained in ALL]
        yield Figures(f"{about}, {SNR_DB} dB: % right by ISVM, tested on each band", ["trained on", *NAMES], rows)
        rows = [[" + ".join(NAMES[band] for band in bands), *trial.accuracies(bands)] for bands in subsets]
        yield Figures(f"{about}, {SNR_DB} dB: % right", ["bands", *METHODS], rows)
        curve = CURVE_DB if name == "paper" else CURVE_DB[::2]
        rows = [[f"{db} dB", *(trial if db == SNR_DB else Trial(name, db, scale)).accuracies(ALL)] for db in curve]
        yield Figures(f"{about}, trained at each SNR: % right with all three bands", ["SNR", *METHODS], rows)
    rows = [[f"{db} dB", *Trial("paper", db, scale, one_floor=True).accuracies(ALL)] for db in CURVE_DB[::2]]
    title = "Simulated, paper preset, one noise level for all objects: % right with all three bands"
    yield Figures(title, ["SNR", *METHODS], rows)
