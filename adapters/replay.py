"""Files through the core, as fast as it goes."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from nctr.adapters.files.inputs import BATCH_ROWS, Input, is_recording, read_batches
from nctr.adapters.files.options import ReadOptions
from nctr.adapters.files.ordering import gathered
from nctr.engine.block import END, Batch, Block
from nctr.engine.config import Config
from nctr.engine.core import Engine
from nctr.engine.recording import Record, Setup, read_recording
from nctr.engine.results import Results
from nctr.engine.sharding import WHOLE, Share
from nctr.engine.storage.regrouping import only
from nctr.engine.storage.snapshot import Snapshot


class Summary(NamedTuple):
    outcomes: Counter[str]  # of rows
    causes: Counter[str]  # of the rejected ones, with their sources
    tracks: int


class Replay:
    """Iterate for each batch and its results, which end with each open track's final row.

    Recordings replay exactly: with the settings, bundles and finished slow work that they hold.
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
        self._run, self._batches, self._is_new = "", 0, True
        self._is_live = not all(isinstance(one, Path) for one in paths)
        self._share, self._causes, self._tracks = share, Counter[str](), 0
        self._earlier: Counter[tuple[str, str]] = Counter()  # the counts of engines before this one
        self._steps: Iterable[Record]
        if all(map(is_recording, paths)):
            self._steps = itertools.chain.from_iterable(read_recording(Path(path), options.warn) for path in paths)
            setup = next(self._steps)
            assert isinstance(setup, Setup)
            given = config
            self._settings = lambda recorded: replace(given or recorded, **overrides)
            if self._settings(setup.config).models is None and setup.bundles is not None:
                self._start(setup)
                return
            config = config or setup.config
        config = replace(config or Config(), **overrides)
        self.engine = Engine(config=config, explain_finals=True)
        kinds = {model.recognizer.kind for model in self.engine.models}
        sole_kind = kinds.pop() if config.models and len(kinds) == 1 else None
        self._steps = read_batches(paths, dataclasses.replace(options, model_kind=sole_kind))

    def summary(self) -> Summary:
        """What has become of the rows so far."""
        outcomes: Counter[str] = Counter()
        for (_, outcome), rows in (self._earlier + self.engine.observations).items():
            outcomes[outcome] += rows
        return Summary(outcomes, self._causes, self._tracks)

    def __iter__(self) -> Iterator[tuple[Batch, Results]]:
        for batch, results in self._applied():
            self._tracks += int(results.final.sum())
            for one in results.rejected:
                self._causes[f"{one.source}: {one.message}"] += one.rows
            yield batch, results

    def _applied(self) -> Iterator[tuple[Batch, Results]]:
        setup = None  # one that does not follow on, which waits for its state
        for step, count in _in_batches(self._steps, 1 if self._is_live else BATCH_ROWS // 4):
            if isinstance(step, Setup):
                if (step.run, step.batches) != (self._run, self._batches):
                    setup = step
                else:
                    self.engine.reload(Engine(step.bundles, step.config))
            elif isinstance(step, Snapshot):
                if setup:
                    yield self._end(but=set(step.ids))
                    self._earlier += self.engine.observations
                    self._start(setup)
                if setup or self._is_new:
                    self.engine.restore(only(step, self._share.holds(step.ids)))
                setup = None
            else:
                self._batches, self._is_new = self._batches + count, False
                batch = step if self._share == WHOLE else self._share.of(step)
                yield batch, self.engine.process(batch)
        yield self._end()

    def _start(self, setup: Setup) -> None:
        config = self._settings(setup.config)
        config = replace(config, classes=setup.config.classes | config.classes)
        self.engine = Engine(setup.bundles or [], config, explain_finals=True)
        self.engine.lane = lambda *work: None
        self._run, self._batches = setup.run, setup.batches

    def _end(self, but: Collection[str] = ()) -> tuple[Batch, Results]:
        ends = Batch([Block(END, "", [track for track in self.engine.ends().track if track not in but])])
        return ends, self.engine.process(ends)


def _in_batches(steps: Iterable[Record], least_rows: int) -> Iterator[tuple[Record, int]]:
    """Each step and how many it stands for. A quiet service records a row at a time, which is slow to apply."""
    small: list[Batch] = []
    rows = 0
    for step in itertools.chain(steps, [None]):
        if isinstance(step, Batch):
            small.append(step)
            rows += len(step)
        if small and (rows >= least_rows or not isinstance(step, Batch)):
            yield gathered(small), len(small)
            small, rows = [], 0
        if isinstance(step, Setup | Snapshot):
            yield step, 0
