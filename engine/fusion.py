"""The evidence that each track holds, and the results that follow from it."""

from collections import Counter
from typing import Any

import numpy as np

from nctr.engine import admission, channels
from nctr.engine.admission import NONE
from nctr.engine.combine import RULES, unfold
from nctr.engine.config import Config
from nctr.engine.masses import LOOK, Evidence
from nctr.engine.results import Origin, Results
from nctr.engine.state import Stored
from nctr.engine.tracks import Numbering, TrackTable, grown
from nctr.engine.tree import ClassTree

ROUNDING = 1e-12  # a report of exactly the threshold must pass it


class Fusion:
    """Arrays indexed like the table's tracks and channels. The work is done in `channels`."""

    _STORED = ("_memories", "_means", "_looks", "_verdicts")

    def __init__(self, config: Config, tree: ClassTree, table: TrackTable) -> None:
        self._table, self._tree = table, tree
        settings, self._time_to_live_s = config.fusion, float(config.tracks.time_to_live_s)
        hold = max(0.5 + ROUNDING, settings.declare_belief - settings.hysteresis)
        policy = (RULES.index(settings.rule), settings.declare_belief - ROUNDING, hold, self._time_to_live_s)
        self._policy = np.array([policy], channels.POLICY)
        self._memories = np.zeros(0, channels.MEMORY)
        self._means = np.zeros((0, 2, len(tree)))
        self._looks = np.zeros((0, LOOK), np.float32)
        self._verdicts = np.zeros(0, channels.VERDICT)
        self._echoes = np.zeros(admission.MAX_CHANNELS, np.int32)
        self.versions = Numbering()  # of models, for `WEIGHING.model`

    def save(self) -> Stored:
        return Stored.of(self, self._STORED, classes=self._tree.names, versions=self.versions.keys_by_number)

    def load(self, stored: Stored) -> None:
        stored.fill(self, self._STORED)
        self.versions = Numbering.of(stored.names["versions"])
        self._renumber(stored.names["classes"], self._tree)

    def retree(self, tree: ClassTree) -> None:
        """Move to a tree that has all the old classes. A new class inherits its parent's commonality."""
        self._renumber(self._tree.names, tree)

    def _renumber(self, names: list[str], tree: ClassTree) -> None:
        self._tree = tree
        if names == tree.names:
            return
        renumbered = np.array([tree.index[name] for name in names])
        means = np.zeros((len(self._means), 2, len(tree)))
        means[:, :, renumbered] = self._means
        support = means[:, channels.SUPPORT]
        for node, parent in enumerate(tree.parent):
            np.maximum(support[:, node], support[:, parent], out=support[:, node])
        self._verdicts["label"] = renumbered[self._verdicts["label"]]
        self._means = means

    def labels(self) -> Counter[str]:
        """How many live tracks have each label."""
        live = np.flatnonzero(self._table.tracks["live"][: len(self._verdicts)])
        counts = np.bincount(self._verdicts["label"][live], minlength=len(self._tree))
        return Counter(dict(zip(self._tree.names, counts.tolist())))

    def apply(
        self,
        events: np.ndarray,
        rows: np.ndarray,
        weighings: np.ndarray,
        evidence: Evidence,
        explain: bool = False,
    ) -> Results:
        """One result for each event that informs or ends a track. `explain` adds the final rows' channels."""
        table, tree = self._table, self._tree
        if len(self._memories) < len(table.channels):
            self._memories, self._means, self._looks = (
                grown(array, len(table.channels)) for array in (self._memories, self._means, self._looks)
            )
        self._verdicts = grown(self._verdicts, len(table.tracks))
        found, probability = np.empty(len(events), channels.RESULT), np.empty((len(events), len(tree.leaves)))
        filled = channels.fuse(
            tree.nodes, self._policy, table.channels, self._memories, self._means, self._looks, self._verdicts,
            events, rows, weighings, *evidence,
            np.empty((3 + admission.MAX_CHANNELS, len(tree))), self._echoes, found, probability,
        )  # fmt: skip
        found = found[:filled]
        numbers: dict[str, Any] = {name: found[name] for name in Results.NUMBERS}
        results = Results(
            track=table.ids(found["track"]),
            label=list(map(tree.names.__getitem__, found["label"].tolist())),
            intent=[tree.names[0]] * filled,
            probability=probability[:filled],
            classes=tree.leaves,
            origin=Origin(found["row"], found["informs"], evidence.mass),
            **numbers,
        )
        if explain:
            final = np.flatnonzero(found["final"])
            for row, (head, t) in zip(final.tolist(), found[["head", "t"]][final].tolist()):
                results.channels[row] = self._explain(head, t)
        return results

    def current(self, slots: np.ndarray, explain: bool) -> Results:
        """The present state of live tracks. It is what their final rows would be."""
        events = np.zeros(len(slots), admission.EVENT)
        tracks = self._table.tracks[slots]
        events["row"], events["track"], events["head"], events["t"] = NONE, slots, tracks["head"], tracks["t"]
        nothing = Evidence(np.zeros((0, len(self._tree))), np.zeros((0, LOOK), np.float32))
        self._verdicts = grown(self._verdicts, len(self._table.tracks))
        labels = self._verdicts["label"][slots]
        results = self.apply(events, np.zeros(0, admission.ROW), np.zeros(0, channels.WEIGHING), nothing, explain)
        self._verdicts["label"][slots] = labels  # being asked must not move the hysteresis
        results.final[:] = False
        return results

    def _explain(self, channel: int, t: float) -> list[dict[str, Any]]:
        """What each of a track's channels says at time t, after discounting and fading."""
        table, tree, parts = self._table, self._tree, []
        while channel != NONE:
            memory, state = self._memories[channel], table.channels[channel]
            if memory["looks"]:
                mass = np.ones(len(tree))
                if channels.is_heard(memory, t, self._time_to_live_s):
                    channels.speak(tree.nodes, memory, self._means[channel], t, np.empty((2, len(tree))), mass)
                unfold(tree.nodes, mass)
                parts.append(
                    table.streams.keys_by_number[state["stream"]]._asdict()
                    | {
                        "model": self.versions.keys_by_number[memory["model"]] or None,
                        "age_s": round(t - float(memory["t"]), 6),
                        "looks": round(float(memory["looks"]), 2),
                        "reliability": float(memory["reliability"]),
                        "mass": {name: m for name, m in zip(tree.names, mass.round(6).tolist()) if m},
                    }
                )
            channel = state["next"]
        return parts[::-1]
