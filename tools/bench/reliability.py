"""The service under overload, floods, malformed input, kill -9 and a long soak; and shards against one process."""

import importlib.util
import json
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from nctr.adapters.files.options import ReadOptions
from nctr.adapters.replay import Replay
from nctr.adapters.sending import send
from nctr.adapters.sensor import Sensor
from nctr.adapters.subscriber import Subscriber
from nctr.engine.block import END, Batch, Block
from nctr.engine.core import Engine
from nctr.engine.errors import NctrError
from nctr.engine.transport import wire
from nctr.models_onnx import FOLDER, shipped_bundles
from nctr.tools.bench import floods
from nctr.tools.bench.links import ZmqLink
from nctr.tools.bench.load import TOPIC, Load, some_profiles
from nctr.tools.bench.memory import memory
from nctr.tools.bench.report import Figures
from nctr.tools.local import PATIENCE_S, LocalCluster, LocalService, saved_tracks, wait_for
from nctr.tools.simulators.scene import SITE
from nctr.tools.simulators.stamps import linked_scene

MODEL = ("--model", FOLDER / "hrrp")
ROWS = "nctr_observations_total"


def run(folder: Path, scale: float) -> Iterator[Figures]:
    x = some_profiles()
    yield overload(x, 60 * scale)
    yield floods.cost(x, max(0.05, scale))
    yield floods.overloads(x, max(0.2, 20 * scale))
    yield memory(max(0.5, 60 * scale), scale)
    yield malformed(x, round(100_000 * scale))
    yield placements(x)
    yield agreement()
    yield soak(x, scale)


def _are_saved(tracks: list[str], folder: Path) -> bool:
    return saved_tracks(folder) >= set(tracks)


