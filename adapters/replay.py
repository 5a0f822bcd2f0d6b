"""Files through the core, as fast as it goes."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from nctr.adapters.files.inputs import BATCH_ROWS, Input, is_recording, read_batches
from nctr.adapters.files.options import ReadOptions
from nctr.adapters.files.recordings import Recordings, read_parts
from nctr.engine.block import Batch
from nctr.engine.config import Config
from nctr.engine.core import Engine
from nctr.engine.errors import NctrError
from nctr.engine.mixing import coalesce
from nctr.engine.own_blocks import Ends
from nctr.engine.results import Results
from nctr.engine.storage.recording import Record, Setup
from nctr.engine.storage.regrouping import only
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.tracks.sharding import WHOLE, Share, kin_of


class Summary(NamedTuple):
    outcomes: Counter[str]  # of rows
    causes: Counter[str]  # of the rejected ones, with their sources
    tracks: int


class Replay:
    """Iterate for each batch and its results, which end with each open track's final row.

    Recordings replay exactly, one run after another: with the settings, bundles and finished slow work that they hold.
    A `config` replaces the settings, and `overrides` single ones. Models named in either do all the work again.
    With a `share`, only that shard's tracks are replayed.
    """

    def __init__(
        self,
        paths: Sequence[Input],
        options: ReadOptions,
        config: Config | None = None,
        share: Share = WHOLE,
        **overrides: Any,
    ) -> None:
        self._least_rows = BATCH_ROWS // 4 if all(isinstance(one, Path) for one in paths) else 1
        self._share, self._causes, self._tracks = share, Counter[str](), 0
        self._settings = lambda recorded: replace(config or recorded, **overrides)
        self._earlier: Counter[tuple[str, str]] = Counter()  # the counts of engines before this one
        self._steps: Iterable[Record]
        quiet = options.quiet().warn  # what is wrong with a file is said when it is read for the replay
        parts = read_parts(map(Path, paths), quiet) if all(map(is_recording, paths)) else []
        setup = Recordings(parts, quiet).first_setup() if parts else Setup(Config(), None)
        self._runs, settings = Runs(setup), self._settings(setup.config)
        if settings.models is None and parts and all(part.has_models for part in parts):
            if options.time_offsets:
                raise NctrError(
                    "a recording replays as it was applied, so --time-offset needs --model or `nctr convert`"
                )
            self._recordings = Recordings(read_parts(map(Path, paths), options.warn), options.warn)
            self._steps = itertools.islice(self._recordings.records(), 1, None)
            self._start(setup)
            self._find_kin(lambda: (one for one in Recordings(parts, quiet).records() if isinstance(one, Batch)))
            return
        self.engine = Engine(config=settings, explain_finals=True)
        kinds = {model.recognizer.kind for model in self.engine.models}
        sole_kind = kinds.pop() if settings.models and len(kinds) == 1 else None
        self._steps = read_batches(paths, dataclasses.replace(options, model_kind=sole_kind))
        self._find_kin(lambda: read_batches(paths, dataclasses.replace(options.quiet(), model_kind=sole_kind)))

    def _find_kin(self, batches: Callable[[], Iterable[Batch]]) -> None:
        """Shares never speak to each other, so tracks that are ever linked must all be in one."""
        if self._share != WHOLE:
            self._share = self._share._replace(kin=kin_of(batches(), self.engine.config.id_prefixes()))

    def summary(self) -> Summary:
        """What has become of the rows so far."""
        outcomes: Counter[str] = Counter()
        for (_, outcome), rows in (self._earlier + self.engine.counts.observations).items():
            outcomes[outcome] += rows
        return Summary(outcomes, self._causes, self._tracks)

    def __iter__(self) -> Iterator[tuple[Batch, Results]]:
        told = set()
        for batch, results in self._applied():
            self._tracks += int(results.final.sum())
            for one in results.rejected:
                self._causes[f"{one.source}: {one.message}"] += one.rows
            for fault in results.faults:  # one that cost no row would otherwise pass unseen
                if (fault.model, fault.cause) not in told and all(
                    one.reason != fault.reason for one in results.rejected
                ):
                    told.add((fault.model, fault.cause))
                    results.notices.append(str(fault))
            yield batch, results

    def _applied(self) -> Iterator[tuple[Batch, Results]]:
        for step, count in _in_batches(self._steps, self._least_rows):
            if isinstance(step, Setup):
                if self._runs.follows_on(step):
                    self.engine.reload(Engine(step.bundles, step.config))
            elif isinstance(step, Snapshot):
                yield from self._resume(step)
            else:
                self._runs.advance(count)
                batch = step if self._share == WHOLE else self._share.of(step, self.engine.config.id_prefixes())
                yield batch, self.engine.process(batch)
        yield self._end()

    def _resume(self, state: Snapshot) -> Iterator[tuple[Batch, Results]]:
        if not self._runs.awaits_state:  # it says what the engine already knows
            return
        run = self._runs.run
        if setup := self._runs.restart():
            # A track that is open at a break ends there, unless it goes on: in this engine, or in another shard.
            open_tracks = self.engine.ends().track
            yield self._end(
                but=set(state.ids) if setup.run == run else self._recordings.resumed(open_tracks, setup.run)
            )
            self._earlier += self.engine.counts.observations
            self._start(setup)
        self.engine.restore(only(state, self._share.holds))

    def _start(self, setup: Setup) -> None:
        """Its jobs are never run, since the recording holds what they gave."""
        config = self._settings(setup.config)
        config = replace(config, classes=setup.config.classes | config.classes)
        self.engine = Engine(setup.bundles or [], config, explain_finals=True, defer_jobs=True)

    def _end(self, but: Collection[str] = ()) -> tuple[Batch, Results]:
        ends = Batch([Ends([track for track in self.engine.ends().track if track not in but])])
        return ends, self.engine.process(ends)


class Runs:
    """Where a replay stands among the runs of a service that its recordings hold.

    A setup that follows on from the last batch is a reload, or the next file of the same run. Any other marks a
    break, after which the engine starts anew from the state that comes next.
    """

    def __init__(self, first: Setup) -> None:
        self.awaits_state = True
        self._place = first.run, first.batches
        self._after_break: Setup | None = None

    @property
    def run(self) -> str:
        return self._place[0]

    def follows_on(self, setup: Setup) -> bool:
        if (setup.run, setup.batches) != self._place:
            self.awaits_state, self._after_break = True, setup
        return (setup.run, setup.batches) == self._place

    def restart(self) -> Setup | None:
        """The setup that goes with the state that has come, unless that is the first."""
        setup, self._after_break, self.awaits_state = self._after_break, None, False
        if setup:
            self._place = setup.run, setup.batches
        return setup

    def advance(self, batches: int) -> None:
        self._place = self._place[0], self._place[1] + batches


def _in_batches(steps: Iterable[Record], least_rows: int) -> Iterator[tuple[Record, int]]:
    """Each step and how many it stands for. A quiet service records a row at a time, which is slow to apply."""
    small: list[Batch] = []
    rows = 0
    for step in itertools.chain(steps, [None]):
        if isinstance(step, Batch) and not step.alone:
            small.append(step)
            if (rows := rows + len(step)) < least_rows:
                continue
            step = None
        if small:
            yield coalesce(small), len(small)
            small, rows = [], 0
        if step is not None:
            yield step, int(isinstance(step, Batch))
