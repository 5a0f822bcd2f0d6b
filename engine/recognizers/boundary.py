"""The one place where a recognizer's code is called. Whatever goes wrong in it costs the rows that caused it.

When a call fails, its rows are tried again in halves until the bad ones are found. A failed `observe` may have
left its channels' state half changed, so those channels start afresh. Channels that have had a bad row are
from then on given to the recognizer apart from the others.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from nctr.engine.block import Block
from nctr.engine.bundle import Bundle
from nctr.engine.config import Config
from nctr.engine.errors import Fault, NctrError, Rejected, described
from nctr.engine.kernel import inlined
from nctr.engine.masses import Scores
from nctr.engine.recognizers import IDENTITY, INTENT, Accepted, Job, Observed, Recognizer, checks
from nctr.engine.recognizers.installed import declaration, resolved
from nctr.engine.tracks.slots import grown

OF_ROWS = ("range_rate_mps", "period_s")  # the needs that are fields of a row
NEEDS = {IDENTITY: OF_ROWS, INTENT: (*OF_ROWS, "identity")}  # what each frame can be given
TIMES = {"rising": "rising_t", "evened": "evened_t", "stamped": "t", "raw": "t"}  # the field of a row that each is
MAX_RETRIES = 4096  # for one block. This finds every bad row among 2,048, and bounds the time that a flood takes.
_UNSEEN = 0  # no channel began at this

Staged = dict[Callable, Accepted]  # what each stage has made of one block


class Boundary:
    """A bundle's recognizer. A failure is added to `faults` while rows are applied, and raised while models load."""

    def __init__(self, bundle: Bundle, config: Config) -> None:
        self._bundle, self._config = bundle, config
        self._began = np.zeros(0, np.int64)  # for each channel, which beginning of it the recognizer holds state for
        self._apart: set[int] = set()  # channels that have had a bad row
        declared = declaration(bundle.manifest.recognizer)
        try:
            self._recognizer = recognizer = resolved(declared.recognizer)(bundle, config)
            self.kind, self.from_echoes = recognizer.kind, bool(recognizer.from_echoes)
            self.frame, self.slow, self.needs, self.mixing, self.times, self._changes_arrays = (
                getattr(recognizer, name, getattr(Recognizer, name))
                for name in ("frame", "slow", "needs", "mixing", "times", "changes_arrays")
            )
            self._stage = getattr(type(recognizer), "stage", None)  # from the class, where it is a plain function
            if self.kind != declared.topic.name or self.frame not in NEEDS:
                raise ValueError(f"its kind must be {declared.topic.name!r}, and its frame one of {', '.join(NEEDS)}")
            if not set(self.needs) <= set(NEEDS[self.frame]):
                raise ValueError(f"in its frame, needs is a tuple of these: {', '.join(NEEDS[self.frame])}")
            if self.times not in TIMES:
                raise ValueError(f"its times must be one of these: {', '.join(TIMES)}")
        except (NctrError, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise NctrError(f"bundle {bundle.name}: its recognizer cannot start: {described(error)}") from error

    def accept(self, block: Block, staged: Staged, faults: list[Fault]) -> Accepted:
        try:
            return self._accepted(block, staged)
        except Rejected:
            raise
        except BaseException as error:
            found = self._isolate(np.arange(len(block)), error, lambda rows: self._accepted(block.take(rows), {}))
        faults += found
        bad = [(np.isin(np.arange(len(block)), fault.rows), fault) for fault in found]
        good = ~np.any([np.zeros(len(block), bool), *(mask for mask, _ in bad)], axis=0)
        if not good.any():
            raise found[0]
        try:  # a good row stands in for each bad one
            accepted = self._accepted(block.take(np.where(good, np.arange(len(block)), good.argmax())), {})
        except BaseException as error:
            faults.append(self._fault(error, np.flatnonzero(good)))
            raise faults[-1] from error
        return accepted._replace(faults=[*bad, *accepted.faults])

    def observe(
        self, block: Block, channel: np.ndarray, began: np.ndarray, needs: Mapping[str, Any], faults: list[Fault]
    ) -> list[Observed | Job]:
        """Scores and jobs for the rows that did not fail. A job raises `Fault` where it fails.

        `began` is another number for a channel each time that it starts afresh.
        """
        found: list[Observed | Job] = []

        def attempt(rows: np.ndarray) -> None:
            some = {name: value.take(rows) for name, value in needs.items()}
            for one in self._observed(block.take(rows), channel[rows], began[rows], some):
                if isinstance(one, Job):
                    found.append(one._replace(row=int(rows[one.row])))
                else:
                    found.append(Observed(one.scores, rows if one.rows is None else rows[one.rows]))

        if self._apart or self._changes_arrays:  # an attempt works on copies, so a retry gets the rows as they were
            apart = np.isin(channel, list(self._apart)) if self._apart else np.zeros(len(channel), bool)
            groups = [np.flatnonzero(one) for one in (~apart, apart) if one.any()]
            failed = [fault for rows in groups for fault in self._isolate(rows, None, attempt)]
        else:
            try:
                return self._observed(block, channel, began, needs)
            except BaseException as error:
                failed = self._isolate(np.arange(len(channel)), error, attempt)
        for fault in failed:
            self._apart.update(channel[fault.rows].tolist())
        faults += failed
        return found

    def end(self, channel: np.ndarray, faults: list[Fault]) -> None:
        self._began[channel[channel < len(self._began)]] = _UNSEEN
        if self._apart:
            self._apart.difference_update(channel.tolist())
        try:
            if hasattr(self._recognizer, "end"):
                self._recognizer.end(channel.copy())
        except BaseException as error:
            faults.append(self._fault(error))

    def example(self) -> Block:
        try:
            block = self._recognizer.example()
            return Block(block.kind, block.source, block.track, block.t, block.columns, block.meta)
        except BaseException as error:
            raise self._fault(error) from error

    def inherit(self, older: "Boundary") -> None:
        """One that inherits nothing is told that each channel is fresh."""
        own = type(self._recognizer)
        try:
            if type(older._recognizer) is own and getattr(own, "inherit", Recognizer.inherit) is not Recognizer.inherit:
                self._recognizer.inherit(older._recognizer)
                self._began, self._apart = older._began, older._apart
        except BaseException as error:
            raise self._fault(error) from error

    def _accepted(self, block: Block, staged: Staged) -> Accepted:
        rows = len(block)
        if self._stage is None:
            return checks.accepted(self._recognizer.accept(self._own(block)), rows)
        if self._stage not in staged:
            staged[self._stage] = checks.accepted(self._stage(self._own(block), self._config), rows)
        first = staged[self._stage]
        own = checks.accepted(self._recognizer.accept(self._own(first.block)), rows)
        range_m = first.range_m if own.range_m is None else own.range_m
        return Accepted(own.block, [*first.faults, *own.faults], own.band or first.band, range_m)

    def _own(self, block: Block) -> Block:
        """Whatever the recognizer changes in this, neither the recording nor another model will see it."""
        if self._changes_arrays:
            return block.take(np.arange(len(block)))
        return block.with_rows(block.track.copy(), block.t, block.columns.copy())

    def _observed(
        self, block: Block, channel: np.ndarray, began: np.ndarray, needs: Mapping[str, Any]
    ) -> list[Observed | Job]:
        self._began, fresh = grown(self._began, int(channel.max()) + 1), np.empty(len(channel), bool)
        own = channel.copy()
        _mark_fresh(self._began, own, began.copy(), fresh)
        try:
            returned = self._recognizer.observe(block, own, fresh, **needs)
            found = checks.observed(returned, len(channel), self._bundle.manifest)
        except BaseException:
            self._began[channel] = _UNSEEN
            raise
        return [one._replace(run=partial(self._run, one.run)) if isinstance(one, Job) else one for one in found]

    def _run(self, job: Callable[[], Scores]) -> Scores:
        try:
            return checks.job_scores(job(), self._bundle.manifest)
        except BaseException as error:
            raise self._fault(error) from error

    def _isolate(
        self, rows: np.ndarray, error: BaseException | None, attempt: Callable[[np.ndarray], object]
    ) -> list[Fault]:
        """Try rows in their order, in halves wherever that fails. `error` is how all of them have already failed."""
        failed: dict[type, tuple[BaseException, list[np.ndarray]]] = {}
        pending, retries = [(rows, error)], 0
        while pending:
            rows, error = pending.pop()
            if isinstance(error, KeyboardInterrupt):
                raise error
            if error is None:
                try:
                    attempt(rows)
                except BaseException as raised:
                    pending.append((rows, raised))
            elif len(rows) > 1 and retries < MAX_RETRIES:
                pending += [(rows[len(rows) // 2 :], None), (rows[: len(rows) // 2], None)]
                retries += 2
            else:
                failed.setdefault(type(error), (error, []))[1].append(rows)
        return [self._fault(first, np.concatenate(parts)) for first, parts in failed.values()]

    def _fault(self, error: BaseException, rows: np.ndarray | None = None) -> Fault:
        if isinstance(error, KeyboardInterrupt):  # that is the user's, and no fault
            raise error
        return Fault(self._bundle.version, error, () if rows is None else rows.tolist())


@inlined
def _mark_fresh(held: np.ndarray, channel: np.ndarray, began: np.ndarray, fresh: np.ndarray) -> None:
    """A row is fresh unless the recognizer holds state from its channel's beginning."""
    for row in range(len(channel)):
        fresh[row], held[channel[row]] = held[channel[row]] != began[row], began[row]