def _is_dead(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _named(title: str, figures: dict[str, Any]) -> Figures:
    return Figures(title, ["what", "figure"], list(figures.items()))


def overload(x: np.ndarray, seconds: float) -> Figures:
    """Each row's time is when it was due to be sent, so a result's age includes every queue on its way."""
    size, ages, sizes_mb, sending = 256, list[np.ndarray](), list[float](), threading.Event()
    with LocalService(*MODEL) as service:
        with Load(service, x) as load:
            capacity = load.saturate(round(5000 * seconds), size).wall
        before, tracks = service.metric(ROWS), [f"o{number}" for number in range(size)]
        with Subscriber(service.output) as subscriber, Sensor("radar", service.input) as sensor:

            def listen() -> None:
                while (results := subscriber.receive(1)) or sending.is_set():
                    ages.extend([time.monotonic() - results.t[~results.final]] if results else [])

            sending.set()
            (listener := threading.Thread(target=listen)).start()
            start = time.monotonic()
            for due in start + np.arange(0, seconds, size / capacity / 3):
                if (early_s := due - time.monotonic()) > 0.001:
                    time.sleep(early_s)
                sensor.send("hrrp", tracks, due, x=x[:size])
                if due - start > len(sizes_mb) * seconds / 6:
                    sizes_mb.append(service.memory_mb())
            took_s = time.monotonic() - start
            sending.clear()
            listener.join()
        with suppress(NctrError):  # then the table shows what is missing
            wait_for(lambda: service.metric(ROWS) + service.metric("nctr_rows_lost_total") >= before + sensor.rows_sent)
        counts = {outcome: service.metric(ROWS, outcome=outcome) for outcome in ("processed", "shed")}
        counts["processed"] -= before
        counts["lost on the way"] = service.metric("nctr_rows_lost_total")
    figures = {"capacity, rows/s": round(capacity), "offered, rows/s": round(sensor.rows_sent / took_s)}
    figures |= {"rows offered": sensor.rows_sent, **{name: round(count) for name, count in counts.items()}}
    figures["not accounted for"] = sensor.rows_sent - round(sum(counts.values()))
    p50, p99 = np.quantile(1000 * np.concatenate(ages), [0.5, 0.99]).round()
    shown = {"age of results, p50 and p99, ms": f"{p50:g}, {p99:g}"}
    shown["memory at each sixth, MB"] = ", ".join(f"{one:.0f}" for one in sizes_mb[1:])
    return _named(f"Three times its capacity for {seconds:g} s", figures | shown)


def _stream(x: np.ndarray, messages: int) -> list[Block]:
    tracks = [str(number) for number in range(16)]
    blocks = [Block("hrrp", "radar", tracks, n / 10, {"x": np.roll(x, -n, axis=0)[:16]}) for n in range(messages)]
    return [*blocks, Block(END, "radar", tracks)]


def _received(subscriber: Subscriber, rows: int) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    while len(found) < rows and (results := subscriber.receive(PATIENCE_S)):
        found += results
    return found


def _differing(found: list[dict[str, Any]], expected: list[dict[str, Any]]) -> int:
    """The number of tracks whose rows are not the same."""

    def of(track: str, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [row | {"channels": None} for row in rows if row["track"] == track]

    return sum(of(track, found) != of(track, expected) for track in {row["track"] for row in expected + found})


def _tracks_that_differ(subscriber: Subscriber, blocks: list[Block]) -> int:
    expected = list(Engine(MODEL[1]).process(Batch(blocks)))
    return _differing(_received(subscriber, len(expected)), expected)


def malformed(x: np.ndarray, count: int) -> Figures:
    """Cut, random and misshapen messages, some in the good source's name and about its tracks."""
    rng, blocks = np.random.default_rng(0), _stream(x, max(1, count // 100))
    fields = {"v": wire.VERSION, **wire.block_fields(blocks[0].take(slice(1)))}
    good, short = wire.encode(fields), wire.Array("<f4", (1, 256), b"1234")
    changes: list[dict[str, Any]] = [{"v": 9}, {"t": []}, {"columns": {"x": short}}, {"meta": 1}]
    fixed = [wire.encode(fields | change) for change in changes]
    with LocalService(*MODEL) as service, Subscriber(service.output) as subscriber:
        link = ZmqLink(service)
        for number, block in enumerate(blocks):
            link.send(wire.topic(block.kind), wire.encode({"v": wire.VERSION, **wire.block_fields(block)}))
            for _ in range(min(100, count - 100 * number)):
                choices = [*fixed, good[: rng.integers(len(good))], rng.bytes(40), b"\x91" * 2000]
                link.send(TOPIC, choices[rng.integers(len(choices))])
        differ = _tracks_that_differ(subscriber, blocks)
        rejected = round(service.metric("nctr_messages_rejected_total"))
        link.close()
    figures = {"malformed": count, "rejected": rejected, "good rows": len(Batch(blocks)), "tracks that differ": differ}
    return _named("Malformed messages in a good stream", figures | {"log lines": len(service.log)})


def placements(x: np.ndarray) -> Figures:
    rows, blocks = [], _stream(x, 200)
    names = ["one process", "two shards", *(["a cluster of two"] if importlib.util.find_spec("distributed") else [])]
    for name in names:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            arguments: list[object] = [*MODEL, "--state", folder, *(["--shards", 2] if name != names[0] else [])]
            if cluster := name not in names[:2] and stack.enter_context(LocalCluster(folder)):
                arguments += ["--cluster", cluster.address]
            service = stack.enter_context(LocalService(*arguments))
            subscriber = stack.enter_context(Subscriber(service.output))
            sensor = stack.enter_context(Sensor("iff", service.input, wait=True))
            for block in blocks:
                sensor.send_block(block)
            differ = _tracks_that_differ(subscriber, blocks)

            kept = [f"kept-{number}" for number in range(16)]
            sensor.send("evidence", kept, 0, {"classes": ["airliner"]}, mass=[0.8] * len(kept))
            wait_for(partial(_are_saved, kept, folder))
            while subscriber.receive(0):
                pass
            process = psutil.Process((cluster.workers[0] if cluster else service.process).pid)
            engine = process if name == names[0] else process.children()[0]
            killed = time.monotonic()
            (process if cluster else engine).kill()
            wait_for(partial(_is_dead, engine))
            if name == names[0]:  # as systemd would
                service.stop()
                stack.enter_context(LocalService(*arguments, *service.endpoints))
            beliefs: dict[str, float] = {}
            while len(beliefs) < len(kept) and time.monotonic() - killed < PATIENCE_S:
                sensor.source = "silent"
                sensor.send("evidence", kept, sensor.rows_sent / 1e9, {"classes": ["bus"]}, mass=[0] * len(kept))
                while results := subscriber.receive(0.05):
                    beliefs |= zip(results.track, results.belief.round(3).tolist())
            same = sum(belief == 0.8 for belief in beliefs.values())
            rows.append([name, differ, round(time.monotonic() - killed, 1), f"{same} of {len(kept)}"])
    headings = ["placement", "tracks that differ", "s to resume after kill -9", "beliefs as before"]
    return Figures("Against an engine in this process", headings, rows)


def agreement() -> Figures:
    """Each way of running a scene with links, skewed clocks and jitter, against `Engine.process`."""
    batch, engine, rows = linked_scene(0), Engine(config={"site": SITE}), []
    expected = list(engine.process(batch))
    for shards in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            with (
                LocalService(
                    "--site", "{},{}".format(*SITE), "--shards", shards, "--record", f"{folder}/live.mcap"
                ) as service,
                Subscriber(service.output) as subscriber,
                Sensor("", service.input, wait=True) as sensor,
            ):
                send([batch], sensor, speed=0, end=False)
                found = {"live": _received(subscriber, len(expected))}
            files, models = sorted(Path(folder).glob("*.mcap")), list(map(str, shipped_bundles()))
            for name, given in (("replay", None), ("replay with --model", models)):
                found[name] = [row for _, results in Replay(files, ReadOptions(), models=given) for row in results]
        rows += [
            [f"{name}, {shards} shard{'s' * (shards > 1)}", len(one), _differing(one, expected)]
            for name, one in found.items()
        ]
    return Figures("A scene with links, skew and jitter", ["way", "results", "tracks that differ"], rows)


def soak(x: np.ndarray, scale: float) -> Figures:
    """Tracks of five profiles each. Half are ended and half expire. Every reload brings changed bundles."""
    steps, step_s, reloads, size = max(10, round(12_000 * scale)), 0.1, max(1, round(50 * scale)), 84
    sizes_mb = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bundles = [Path(shutil.copytree(one, folder / one.name)) for one in shipped_bundles()]
        models = [word for bundle in bundles for word in ("--model", bundle)]
        service = stack.enter_context(LocalService(*models, "--site", "0,0", "--state", folder / "state"))
        sensor = stack.enter_context(Sensor("radar", service.input))
        start = time.monotonic()
        for step in range(steps):
            time.sleep(max(0, start + step * step_s - time.monotonic()))
            tracks = (step * size + np.arange(size)).tolist()
            sensor.send("hrrp", tracks * 5, step * step_s + np.arange(5).repeat(size) / 100, x=x[: 5 * size])
            sensor.end(tracks[::2])
            resident = psutil.Process(service.process.pid).memory_info()
            sizes_mb.append((resident.rss - getattr(resident, "shared", 0)) / 2**20)  # libraries' pages come and go
            if step % (steps // reloads) == 0:
                for manifest in (bundle / "model.json" for bundle in bundles):
                    fields = json.loads(manifest.read_text())
                    manifest.write_text(json.dumps(fields | {"training": fields["training"] | {"step": step}}))
                service.process.send_signal(signal.SIGHUP)
        wait_for(lambda: service.metric(ROWS) >= sensor.rows_sent and service.metric("nctr_reloads_total"))
        done, shed = service.metric("nctr_reloads_total", outcome="done"), service.metric(ROWS, outcome="shed")
    warm, last = (float(np.median(part)) for part in np.array_split(sizes_mb, 10)[1::8])
    figures = {"tracks": steps * size, "reloads": round(done), "rows shed": round(shed)}
    shown = {"own memory, second and last tenth, MB": f"{warm:.0f}, {last:.0f}", "growth": f"{last / warm - 1:+.1%}"}
    return _named(f"A soak of {steps * step_s / 60:.3g} minutes", figures | shown)
