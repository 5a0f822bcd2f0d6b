"""How the files in this folder were made, with nctr at commit 7f281b5. They are never made anew.

The models are tiny, so that the files are small, and their answers mean nothing.
"""

import gzip
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

from nctr import Block, Sensor
from nctr.engine.bundle import Calibration
from nctr.engine.tree import ClassTree
from nctr.models_onnx import FOLDER
from nctr.tools.local import LocalService
from nctr.tools.simulators import chaff_tracks, flights, infrared, isar_pulses
from nctr.tools.training.bundling import make_bundle, write_bundle
from nctr.tools.training.export import export

WORK, HERE = Path(sys.argv[1]), Path(__file__).parent
RNG = np.random.default_rng(0)


def nctr(*arguments):
    return subprocess.run([sys.executable, "-P", "-m", "nctr", *map(str, arguments)], check=True, stdout=-1).stdout


class Profiles(torch.nn.Module):
    def forward(self, x):
        return 4 * x[:, [12, 16, 20]]


class Images(torch.nn.Module):
    def forward(self, x, size):
        return x.float().mean((1, 2))[:, None] / 20 * torch.tensor([1.0, -1.0]) + size


def tiny(name, network, checks, classes, tree, accepts):
    bundle = make_bundle(
        name, export(network, checks), checks, recognizer=name, classes=classes, tree=ClassTree(tree),
        accepts=accepts, preprocessing={}, calibration=Calibration(), training={},
    )  # fmt: skip
    write_bundle(WORK / name, bundle)
    return WORK / name


def rows(start_s):
    """All five kinds, with a rejected row, a duplicate and an end."""
    x = RNG.rayleigh(0.1, (12, 32)) + np.eye(32)[16]
    x[5, 3] = np.nan
    t = start_s + np.arange(12) // 2 / 10
    pulses = isar_pulses.paper_radar_tracks(1, 1).block.take(slice(0, 256, 2))
    pulses.columns["x"] = pulses.columns["x"][:, ::2]
    blocks = [
        Block("hrrp", "radar", ["1", "4"] * 6, t, {"x": x.astype("f4")}),
        Block("evidence", "iff", ["1", "1", "é"], start_s, {"mass": [0.8, 0.8, 0.9]}, {"classes": ["airliner"]}),
        Block("pulses", "radar", "2", pulses.t - pulses.t[0] + start_s, pulses.columns, pulses.meta),
        Block("end", "tracker", ["4"]),
    ]
    others = infrared.track_blocks("warhead", "3", 4, 25, np.random.default_rng(1), RNG)
    others += [flights.flight_block("attack", "1", "tracker", 25, 1), chaff_tracks.cloud_block("5", "tracker", 3, 1)]
    return blocks + [Block(one.kind, one.source, one.track, one.t + start_s, one.columns, one.meta) for one in others]


def serve(arguments, *parts):
    """Each part is sent and applied, and then the models are read again."""
    with LocalService("--site", "47,8", *arguments) as service, Sensor("", service.input, wait=True) as sensor:
        for number, blocks in enumerate(parts, 1):
            for block in blocks:
                sensor.send_block(block)
            service.process.send_signal(signal.SIGHUP)
            while service.metric("nctr_observations_total") < sensor.rows_sent or (
                service.metric("nctr_reloads_total") < number
            ):
                time.sleep(0.1)
        return service.get("/tracks")[1]


def keep(name, text):
    (HERE / name).write_bytes(gzip.compress(text if isinstance(text, bytes) else text.encode(), mtime=0))


objects = "--class", "warhead", "--class", "bus", "--tracks", 8, "--duration-s", 4, "--snr-db", 30
nctr("simulate", "ir", *objects, "--out", HERE / "bundle-data.npz")
nctr("train", "ir", "--data", HERE / "bundle-data.npz", "--out", HERE / "bundle")
keep("bundle.jsonl.gz", nctr("replay", HERE / "bundle-data.npz", "--model", HERE / "bundle"))

classes, aircraft = ["warhead", "bus", "airliner"], {"aircraft": ["fighter", "airliner"]}
chips = {"x": RNG.integers(256, size=(1, 64, 64), dtype="u1"), "size": np.ones((1, 2), "f4")}
tree = {"midcourse": classes[:2], **aircraft}
hrrp = tiny("hrrp", Profiles(), {"x": RNG.random((3, 32), "f4")}, classes, tree, {"cells": 32})
isar = tiny("isar", Images(), chips, aircraft["aircraft"], aircraft, {"bursts": 128})
models = [f"--model={one}" for one in (hrrp, isar, HERE / "bundle", FOLDER / "intent", FOLDER / "chaff")]

keep("snapshot.json.gz", serve([*models, "--state", HERE / "snapshot"], rows(0)))
shutil.copytree(HERE / "snapshot", WORK / "state")
serve([*models, "--state", WORK / "state", "--record", HERE / "live.mcap"], rows(30))
keep("live.jsonl.gz", nctr("replay", HERE / "live.mcap"))

sharded = ["--model", hrrp, "--shards", 2, "--state", HERE / "two-shards", "--record", HERE / "sharded.mcap"]
many = Block("evidence", "esm", range(8), 1, {"mass": np.linspace(0.6, 0.95, 8)}, {"classes": ["fighter"]})
keep("two-shards.json.gz", serve(sharded, [*rows(0)[:2], many]))
keep("sharded.jsonl.gz", nctr("replay", *sorted(HERE.glob("sharded.*.mcap"))))
