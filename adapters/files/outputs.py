"""Files that nctr writes. Each appears whole or not at all."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import starmap
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.errors import NctrError
from nctr.engine.results import Results
from nctr.engine.storage.atomic import whole_file

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+")
_Row = msgspec.defstruct("_Row", [*Results.FIELDS, ("channels", Any, None)], omit_defaults=True, gc=False)
_encode_lines = msgspec.json.Encoder().encode_lines


def require_suffix(path: Path, *suffixes: str) -> str:
    if path.suffix.lower() not in suffixes:
        raise NctrError(f"{path}: the output must be a {' or '.join(suffixes)} file")
    return path.suffix.lower()


def require_other_file(path: Path, inputs: Iterable[Path | str]) -> None:
    if path.exists() and any(path.samefile(one) for one in inputs if isinstance(one, Path)):
        raise NctrError(f"{path} is an input, and would be overwritten")


def write_data_set(path: Path, data: DataSet) -> None:
    require_suffix(path, ".npz")
    block = data.block
    arrays = {
        "kind": block.kind,
        "track": block.track,
        "t": block.t,
        "label": data.label,
        "source": data.sources,
    }
    merged = {name: np.asarray(one) for name, one in (block.meta | block.columns | arrays).items() if one is not None}
    # NumPy would pickle objects, and take two of the names for its own arguments.
    given: dict[str, Any] = {k: v for k, v in merged.items() if v.dtype != object and k not in ("file", "allow_pickle")}
    with whole_file(path) as file:
        np.savez(file, **given)


def write_results(path: Path, stream: Iterable[Results]) -> None:
    as_csv = require_suffix(path, ".jsonl", ".csv") == ".csv"
    with whole_file(path) as file:
        file.writelines(_csv_chunks(stream) if as_csv else map(json_lines, stream))


def json_lines(results: Results) -> bytes:
    lists = results.lists()
    lists["probability"] = list(starmap(_probability_map(tuple(results.classes)), lists["probability"]))
    return _encode_lines(list(map(_Row, *lists.values(), map(results.channels.get, range(len(results))))))


@lru_cache(maxsize=4)
def _probability_map(classes: tuple[str, ...]) -> Any:
    """Makes what encodes as a map from class to probability. A struct is three times quicker than a dict."""
    if any(re.search(r'["\\\x00-\x1f]', name) for name in classes):  # a struct's keys cannot hold these
        return lambda *values: dict(zip(classes, values))
    fields = {f"p{number}": name for number, name in enumerate(classes)}
    return msgspec.defstruct("_Probability", list(fields), rename=fields, gc=False)


def _csv_chunks(stream: Iterable[Results]) -> Iterator[bytes]:
    """The probabilities come last, in a column for each class."""
    classes = None
    for results in stream:
        text = io.StringIO()
        writer, lists = csv.writer(text), results.lists()
        probability = lists.pop("probability")
        if classes is None:
            classes = results.classes
            writer.writerow([*lists, *(f"probability.{name}" for name in classes)])
        if results.classes != classes:
            raise NctrError("the classes change part of the way through, so write .jsonl and not .csv")
        for name in ("track", "label", "intent"):
            lists[name] = list(map(_as_text, lists[name]))
        lists["final"] = ["true" if final else "false" for final in lists["final"]]
        writer.writerows(zip(*lists.values(), *zip(*probability)))
        yield text.getvalue().encode()


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
