"""The service over its socket, beside its peers, a bare ZeroMQ loop and bare ONNX Runtime on the same model."""

import importlib.util
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from nctr.engine.block import Block
from nctr.engine.bundle import Bundle
from nctr.engine.core import Engine
from nctr.engine.errors import NctrError
from nctr.engine.model import Model, agree
from nctr.engine.recognizers.hrrp.profiles import prepare
from nctr.engine.transport import wire
from nctr.models_onnx import FOLDER
from nctr.tools.bench.load import Load, some_profiles
from nctr.tools.bench.report import Figures, cpu_seconds
from nctr.tools.local import LocalService
from nctr.tools.recognizers.isar.simulate.pulses import DWELL_BURSTS, paper_radar_tracks
from nctr.tools.terminal import note

BUNDLE = FOLDER / "hrrp"
BARE, OURS, ONNX = "bare loop", "nctr", "ONNX Runtime alone"
PEERS = ("bytewax", "csp", "mosec")
REPEATS = 9
IDLE_RATE_HZ = 500
IMAGES_A_SECOND = 30  # as from 100 tracks with dwells of 3.3 s


def run(folder: Path, scale: float) -> Iterator[Figures]:
    profiles = some_profiles()
    peers = [name for name in PEERS if importlib.util.find_spec(name)]
    if len(peers) < len(PEERS):
        note("socket: peers that are not installed are left out; they are in the `bench` extra")
    with ExitStack() as stack:
        loads = {name: _load(stack, name, BUNDLE, profiles) for name in (BARE, OURS, *peers)}
        for name, load in loads.items():
            _check(name, load, profiles[:64])
        turns = {size: _turns(loads, profiles, size, scale) for size in (1, 64)}
        yield from (_throughput(size, found) for size, found in turns.items())
        capacities = {name: float(np.median(turns[1][name][:, 1])) for name in loads}
        yield _latency(loads, capacities, max(peers, key=capacities.__getitem__, default=BARE), scale)
        if peers and importlib.util.find_spec("torch"):
            yield _with_the_papers_network(loads[OURS], peers, profiles, scale)
    yield _while_imaging(profiles, scale)


def _load(stack: ExitStack, name: str, bundle: Path, profiles: np.ndarray) -> Load:
    module = f"nctr.tools.bench.peers.{'bare_loop' if name == BARE else f'on_{name}'}"
    service = LocalService("--model", bundle) if name == OURS else LocalService(bundle, module=module)
    return stack.enter_context(Load(stack.enter_context(service), profiles))


def _check(name: str, load: Load, x: np.ndarray) -> None:
    """Each contender must give new tracks what the same steps give in this process."""
    block, model = (
        Block("hrrp", "check", [f"new-{row}" for row in range(len(x))], 0, {"x": x}),
        Model.checked(Bundle.read(BUNDLE)),
    )
    if name == OURS:
        column, expected = "probability", Engine(BUNDLE).process(block).probability
    else:
        column, expected = "scores", model({"x": x if name == BARE else prepare(x, x.shape[1]).x})
    replies = load.answer(block)
    tracks = [track for reply in replies for track in reply["track"]]
    found = np.concatenate([wire.Array(**reply["columns"][column]).numpy() for reply in replies])
    found = found[[tracks.index(one) for one in block.track]]
    if not agree(found, expected):
        raise NctrError(f"{name} gave wrong answers")


def _turns(loads: dict[str, Load], profiles: np.ndarray, size: int, scale: float) -> dict[str, np.ndarray]:
    """For each contender, its rates (REPEATS, 2) by CPU time and by the clock."""
    model, x, turns = Model.checked(Bundle.read(BUNDLE)), {"x": profiles[:512]}, dict[str, list]()
    for _ in range(REPEATS):
        rate = 512 / cpu_seconds([lambda: model(x)], repeats=max(3, round(100 * scale)))[0]
        turns.setdefault(ONNX, []).append((rate, rate))
        for name, load in loads.items():
            rows = 30_000 if name == "mosec" and size == 1 else 120_000
            turns.setdefault(name, []).append(load.saturate(round(rows * scale), size))
    return {name: np.array(rates) for name, rates in turns.items()}


