"""What the user says about files, and what is assumed where neither they nor the file does."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from nctr.engine.errors import NctrError
from nctr.engine.recognizers.installed import installed

MAX_WARNINGS = 50

_READERS_OWN = ("samples", "track", "port", "cat021", "cat048", "cat062")  # what `--set` tells a reader, and no model


def settable() -> set[str]:
    """The keys that `--set` is known to serve."""
    topics = installed().topics.values()
    return {*_READERS_OWN, *(key for topic in topics for key in (*topic.meta, *topic.meta_or_columns))}


def _to_stderr(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


@dataclass(frozen=True)
class ReadOptions:
    kind: str | None = None
    var: str | None = None  # the array that holds the observations
    transpose: bool = False
    meta: dict[str, Any] = field(default_factory=dict)  # replaces the file's own
    model_kind: str | None = None  # what a sole model reads
    warn: Callable[[str], None] = _to_stderr
    labels: str | None = None  # the array or the file that holds the labels
    columns: dict[str, str] = field(default_factory=dict)  # of a table: a field, and NAME or NAME:UNIT
    counts: Counter[str] = field(default_factory=Counter)  # "unreadable": the rows that were left out
    stop: threading.Event = field(default_factory=threading.Event)  # set it to end live feeds
    among_others: str | None = None  # a name for this file that no other input has, if there are others
    time_offsets: dict[str, float] = field(default_factory=dict)  # seconds, by the name of a source or a file

    def quiet(self) -> "ReadOptions":
        """For a look at files that will be read again, so that nothing is said or counted twice."""
        return replace(self, warn=lambda _: None, counts=Counter())

    def stand_in_tracks(self, stem: str, kind: str, row_shape: tuple[int, ...], numbers: Iterable[int]) -> list[str]:
        """Ids for rows that have none. Rows that mean nothing alone are one track, and others each their own."""
        if installed().topic(kind).is_series(row_shape):
            return [self.among_others or stem for _ in numbers]
        prefix = f"{self.among_others}:" if self.among_others else ""
        return [f"{prefix}{number}" for number in numbers]

    def bad_row(self, message: str) -> None:
        """Count a row that cannot be read. The first few are reported, each with its place in the file."""
        self.counts["unreadable"] += 1
        if self.counts["unreadable"] <= MAX_WARNINGS:
            self.warn(message)

    def kind_of(self, keys: Collection[str]) -> str:
        """The kind of rows that do not name one."""
        if self.kind:
            return self.kind
        keys = set(keys) - {"classes"}  # labels have those too
        if self.model_kind:
            keys -= set(installed().topic(self.model_kind).ignored_meta)
        shown = _kinds_shown(keys, self.model_kind)
        if len(shown) == 1:
            return shown.pop()
        if self.model_kind and (not shown or self.model_kind in shown):
            return self.model_kind
        kinds = ", ".join(installed().topics)
        raise NctrError(f"it does not say what kind of rows it holds; add --kind, one of {kinds}")


def _kinds_shown(keys: set[str], preferred: str | None) -> set[str]:
    """Where topics share names, one that explains more of the file's wins; then the preferred, and then nctr's own."""
    seen = {topic.name: signs for topic in installed().topics.values() if (signs := keys & topic.signs())}
    if len(seen) > 1:  # a topic that names its main column is not shown without it
        seen = {kind: signs for kind, signs in seen.items() if {"x", *keys} & {*installed().topic(kind).main}} or seen
    first: dict[frozenset[str], str] = {}
    for kind in sorted(seen, key=lambda one: one != preferred):
        first.setdefault(frozenset(seen[kind]), kind)
    return {kind for signs, kind in first.items() if not any(signs < others for others in first)}
