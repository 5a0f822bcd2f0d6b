"""`replay` and `simulate` on a Dask cluster. Workers read and write in folders that they share with this machine."""

import dataclasses
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.adapters.files.inputs import read_data_set
from nctr.adapters.files.options import ReadOptions
from nctr.adapters.files.outputs import require_suffix, write_data_set, write_results
from nctr.adapters.replay import Replay, Summary
from nctr.engine.config import Config
from nctr.engine.errors import NctrError
from nctr.engine.service.shards import cluster
from nctr.engine.storage.atomic import whole_file
from nctr.engine.tracks.sharding import Share

PARTS = 8  # of a simulation: a fixed number, so that a seed gives the same data on any cluster
ROUND = 8  # tracks. Some simulators take their classes in turn, so a part has whole rounds of them.
_UNSENT = ("warn", "stop", "counts")  # of ReadOptions


def replay(
    address: str, inputs: list[Path], out: Path, read: ReadOptions, config: Config | None, overrides: dict[str, Any]
) -> Summary:
    """Each worker reads all the input and replays its shard's tracks. The output has one shard after another."""
    suffix = require_suffix(out, ".jsonl", ".csv")
    given = {one.name: getattr(read, one.name) for one in dataclasses.fields(read) if one.name not in _UNSENT}
    inputs, config = [path.absolute() for path in inputs], config and config.located(Path.cwd())
    if "models" in overrides:
        overrides = overrides | {"models": [str(Path(one).absolute()) for one in overrides["models"]]}
    with (
        _connect(address, config) as client,
        _beside(out) as folder,
    ):
        count = cluster.workers(client)
        paths = [Path(folder, f"{number}{suffix}") for number in range(count)]
        jobs = [(inputs, path, given, config, overrides, Share(number, count)) for number, path in enumerate(paths)]
        summaries, warnings, unreadable = zip(*_gathered(client, _replay_part, jobs))
        with whole_file(out) as file:
            for path in paths:
                with path.open("rb") as part:
                    if suffix == ".csv" and file.tell():
                        part.readline()
                    shutil.copyfileobj(part, file)
    for warning in dict.fromkeys(one for some in warnings for one in some):
        read.warn(warning)
    read.counts["unreadable"] += unreadable[0]
    outcomes, causes, tracks = zip(*summaries)
    return Summary(sum(outcomes, Counter()), sum(causes, Counter()), sum(tracks))


def _replay_part(
    inputs: list[Path], out: Path, given: dict, config: Config | None, overrides: dict, share: Share
) -> tuple[Summary, list[str], int]:
    warnings: list[str] = []
    read = ReadOptions(warn=warnings.append, stop=threading.Event(), **given)
    replayed = Replay(inputs, read, config, share, **overrides)
    write_results(out, (warnings.extend(results.notices) or results for _, results in replayed))  # type: ignore[func-returns-value]
    return replayed.summary(), warnings, read.counts["unreadable"]


def simulate(
    address: str,
    config: Config | None,
    command: Callable[..., None],
    /,
    out: Path,
    seed: int,
    tracks: int,
    **others: Any,
) -> int:
    """Run a simulator's command in parts, each with a seed of its own. Returns the number of rows."""
    require_suffix(out, ".npz")
    seeds = np.random.SeedSequence(seed).generate_state(PARTS).tolist()
    shares = np.bincount(np.arange(tracks) // ROUND % PARTS).tolist()
    with _connect(address, config) as client, _beside(out) as folder:
        parts = {Path(folder, f"{n}.npz"): (seeds[n], share) for n, share in enumerate(shares)}
        jobs = [(command, others | {"out": path, "seed": one, "tracks": n}) for path, (one, n) in parts.items()]
        _gathered(client, _call, jobs)
        data = DataSet.concatenate(_renamed(read_data_set(path, ReadOptions()), path.stem) for path in parts)
    write_data_set(out, data)
    return len(data.block)


def _connect(address: str, config: Config | None) -> Any:
    return cluster.connect(address, bool(config and config.security.network_is_trusted))


def _call(command: Callable[..., None], arguments: dict[str, Any]) -> None:
    command(**arguments)


def _renamed(data: DataSet, part: str) -> DataSet:
    data.block.track, data.block.source = [f"{part}-{track}" for track in data.block.track], "simulator"
    return data


def _beside(out: Path) -> tempfile.TemporaryDirectory:
    out.parent.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent.absolute())


def _gathered(client: Any, function: Callable[..., Any], jobs: list[tuple]) -> list[Any]:
    from distributed import KilledWorker

    try:
        return client.gather([client.submit(function, *job, pure=False) for job in jobs])
    except KilledWorker:
        raise NctrError("the cluster's workers died again and again on this work; see their logs") from None
