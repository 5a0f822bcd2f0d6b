"""Snapshots divided and put together by track, as a change in the number of shards needs."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np
from msgspec.structs import replace

from nctr.engine.storage.snapshot import Columns, Frame, Snapshot
from nctr.engine.tree import ClassTree


def only(snapshot: Snapshot, holds: Callable[[Sequence[str]], np.ndarray]) -> Snapshot:
    """The tracks for whose ids `holds` gives true, with their channels, evidence and aliases."""
    kept = holds(snapshot.ids)
    held = kept[snapshot.channels["track"]]
    channels = _take(snapshot.channels, held)
    used, stream = np.unique(channels["stream"], return_inverse=True)
    channels |= {"track": _places(kept)[channels["track"]], "stream": stream.astype(np.int32)}
    frames = {}
    for name, frame in snapshot.frames.items():
        evidence = _take(frame.evidence, held[frame.evidence["channel"]])
        evidence["channel"] = _places(held)[evidence["channel"]]
        frames[name] = Frame(frame.tree, frame.classes, frame.models, _take(frame.verdicts, kept), evidence)
    return replace(
        snapshot,
        ids=list(compress(snapshot.ids, kept)),
        streams=[snapshot.streams[number] for number in used],
        aliases=dict(compress(snapshot.aliases.items(), holds(list(snapshot.aliases.values())))),
        tracks=_take(snapshot.tracks, kept),
        channels=channels,
        frames=frames,
    )


def merge(parts: Sequence[Snapshot]) -> Snapshot:
    """Snapshots with no track in common, the oldest first. The clocks are the newest one's."""
    if len(parts) == 1:
        return parts[0]
    streams = list(dict.fromkeys(stream for part in parts for stream in part.streams))
    first_tracks = np.cumsum([0, *(len(part.ids) for part in parts)]).tolist()
    tracks, channels = _concatenate([part.tracks for part in parts]), _concatenate([part.channels for part in parts])
    tracks["seen"] = np.concatenate([part.tracks["seen"] + (parts[-1].now - part.now) for part in parts])
    channels["track"] = np.concatenate([part.channels["track"] + first for part, first in zip(parts, first_tracks)])
    channels["stream"] = np.concatenate([_moved(part.streams, streams)[part.channels["stream"]] for part in parts])
    channels["fed"] = channels["t"].argsort(kind="stable").argsort()  # each engine counted its own rows
    ids = [track for part in parts for track in part.ids]
    aliases = {old: track for part in parts for old, track in part.aliases.items()}
    taken = {*ids, *aliases.values()}  # parts of different ages may disagree
    names = dict.fromkeys(name for part in parts for name in part.frames)
    return replace(
        parts[-1],
        ids=ids,
        streams=streams,
        aliases={old: track for old, track in aliases.items() if old not in taken},
        tracks=tracks,
        channels=channels,
        frames={name: _merged_frame(parts, name) for name in names},
    )


def on_tree(frame: Frame, tree: ClassTree) -> Frame:
    """The same beliefs on a tree that has all of the frame's classes."""
    if frame.classes == tree.names:
        return frame
    support, reserve = (tree.place(frame.evidence[name], frame.classes) for name in ("support", "reserve"))
    verdicts = frame.verdicts | {"label": _moved(frame.classes, tree.names)[frame.verdicts["label"]]}
    evidence = frame.evidence | {"support": tree.inherit(support), "reserve": reserve}
    return Frame(tree.table(), tree.names, frame.models, verdicts, evidence)


def _merged_frame(parts: Sequence[Snapshot], name: str) -> Frame:
    frames = [part.frames[name] for part in parts if name in part.frames]
    tree = ClassTree(*(frame.tree for frame in frames))
    models = list(dict.fromkeys(model for frame in frames for model in frame.models))
    verdicts, evidence, first_channel = [], [], 0
    for part in parts:
        if name in part.frames:
            frame = on_tree(part.frames[name], tree)
            model = _moved(frame.models, models)[frame.evidence["model"]]
            evidence.append(frame.evidence | {"channel": frame.evidence["channel"] + first_channel, "model": model})
            verdicts.append(frame.verdicts)
        else:
            zeros = np.zeros(len(part.ids))
            verdicts.append({"t": zeros + np.nan, "now": zeros, "label": zeros.astype(np.int32)})
        first_channel += len(part.channels["track"])
    return Frame(tree.table(), tree.names, models, _concatenate(verdicts), _concatenate(evidence))


def _take(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _concatenate(tables: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _places(kept: np.ndarray) -> np.ndarray:
    """Where each row will be once only those of a mask are left."""
    return np.cumsum(kept, dtype=np.int32) - 1


def _moved(old: Sequence, new: Sequence) -> np.ndarray:
    """Where each item of one list stands in another."""
    places = {item: place for place, item in enumerate(new)}
    return np.array([places[item] for item in old], np.int32)
