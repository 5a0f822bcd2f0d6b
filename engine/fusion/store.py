"""The evidence that each track holds, and the results that follow from it."""

from collections import Counter
from typing import Any

import numpy as np
from msgspec.structs import asdict

from nctr.engine.config import Config
from nctr.engine.fusion import accumulate
from nctr.engine.fusion.decide import policy_of
from nctr.engine.fusion.dempster import unfold
from nctr.engine.limits import LOOK, MAX_CHANNELS
from nctr.engine.masses import Evidence
from nctr.engine.results import Origin, Results
from nctr.engine.storage.regrouping import on_tree
from nctr.engine.storage.snapshot import EVIDENCE, VERDICTS, Frame
from nctr.engine.tracks import state
from nctr.engine.tracks.slots import Numbering, filled, grown
from nctr.engine.tracks.state import END, NONE, RENEW
from nctr.engine.tracks.table import TrackTable
from nctr.engine.tree import ClassTree


class Fusion:
    """Arrays indexed like the table's tracks and channels. The work is done in `accumulate`."""

    def __init__(self, config: Config, tree: ClassTree, table: TrackTable) -> None:
        self._table, self._tree, self._policy = table, tree, policy_of(config)
        self._memories = np.zeros(0, accumulate.MEMORY)
        self._means = np.zeros((0, 2, len(tree)))
        self._looks = np.zeros((0, LOOK), np.float32)
        self._verdicts = np.zeros(0, accumulate.VERDICT)
        self._echoes = np.zeros(MAX_CHANNELS, np.int32)
        self.versions = Numbering()  # of models, for `DISCOUNT.model`

    def save(self, slots: np.ndarray, held: np.ndarray) -> Frame:
        """What is believed of the tracks and the channels in these slots."""
        self._grow()
        channel = np.flatnonzero(self._memories["looks"][held]).astype(np.int32)
        memories, means = self._memories[held[channel]], self._means[held[channel]]
        used, model = np.unique(memories["model"], return_inverse=True)
        evidence = {name: memories[name] for name in EVIDENCE if name in (accumulate.MEMORY.names or ())}
        evidence |= {"channel": channel, "model": model.astype(np.int32), "look": self._looks[held[channel]]}
        evidence |= {"support": means[:, accumulate.SUPPORT], "reserve": means[:, accumulate.RESERVE]}
        models = [self.versions.keys_by_number[number] for number in used]
        verdicts = {name: self._verdicts[name][slots] for name in VERDICTS}
        return Frame(self._tree.table(), list(self._tree.names), models, verdicts, evidence)

    def load(self, frame: Frame | None, held: np.ndarray, slots: np.ndarray, places: np.ndarray) -> None:
        """Take a checked snapshot's frame, if it has this one.

        Its channels are in the slots `held`, and its tracks at `places` have begun in `slots`.
        """
        self._grow()
        self._memories[held], self._verdicts[slots] = 0, (np.nan, 0, 0)
        if frame:
            frame = on_tree(frame, self._tree)
            evidence, channel = frame.evidence, held[frame.evidence["channel"]]
            self._verdicts[slots] = filled(accumulate.VERDICT, frame.verdicts)[places]
            self._memories[channel], self._looks[channel] = filled(accumulate.MEMORY, evidence), evidence["look"]
            self._memories["model"][channel] = np.array([self.versions[one] for one in frame.models])[evidence["model"]]
            self._means[channel, accumulate.SUPPORT] = evidence["support"]
            self._means[channel, accumulate.RESERVE] = evidence["reserve"]
        self._memories["hidden"][held] = self._table.channels["shelved"][held]

    def mark_as_shared(self, held: np.ndarray) -> None:
        """These channels are about to be copied."""
        self._grow()
        self._memories["split_t"][held], self._memories["shared"][held] = self._memories["t"][held], 1

    def retree(self, tree: ClassTree) -> None:
        """Move to a tree that has all the old classes. A new class inherits its parent's commonality."""
        names, self._tree = self._tree.names, tree
        if names != tree.names:
            self._means = tree.place(self._means, names)
            tree.inherit(self._means[:, accumulate.SUPPORT])
            self._verdicts["label"] = np.array([tree.index[name] for name in names])[self._verdicts["label"]]

    def _grow(self) -> None:
        if len(self._memories) < (room := len(self._table.channels) + 1):  # `moving` needs one to spare
            self._memories, self._means, self._looks = (
                grown(array, room) for array in (self._memories, self._means, self._looks)
            )
        self._verdicts = grown(self._verdicts, len(self._table.tracks))

    def labels(self) -> Counter[str]:
        """How many live tracks have each label."""
        live = np.flatnonzero(self._table.tracks["live"][: len(self._verdicts)])
        counts = np.bincount(self._verdicts["label"][live], minlength=len(self._tree))
        return Counter(dict(zip(self._tree.names, counts.tolist())))

    def apply(
        self,
        events: np.ndarray,
        rows: np.ndarray,
        discounts: np.ndarray,
        evidence: Evidence,
        explain: bool = False,
    ) -> Results:
        """One result for each event that informs or ends a track. `explain` adds the final rows' channels."""
        table, tree = self._table, self._tree
        self._grow()
        found, probability = np.empty(len(events), accumulate.RESULT), np.empty((len(events), len(tree.leaves)))
        scratch, count, explained = np.empty((3 + MAX_CHANNELS, len(tree))), 0, {}
        # A track that is renewed keeps its channels, so they must be explained before they change.
        for some in np.split(events, 1 + np.flatnonzero(events["row"] == RENEW)) if explain else [events]:
            start, count = count, count + accumulate.fuse(
                tree.nodes, self._policy, table.arrays.sources, table.channels, self._memories, self._means,
                self._looks, self._verdicts, some, rows, discounts, *evidence,
                scratch, self._echoes, found[count:], probability[count:],
            )  # fmt: skip
            for row in (start + np.flatnonzero(found["final"][start:count])).tolist() if explain else ():
                explained[row] = self._explain(*found[["head", "now"]][row].tolist())
        found = found[:count]
        numbers: dict[str, Any] = {name: found[name] for name in Results.NUMBERS}
        return Results(
            track=table.ids(found["track"]),
            label=list(map(tree.names.__getitem__, found["label"].tolist())),
            intent=[tree.names[0]] * count,
            probability=probability[:count],
            classes=tree.leaves,
            channels=explained,
            origin=Origin(found["row"], found["has_evidence"], evidence.mass),
            **numbers,
        )

    def current(self, slots: np.ndarray, explain: bool) -> Results:
        """The present state of live tracks. It is what their final rows would be."""
        events, tracks = np.zeros(len(slots), state.EVENT), self._table.tracks[slots]
        events["row"], events["track"] = END, slots
        for name in ("head", "t", "now"):
            events[name] = tracks[name]
        results = self.without_evidence(events, np.zeros(0, state.ROW), explain)
        results.final[:] = False
        return results

    def without_evidence(self, events: np.ndarray, rows: np.ndarray, explain: bool) -> Results:
        nothing = Evidence(np.zeros((len(rows), len(self._tree))), np.zeros((0, LOOK), np.float32))
        return self.apply(events, rows, np.zeros(0, accumulate.DISCOUNT), nothing, explain)

    def _explain(self, channel: int, now: float) -> list[dict[str, Any]]:
        """What each of a track's channels says at a time of the track's, after discounting and fading."""
        table, tree, parts = self._table, self._tree, []
        while channel != NONE:
            memory, own = self._memories[channel], table.channels[channel]
            if memory["looks"] and not memory["hidden"]:
                mass = np.ones(len(tree))
                if accumulate.is_heard(memory, now):
                    accumulate.commonality_at(
                        tree.nodes, memory, self._means[channel], now, np.empty((2, len(tree))), mass
                    )
                unfold(tree.nodes, mass)
                parts.append(
                    asdict(table.streams.keys_by_number[own["stream"]])
                    | {
                        "model": self.versions.keys_by_number[memory["model"]] or None,
                        "age_s": round(max(now - float(memory["at"]), 0), 6),
                        "looks": round(float(memory["looks"]), 2),
                        "reliability": float(memory["reliability"]),
                        "mass": {name: m for name, m in zip(tree.names, mass.round(6).tolist()) if m},
                    }
                )
            channel = own["next"]
        return parts[::-1]
