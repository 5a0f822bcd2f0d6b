"""Files through the core, as fast as it goes."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nctr.adapters.files.inputs import Input, is_recording, read_batches
from nctr.adapters.files.options import ReadOptions
from nctr.engine.block import Batch
from nctr.engine.config import Config
from nctr.engine.core import Engine
from nctr.engine.recording import Setup, read_recording
from nctr.engine.results import Results


class Replay:
    """Iterate for each batch and its results, which end with each open track's final row.

    Recordings replay exactly: with the settings, bundles and finished slow work that they hold.
    A `config` replaces the settings, and `overrides` single ones. Models named in either do all the work again.
    """

    def __init__(
        self, paths: Sequence[Input], options: ReadOptions, config: Config | None = None, **overrides: Any
    ) -> None:
        self._steps: Iterable[Setup | Batch]
        if all(map(is_recording, paths)):
            self._steps = itertools.chain.from_iterable(read_recording(Path(path), options.warn) for path in paths)
            setup = next(self._steps)
            assert isinstance(setup, Setup)
            config = replace(config or setup.config, **overrides)
            if config.models is None and setup.bundles is not None:
                config = replace(config, classes=setup.config.classes | config.classes)
                self.engine = Engine(setup.bundles, config, explain_finals=True)
                self.engine.lane = lambda track, work: None
                return
        config = replace(config or Config(), **overrides)
        self.engine = Engine(config=config, explain_finals=True)
        kinds = {model.recognizer.kind for model in self.engine.models}
        sole_kind = kinds.pop() if config.models and len(kinds) == 1 else None
        self._steps = read_batches(paths, dataclasses.replace(options, model_kind=sole_kind))

    def __iter__(self) -> Iterator[tuple[Batch, Results]]:
        for step in self._steps:
            if isinstance(step, Setup):
                self.engine.reload(Engine(step.bundles, step.config))
            else:
                yield step, self.engine.process(step)
        ends = Batch([self.engine.ends()])
        yield ends, self.engine.process(ends)
