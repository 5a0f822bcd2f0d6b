"""The names of a recording's files: NAME.mcap, NAME.part000002.mcap and so on. A shard's have `.shardN` after NAME."""

import re
from collections import defaultdict
from pathlib import Path

_SHARD = r"(\.shard\d+)?"


def part_path(first: Path, number: int) -> Path:
    return first.with_suffix(f".part{number:06}.mcap") if number > 1 else first


def numbered(path: Path) -> tuple[Path, int]:
    """What `part_path` made it from."""
    named = re.fullmatch(r"(.+)\.part(\d{6,})", path.stem)
    return (path.with_stem(named[1]), int(named[2])) if named else (path, 1)


def recording_name(path: Path) -> str:
    """The NAME of any part."""
    return re.sub(rf"(?<=.){_SHARD}$", "", numbered(path)[0].stem)


def existing_parts(folder: Path, name: str) -> dict[str, list[tuple[int, Path]]]:
    """The numbers and paths of a recording's parts, from the lowest, for the stem of each engine's first part."""
    found = defaultdict(list)
    for path in folder.iterdir():
        first, number = numbered(path)
        if path.suffix.lower() == ".mcap" and re.fullmatch(re.escape(name) + _SHARD, first.stem):
            found[first.stem].append((number, path))
    return {stem: sorted(parts) for stem, parts in found.items()}
