"""The twelve features of Ding and Song's intention recognizer, over a sliding window of each track.

Rows may come at any rate. A row becomes a frame once `frame_s` has nearly passed since the last one did, and
the RCS and emitters of the rows in between are averaged into it. A row that is late is one of those. A track's first
row only starts it off.
"""

import numpy as np

from nctr.engine.kernel import inlined, kernel, record
from nctr.engine.recognizers.kinematics.fixes import FIX, MANOEUVRES, local
from nctr.engine.tracks.slots import grown

FRAMES = 12
TYPES = ("fighter", "airliner")
EMITTERS = ("air_radar", "ground_radar", "jamming")  # each is 1 if on, -1 if off, and 0 if not reported
# An angle is a cosine and a sine. `approach` is the heading from the way to the site, and `miss` is how far
# from the site that line passes. `step` is the time since the last frame. Frames before a track began are 0.
BEARINGS = ("heading_cos", "heading_sin", "azimuth_cos", "azimuth_sin")
FEATURES = (
    "height", "distance", "speed", "acceleration", *BEARINGS, "approach_cos", "approach_sin", "miss",
    "climb_rate", "turning", "derived", "step", "rcs_known", "rcs", *EMITTERS, *TYPES, *MANOEUVRES,
)  # fmt: skip
HEIGHT, DISTANCE, SPEED, ACCELERATION, HEADING, AZIMUTH, APPROACH, MISS = 0, 1, 2, 3, 4, 6, 8, 10
CLIMB, TURNING, DERIVED, STEP, RCS_KNOWN, RCS, EMITTER, TYPE, MANOEUVRE = 11, 12, 13, 14, 15, 16, 17, 20, 22

EARLY = 0.9  # of `frame_s`, so that rows at that period with some jitter all count
FAR_M = 600e3  # distances beyond this are all alike
TURN_MPS2, HARD_TURN_MPS2, STEEP_MPS = 1.5, 10.0, 4.0  # where one manoeuvre type ends and the next begins

_MOTION = record(frames="i8", speed_mps="f8", heading_rad="f8")  # frames counts the first row too
_AVERAGED = 1 + len(EMITTERS)  # the RCS comes first


