"""The commands that belong to no one recognizer."""

import subprocess
import sys

import numpy as np

from nctr import Sensor
from nctr.adapters.files.outputs import write_data_set
from support import HRRP, as_drawn, by_track, json_rows, report, toml

HOSTILE = ["<script>document.title='run'</script>", "[bold]x", "\x1b[2J", "</script><img src=x>"]


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from nctr.tools.cli import nctr; nctr.main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True).stdout
    assert "keygen" in printed
    assert not {"numpy", "numba", "onnxruntime", "zmq"} & set(printed.split())


def test_mistakes_end_with_one_line(refused, tmp_path):
    (tmp_path / "a.xlsx").touch()
    np.save(tmp_path / "a.npy", np.ones((2, 5)))
    assert "did you mean 'replay'" in refused("repaly", status=2)
    assert "does not exist" in refused("replay", tmp_path / "b.npz", status=2)
    assert "nctr reads .npz" in refused("replay", tmp_path / "a.xlsx")
    assert "--kind" in refused("replay", tmp_path / "a.npy")
    assert "accepts 256 cells" in refused("replay", tmp_path / "a.npy", "--model", HRRP, "--out", tmp_path / "b.csv")
    assert "LAT,LON" in refused("replay", tmp_path / "a.npy", "--site", "north", status=2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "a.xlsx"]


def test_watch_shows_tracks_that_were_there_before_it_and_their_ids_stay_text(serve, monkeypatch):
    service = serve("--model", HRRP)
    with Sensor("iff", service.input) as sensor:
        for track in HOSTILE[1:3]:
            sensor.send_block(report(track, 0, airliner=0.8))
    for name, value in (("FORCE_COLOR", "1"), ("TERM", "xterm"), ("COLUMNS", "150")):
        monkeypatch.setenv(name, value)
    command = [sys.executable, "-P", "-m", "nctr", "watch", "--from", service.output]
    with subprocess.Popen(["timeout", "60", *command], stdout=subprocess.PIPE, text=True) as watch:
        shown = next(line for line in watch.stdout if "[bold]x" in line)
        shown += "".join(next(watch.stdout) for _ in range(8))
        watch.terminate()
    assert all(text in shown for text in ("airliner", "\\x1b[2J"))


def test_a_report_draws_in_a_browser_and_ids_stay_text(cli, simulated, tmp_path):
    block = simulated.block.take(slice(80))
    block.track = [HOSTILE[int(track)] for track in block.track]
    write_data_set(tmp_path / "radar.npz", simulated.take(slice(80))._replace(block=block))
    cli("replay", tmp_path / "radar.npz", "--report", tmp_path / "replay.html")
    cli("eval", HRRP, "--data", tmp_path / "radar.npz", "--report", tmp_path / "eval.html")
    for name, drawn in (("replay.html", "Range profiles"), ("eval.html", "Reliability")):
        page = (tmp_path / name).read_text()
        assert ("<img" in page, "default-src 'none'" in page) == (False, True)
        shown = as_drawn(tmp_path / name)
        assert all(text in shown for text in (drawn, "&lt;script&gt;document.title", "<canvas"))


def test_replay_and_simulate_spread_over_a_cluster(cluster, cli, refused, tmp_path):
    data, spread = tmp_path / "radar.npz", ("--cluster", cluster.address)
    cli("simulate", "hrrp", "--tracks", 17, "--frames", 2, "--out", data, *spread)
    saved = np.load(data)
    assert (len(set(saved["track"])), len(np.unique(saved["x"], axis=0))) == (102, 204)
    said = cli("replay", data, "--model", HRRP, "--out", tmp_path / "spread.jsonl", *spread).err
    here = cli("replay", data, "--model", HRRP)
    assert (by_track(json_rows((tmp_path / "spread.jsonl").read_text())), said) == (
        by_track(json_rows(here.out)),
        here.err,
    )
    cli("replay", data, "--model", HRRP, "--out", tmp_path / "spread.csv", *spread)
    assert len((tmp_path / "spread.csv").read_text().splitlines()) == 1 + 204 + 102
    cli("simulate", "isar", "--tracks", 4, "--out", tmp_path / "pulses.npz", *spread)
    assert len(set(np.load(tmp_path / "pulses.npz")["label"])) == 4
    assert "is not a bundle" in refused("replay", data, "--model", tmp_path, "--out", tmp_path / "b.csv", *spread)


def test_simulate_takes_a_configuration_for_its_cluster(cli, refused, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("nctr.engine.service.shards.cluster.is_loopback", lambda address: False)
    command = "simulate", "hrrp", "--tracks", 1, "--out", tmp_path / "radar.npz", "--cluster", cluster.address
    assert "network_is_trusted" in refused(*command)
    assert "wrote 120 rows" in cli(*command, "--config", toml(tmp_path, "security.network_is_trusted = true")).err
