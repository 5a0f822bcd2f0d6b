"""Stone Soup tracks four aircraft, and nctr says on each of its tracks what it is and what it is doing.

It needs `pip install stonesoup`. `Labeller` is the part to take. The rest stands in for your radar and tracker.
"""

import warnings
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np
from stonesoup.dataassociator.neighbour import GNNWith2DAssignment
from stonesoup.deleter.time import UpdateTimeStepsDeleter
from stonesoup.hypothesiser.distance import DistanceHypothesiser
from stonesoup.initiator.simple import MultiMeasurementInitiator
from stonesoup.measures import Mahalanobis
from stonesoup.models.measurement.linear import LinearGaussian
from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.tracker.simple import MultiTargetTracker
from stonesoup.types.detection import Detection
from stonesoup.types.state import GaussianState
from stonesoup.types.track import Track
from stonesoup.types.update import Update
from stonesoup.updater.kalman import KalmanUpdater

from nctr import Block, Engine
from nctr.tools.recognizers.hrrp.scattering import CELL_M, add_noise
from nctr.tools.recognizers.hrrp.simulate import track_profiles
from nctr.tools.simulators.flights import flight_block

# Stone Soup's state vector has each axis's velocity after its position. Here the axes are east, north and up.
POSITION, VELOCITY = [0, 2, 4], [1, 3, 5]
AXES = "east_m", "north_m", "up_m"  # from the site
UNLABELLED = {"label": "unknown", "belief": 1.0, "intent": "unknown"}

Scan = tuple[datetime, set[Detection]]


class Labeller:
    """Give `update` a tracker's tracks after each scan. It sets `label`, `belief` and `intent` in their metadata.

    A detection carries its range profile as `metadata["profile"]`, if it has one.
    """

    def __init__(self, engine: Engine, cell_m: float) -> None:
        self._engine, self._cell_m = engine, cell_m
        self._answers: dict[Track, dict] = {}  # the latest for each live track

    def update(self, time: datetime, tracks: set[Track]) -> None:
        by_id = {str(track.id): track for track in tracks | self._answers.keys()}
        for block in self._blocks(time, tracks):
            results = self._engine.process(block)
            for rejection in results.rejected:
                warnings.warn(f"nctr rejected {rejection.kind} rows: {rejection.message}", stacklevel=2)
            for row in results:
                self._answers[by_id[row["track"]]] = {name: row[name] for name in UNLABELLED}
        # Stone Soup lays each detection's metadata over its track's, and rebuilds that when a state is replaced or
        # inserted. So every track gets its answer again after every scan, whether or not that is new.
        for track in by_id.values():
            track.metadata.update(self._answers.get(track, UNLABELLED))
        self._answers = {track: self._answers.get(track, UNLABELLED) for track in tracks}

    def _blocks(self, time: datetime, tracks: set[Track]) -> Iterator[Block]:
        # A track that was missed holds a prediction, which is no evidence.
        seen = [track for track in tracks if isinstance(track.state, Update)]
        if seen:
            states = np.hstack([track.state_vector for track in seen]).view(np.ndarray).astype(float)
            east_mps, north_mps, up_mps = states[VELOCITY]
            columns = dict(zip(AXES, states[POSITION])) | {
                "speed_mps": np.hypot(east_mps, north_mps),
                "heading_deg": np.degrees(np.arctan2(east_mps, north_mps)) % 360,  # clockwise from north
                "climb_mps": up_mps,
            }
            yield Block("kinematics", "tracker", *_ids_and_times(seen), columns)
        # The detection's own: the track's metadata would still hold the profile of an earlier one.
        profiles = {track: track.state.hypothesis.measurement.metadata.get("profile") for track in seen}
        if imaged := [track for track in seen if profiles[track] is not None]:
            x = np.array([profiles[track] for track in imaged])
            yield Block("hrrp", "radar", *_ids_and_times(imaged), {"x": x}, {"cell_m": self._cell_m})
        if deleted := [str(track.id) for track in self._answers.keys() - tracks]:
            yield Block("end", "tracker", deleted, seconds(time))


def _ids_and_times(tracks: list[Track]) -> tuple[list[str], list[float]]:
    return [str(track.id) for track in tracks], [seconds(track.timestamp) for track in tracks]


def seconds(time: datetime) -> float:
    """A time with no zone is taken as UTC. Python would take it as local, and jump when the clocks change."""
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


# Each aircraft's type, its intention, and the seconds for which the radar sees it.
FLIGHTS = [("f15e", "reconnaissance", 60), ("mig29", "attack", 60), ("b737", "transit", 60), ("tu154", "transit", 40)]
START = datetime(2026, 1, 1, 12)
ERROR_M, SNR_DB, DETECTED, FALSE_ALARMS = 20.0, 20.0, 0.9, 1.0  # the last is for each scan
RADAR = LinearGaussian(ndim_state=6, mapping=POSITION, noise_covar=ERROR_M**2 * np.eye(3))


def scans(rng: np.random.Generator) -> list[Scan]:
    """A scan a second, with misses and false alarms. `truth` is there for the table, and nctr never sees it."""
    found: list[Scan] = [(START + timedelta(seconds=t), set()) for t in range(max(one[2] for one in FLIGHTS))]
    for label, intention, duration_s in FLIGHTS:
        flight = flight_block(intention, label, "truth", duration_s, int(rng.integers(2**32)))
        places = np.column_stack([flight.columns[axis] for axis in AXES]) + rng.normal(0, ERROR_M, (len(flight), 3))
        profiles = np.abs(add_noise(track_profiles(label, flight.t, rng), SNR_DB, rng))
        for (time, detections), place, profile in zip(found, places, profiles):
            if rng.random() < DETECTED:
                metadata = {"profile": profile, "truth": f"{label} {intention}"}
                detections.add(Detection(place, timestamp=time, measurement_model=RADAR, metadata=metadata))
    for time, detections in found:
        for place in rng.uniform([-1e5, -1e5, 0], [1e5, 1e5, 12e3], (rng.poisson(FALSE_ALARMS), 3)):
            detections.add(Detection(place, timestamp=time, measurement_model=RADAR))
    return found


def tracker(detector: list[Scan]) -> MultiTargetTracker:
    """A Kalman filter for each track, which three detections start and four misses in a row delete."""
    predictor = KalmanPredictor(CombinedLinearGaussianTransitionModel([ConstantVelocity(100.0)] * 3))
    updater, deleter = KalmanUpdater(RADAR), UpdateTimeStepsDeleter(4)
    associator = GNNWith2DAssignment(DistanceHypothesiser(predictor, updater, Mahalanobis(), missed_distance=5))
    prior = GaussianState(np.zeros(6), np.diag([0, 300.0, 0, 300.0, 0, 50.0]) ** 2)
    parts = {"deleter": deleter, "data_associator": associator, "updater": updater}
    initiator = MultiMeasurementInitiator(prior_state=prior, min_points=3, **parts)
    return MultiTargetTracker(initiator=initiator, detector=detector, **parts)


def main(seed: int = 2) -> None:
    labeller, every = Labeller(Engine(), CELL_M), set()
    for time, tracks in tracker(scans(np.random.default_rng(seed))):
        labeller.update(time, tracks)
        every |= tracks
    labeller.update(time, set())  # the input is over, so the remaining tracks end

    print(f"{'truth':22}{'label':10}{'belief':8}intent")
    for said in sorted((track.metadata for track in every), key=lambda said: said.get("truth", "")):
        print(f"{said.get('truth', 'false alarm'):22}{said['label']:10}{said['belief']:<8.2f}{said['intent']}")


if __name__ == "__main__":
    main()