class Windows:
    """Each channel's last frames."""

    def __init__(self, frame_s: float) -> None:
        self.frame_s = frame_s
        self._state = [
            np.zeros(0, _MOTION),
            np.zeros((0, 2), FIX),  # the rows of the last two frames, the older first
            np.zeros((0, _AVERAGED, 2)),  # sums and counts
            np.zeros((0, FRAMES, len(FEATURES)), np.float32),
        ]

    def push(
        self, fixes: np.ndarray, types: np.ndarray, channel: np.ndarray, fresh: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the rows that became frames, their windows (those rows, FRAMES, FEATURES), and how many frames
        each one's channel has had. `types` is the support for each of TYPES (rows, 2), from 0 to 1."""
        self._state = [grown(array, channel.max(initial=0) + 1) for array in self._state]
        frames = np.zeros(len(fixes), np.int64)
        windows = np.empty((len(fixes), FRAMES, len(FEATURES)), np.float32)
        motions, anchors, sums, held = self._state
        _push(motions, anchors, sums, held, fixes, types, channel, fresh, self.frame_s, frames, windows)
        rows = np.flatnonzero(frames)
        return rows, windows[: len(rows)], frames[rows]


@inlined
def _or_else(reported: float, derived: float) -> float:
    return derived if np.isnan(reported) else reported


@inlined
def _angle(frame: np.ndarray, place: int, angle_rad: float) -> None:
    frame[place], frame[place + 1] = np.cos(angle_rad), np.sin(angle_rad)


@inlined
def _manoeuvre(turning_mps2: float, climb_mps: float) -> int:
    if abs(turning_mps2) > TURN_MPS2:
        return 2 if abs(turning_mps2) > HARD_TURN_MPS2 else 1
    return 3 if climb_mps > STEEP_MPS else 4 if climb_mps < -STEEP_MPS else 0


@inlined
def _describe_motion(
    motion: np.recarray, older: np.recarray, last: np.recarray, fix: np.recarray, frame_s: float, frame: np.ndarray
) -> None:
    """A derived velocity spans two frames where they are close, which halves what a position's error does to it."""
    base = older if fix.t - older.t < 5 * frame_s else last
    span_s, step_s = fix.t - base.t, fix.t - last.t
    east, north, _ = local(fix, fix.x - base.x, fix.y - base.y, fix.z - base.z)
    speed = _or_else(fix.speed_mps, np.hypot(east, north) / span_s)
    heading = _or_else(np.radians(fix.heading_deg), np.arctan2(east, north))
    climb = _or_else(fix.climb_mps, (fix.alt_m - base.alt_m) / span_s)
    if motion.frames == 1:
        motion.speed_mps = _or_else(last.speed_mps, speed)
        motion.heading_rad = _or_else(np.radians(last.heading_deg), heading)
    acceleration = _or_else(fix.acceleration_mps2, (speed - motion.speed_mps) / step_s)
    turned = (heading - motion.heading_rad + np.pi) % (2 * np.pi) - np.pi
    turning = speed * turned / step_s
    motion.speed_mps, motion.heading_rad = speed, heading

    east, north, _ = local(fix, -fix.x, -fix.y, -fix.z)
    distance = min(np.sqrt(fix.x**2 + fix.y**2 + fix.z**2), FAR_M)
    frame[HEIGHT] = np.sqrt(min(max(fix.alt_m, 0.0), 1e5) / 1e4)
    frame[DISTANCE] = np.sqrt(distance / 1e5)
    frame[SPEED] = min(speed / 250, 10.0)
    frame[ACCELERATION] = np.arcsinh(acceleration / 0.5)
    _angle(frame, HEADING, heading)
    _angle(frame, AZIMUTH, fix.azimuth_rad)
    _angle(frame, APPROACH, heading - np.arctan2(east, north))
    frame[MISS] = np.log1p(distance * abs(frame[APPROACH + 1]) / 3e3)
    frame[CLIMB], frame[TURNING] = np.arcsinh(climb / 2), np.arcsinh(turning)
    frame[DERIVED] = np.isnan(fix.speed_mps + fix.heading_deg)
    frame[STEP] = np.log1p(min(step_s / frame_s, 20.0))
    frame[MANOEUVRE + int(_or_else(fix.manoeuvre, _manoeuvre(turning, climb)))] = 1


@kernel
def _push(
    motions: np.ndarray, anchors: np.ndarray, sums: np.ndarray, held: np.ndarray,
    fixes: np.ndarray, types: np.ndarray, channel: np.ndarray, fresh: np.ndarray, frame_s: float,
    frames: np.ndarray, windows: np.ndarray,
) -> None:  # fmt: skip
    filled = 0
    for row in range(len(fixes)):
        fix, own = fixes[row], channel[row]
        motion = motions[own]
        if fresh[row] or not motion.frames:
            motion.frames, sums[own], held[own] = 1, 0, 0
            anchors[own, 0] = anchors[own, 1] = fix
        for field, value in enumerate((fix.rcs_m2, fix.air_radar, fix.ground_radar, fix.jamming)):
            if not np.isnan(value):
                sums[own, field, 0] += value
                sums[own, field, 1] += 1
        if fix.t - anchors[own, 1].t < EARLY * frame_s:
            continue

        window, kept = windows[filled].reshape(-1), held[own].reshape(-1)
        width = windows.shape[2]
        for place in range(len(window) - width):
            window[place] = kept[place + width]
        frame = window[-width:]
        frame[:] = 0
        _describe_motion(motion, anchors[own, 0], anchors[own, 1], fix, frame_s, frame)
        if sums[own, 0, 1]:
            frame[RCS_KNOWN], frame[RCS] = 1, np.log10(min(max(sums[own, 0, 0] / sums[own, 0, 1], 1e-3), 1e4))
        for field in range(1, _AVERAGED):
            if sums[own, field, 1]:
                frame[EMITTER + field - 1] = 2 * sums[own, field, 0] / sums[own, field, 1] - 1
        frame[TYPE], frame[TYPE + 1] = types[row, 0], types[row, 1]
        for place in range(len(window)):
            kept[place] = window[place]
        anchors[own, 0] = anchors[own, 1]
        anchors[own, 1], sums[own], frames[row] = fix, 0, motion.frames
        motion.frames += 1
        filled += 1
