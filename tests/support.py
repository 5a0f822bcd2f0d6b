"""What tests share: waiting, talking to a service and running commands."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nctr import Block
from nctr.engine.tracks.sharding import Share
from nctr.tools.local import PATIENCE_S

ROOT = Path(__file__).parents[1]
RELEASED = ROOT / "tests" / "released" / "7f281b5"
KINDS = "hrrp", "pulses", "ir", "kinematics", "evidence", "end", "link"
HRRP = ROOT / "models_onnx" / "hrrp"


def _has_ipv6():
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6):
            return True
    except OSError:
        return False


needs_ipv6 = pytest.mark.skipif(not _has_ipv6(), reason="this machine has no IPv6 loopback address, ::1")


def public_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the public data {name} is not beside the checkout")
    return path


def nctr(*arguments, status=0, **options):
    """Run the command in a process of its own."""
    command = [sys.executable, "-P", "-m", "nctr", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stderr
    return done


def install(folder, module, source, entry_points):
    """Lay out a package of one module in a folder, as pip would. `entry_points` is the text of that file."""
    (folder / f"{module}.py").write_text(source)
    (info := folder / f"{module}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {module}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(entry_points)


def bundle_for(recognizer, folder, like=HRRP):
    """A copy of a bundle that names another recognizer."""
    manifest = shutil.copytree(like, folder / recognizer) / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"recognizer": recognizer}))
    return manifest.parent


def json_rows(text):
    return [json.loads(line) for line in text.splitlines()]


def report(track, t, source="iff", **mass):
    """One `evidence/` row."""
    return Block("evidence", source, track, t, {"mass": [list(mass.values())]}, {"classes": list(mass)})


def link(track, to, how, source="tracker"):
    return Block("link", source, track, columns={"to": to}, meta={"how": how})


def linked_stream(rng, blocks=100):
    """Three sources with skewed clocks and jitter, whose tracks are merged, split, aliased and ended."""
    ids = [*"012345", "cam:0", "cam:1"]
    for t in np.cumsum(rng.choice([0.125, 0.5, 2, 40], blocks, p=[0.5, 0.3, 0.18, 0.02])):
        number, mass, choice = rng.integers(3), rng.random(2) / 2, rng.random()
        track, source = rng.choice(ids[:6]), f"s{number}"
        if choice < 0.2:
            pairs = rng.choice(ids, (2, rng.integers(1, 4))).tolist()
            yield link(*pairs, rng.choice(["merge", "split", "alias"]).item(), rng.choice(["tracker", source]).item())
        elif choice < 0.25:
            yield Block("end", source, track)
        else:
            yield report(track, t + 100 * number + rng.integers(-4, 5) / 8, source, bus=mass[0], b737=mass[1])


def profiles(x, track="1", t=None, source="radar", **meta):
    """`hrrp/` rows, by default of one track at 10 a second."""
    return Block("hrrp", source, track, np.arange(len(x)) / 10 if t is None else t, {"x": x}, meta)


def divided(batch, shards):
    """As each shard would get it, where there are no links."""
    return [Share(shard, shards).of(batch, {}) for shard in range(shards)]


def receive_until(subscriber, done):
    """Result rows, until `done(rows)`."""
    rows = []
    while not done(rows):
        results = subscriber.receive(PATIENCE_S)
        assert results is not None, f"no more results after {len(rows)}"
        rows += results
    return rows


def finals(count):
    return lambda rows: sum(row["final"] for row in rows) >= count


def without_channels(rows):
    return [{key: value for key, value in row.items() if key != "channels"} for row in rows]


def by_track(rows):
    tracks = {}
    for row in without_channels(rows):
        tracks.setdefault(row["track"], []).append(row)
    return tracks


def toml(folder, text):
    (folder / "nctr.toml").write_text(text)
    return folder / "nctr.toml"


def tracks_of(service):
    return sorted(json.loads(service.get("/tracks")[1]), key=lambda row: row["track"])


def as_drawn(page):
    """A report's elements, once its script has run in a browser."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    quiet = "--headless", "--no-sandbox", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    command = ["chromium", *quiet, f"--user-data-dir={page.parent}/browser", "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout.partition("<script")[0]