def _throughput(size: int, turns: dict[str, np.ndarray]) -> Figures:
    rows = []
    for name, rates in turns.items():
        share, above_us = rates[:, 0] / turns[BARE][:, 0], 1e6 / rates[:, 0] - 1e6 / turns[ONNX][:, 0]
        cpu, wall = np.median(rates, axis=0).round(-2).astype(int).tolist()
        spread = f"{share.min():.0%} to {share.max():.0%}"
        rows.append([name, cpu, f"{np.median(share):.0%}", spread, round(np.median(above_us), 1), wall])
    headings = ["server", "frames/CPU s", "of the loop", "range", "us above ONNX Runtime", "frames/s, none lost"]
    return Figures(f"{size} row(s) a message, 1,000 tracks, medians of {REPEATS} turns", headings, rows)


def _quantiles_ms(turns: list[np.ndarray]) -> list[float]:
    return np.median([np.quantile(1000 * one, [0.5, 0.99]) for one in turns], axis=0).round(2).tolist()


def _latency(loads: dict[str, Load], capacities: dict[str, float], best: str, scale: float) -> Figures:
    rows, rate_hz = {name: [name] for name in loads}, capacities[best] / 2
    for rate in (IDLE_RATE_HZ, rate_hz):
        # A server that cannot carry the load would only make the run long.
        able = {n: one for n, one in loads.items() if rate == IDLE_RATE_HZ or capacities[n] > rate}
        turns = [{name: load.latencies_s(scale, rate) for name, load in able.items()} for _ in range(REPEATS)]
        for name, row in rows.items():
            row += _quantiles_ms([turn[name] for turn in turns]) if name in able else ["-", "-"]  # type: ignore[arg-type]
    headings = ["server", *(f"{q} at {rate:,.0f}/s" for rate in (IDLE_RATE_HZ, rate_hz) for q in ("p50", "p99"))]
    return Figures(
        f"Latency of one-row messages in ms, idle and at half of {best}'s capacity", headings, [*rows.values()]
    )


def _with_the_papers_network(ours: Load, peers: list[str], profiles: np.ndarray, scale: float) -> Figures:
    """Its speed does not depend on its weights, so it is trained for one step."""
    from nctr.tools.recognizers.hrrp.examples import Simulated
    from nctr.tools.recognizers.hrrp.train import train
    from nctr.tools.simulators.midcourse import CLASSES

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        train(Simulated.of(CLASSES, 4, seed=0), bundle := Path(folder, "af-bitcn"), "af-bitcn", frames=64)
        loads = {f"AF-BiTCN on {name}": _load(stack, name, bundle, profiles) for name in peers}
        rates = {name: load.saturate(round(5000 * scale), 1).cpu for name, load in loads.items()}
        rates["the shipped model on nctr"] = fastest = ours.saturate(round(120_000 * scale), 1).cpu
    rows = [[name, round(rate), round(fastest / rate, 1)] for name, rate in rates.items()]
    return Figures("One row a message", ["model and server", "frames/CPU s", "nctr is this many times as fast"], rows)


def _while_imaging(profiles: np.ndarray, scale: float) -> Figures:
    dwells = paper_radar_tracks(4, seed=0).block
    images, turns = max(1, round(2 * scale * IMAGES_A_SECOND)), dict[str, list]()
    with LocalService() as service, Load(service, profiles) as load:
        for turn in range(REPEATS):
            pulses = []
            for image, start in np.ndindex(images, DWELL_BURSTS // 64):
                part = dwells.take(slice(first := image % 4 * DWELL_BURSTS + 64 * start, first + 64))
                part.track, part.t = [f"imaged-{turn}-{image}"] * 64, part.t - 10
                pulses.append((wire.topic("pulses"), wire.encode({"v": wire.VERSION, **wire.block_fields(part)})))
            for name, others in (("none", []), (str(IMAGES_A_SECOND), pulses)):
                turns.setdefault(name, []).append(load.latencies_s(2 * scale, 4 * IDLE_RATE_HZ, others))
        if not service.metric("nctr_lane_jobs_total", outcome="done"):
            raise NctrError("no image was formed")
    rows = [[name, *_quantiles_ms(found)] for name, found in turns.items()]
    return Figures(f"HRRP latency in ms at {4 * IDLE_RATE_HZ:,}/s", ["ISAR images a second", "p50", "p99"], rows)
