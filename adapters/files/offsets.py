"""`--time-offset`: seconds that are added to the times of a source's rows, or of a file's."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.block import Batch, Block
from nctr.engine.errors import NctrError
from nctr.engine.storage.parts import recording_name


class Offsets:
    """A name is a source's if any rows have that source, and otherwise a file's. A row may get both offsets.

    `sources` are those of the files' rows. They are read only as far as is needed to place each name.
    """

    def __init__(self, given: Mapping[str, float], paths: Sequence[Path], sources: Iterable[str]) -> None:
        seen: set[str] = set()
        wanted = given.keys() - {path.name for path in paths}
        for source in sources if wanted else ():
            seen.add(source)
            if wanted <= seen:
                break
        self._by_source = {name: given[name] for name in wanted & seen}
        names: dict[Path, str] = {}
        for name in (name for name in given if name not in self._by_source):
            if not (files := [path for path in paths if _is_called(path, name)]):
                known = ", ".join([*sorted(seen)[:10], *(path.name for path in paths[:10])])
                raise NctrError(f"--time-offset: no source or file is called {name!r}; known: {known}")
            for path in files:
                if names.setdefault(path, name) != name:
                    raise NctrError(f"--time-offset: {path} is given twice, as {names[path]!r} and {name!r}")
        self._by_file = {path: given[name] for path, name in names.items()}

    def __bool__(self) -> bool:
        return bool(self._by_source or self._by_file)

    def seconds(self, path: Path, sources: str | np.ndarray) -> float | np.ndarray:
        """For the rows of one source, or for each of some rows."""
        of_sources = sum((sources == name) * seconds for name, seconds in self._by_source.items())
        return self._by_file.get(path, 0.0) + of_sources

    def moves(self, path: Path, batch: Batch) -> bool:
        return any(self.seconds(path, block.source) for block in batch.blocks)

    def batch(self, path: Path, batch: Batch) -> Batch:
        if not self:
            return batch
        return Batch([self._block(path, block, block.source) for block in batch.blocks], batch.order)

    def data_set(self, path: Path, data: DataSet) -> DataSet:
        if not self:
            return data
        sources = data.block.source if data.sources is None else data.sources
        return data._replace(block=self._block(path, data.block, sources))

    def _block(self, path: Path, block: Block, sources: str | np.ndarray) -> Block:
        return block.with_rows(block.track, block.t + self.seconds(path, sources), block.columns)


def _is_called(path: Path, name: str) -> bool:
    """By its stem or the end of its path. A recording's name stands for all of its parts."""
    words = Path(name).parts
    whole = path.with_stem(recording_name(path)) if path.suffix.lower() == ".mcap" else path
    return any(name == one.stem or one.absolute().parts[-len(words) :] == words for one in (path, whole))
