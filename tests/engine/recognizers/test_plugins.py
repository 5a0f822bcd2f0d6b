"""Recognizers from other packages, which nctr knows only through their entry points."""

import json
from unittest.mock import Mock

import numpy as np
import pytest

from nctr import Block, Engine, Sensor, Subscriber
from nctr.adapters.files.inputs import read_data_set
from nctr.adapters.files.options import ReadOptions
from nctr.engine.recognizers.kinematics import fixes
from nctr.tools.local import wait_for
from nctr.tools.simulators.flights import flight_block
from support import HRRP, as_drawn, bundle_for, finals, json_rows, profiles, receive_until


@pytest.fixture
def slow(plug_in, tmp_path, monkeypatch):
    """A bundle for a recognizer that is installed through its entry point."""
    plug_in("slow", slow="Slow")
    monkeypatch.setenv("GO_AHEAD", str(tmp_path / "go"))
    return bundle_for("slow", tmp_path)


def test_evidence_from_the_same_echoes_is_not_combined_as_independent(slow, simulated):
    x = simulated.block.columns["x"][:1]

    def fused(source):
        engine = Engine([HRRP, slow])
        once = engine.process(profiles(x)).probability
        return once, engine.process(Block("slow", source, "1", 0, {"x": x})).probability

    once, same_radar = fused("radar")
    assert same_radar == pytest.approx(once)
    assert fused("another")[1].max() > once.max()


def test_slow_work_delays_nothing_else_lands_before_its_end_and_replays(slow, simulated, serve, cli, tmp_path):
    service, x = (
        serve("--model", HRRP, "--model", slow, "--record", tmp_path / "live.mcap"),
        simulated.block.columns["x"],
    )
    with Subscriber(service.output) as subscriber, Sensor("radar", service.input) as sensor:
        sensor.send("slow", "held", 0, x=x[:1])
        sensor.send("hrrp", "quick", 0, x=x[:1])
        live = receive_until(subscriber, len)
        assert [row["track"] for row in live] == ["quick"]
        (tmp_path / "go").touch()
        wait_for(lambda: service.metric("nctr_lane_jobs_total", outcome="done"))
        sensor.send("slow", "brief", np.arange(5), x=x[:5])
        sensor.end(["brief", "held", "quick"])
        live += receive_until(subscriber, finals(3))
    service.stop()
    assert [row["track"] for row in live if not row["final"]] == ["quick", "held", *["brief"] * 5]
    replayed = json_rows(cli("replay", tmp_path / "live.mcap").out)
    assert [{key: row[key] for key in live[0]} for row in replayed] == live


def test_a_plug_in_simulates_trains_runs_live_and_draws_its_picture(plug_in, cli, serve, tmp_path, monkeypatch):
    plug_in("rotor", rotor="DECLARATION")
    monkeypatch.chdir(tmp_path)
    assert ("rotor-rates" in cli("--help").out, "A linear classifier" in cli("train", "--help").out) == (True, True)
    assert "150.0" in cli("rotor-rates").out
    cli("simulate", "rotor", "--out", "monday.npz")
    cli("simulate", "rotor", "--out", "tuesday.npz", "--seed", 1, "--tracks", 6)
    cli("train", "rotor", "--data", "monday.npz", "--out", "rotors")
    assert json.loads(cli("eval", "rotors", "--data", "tuesday.npz", "--json").out)["declared_right"] == 1

    service = serve("--model", "rotors", "--record", "live.mcap")
    with Subscriber(service.output) as subscriber:
        cli("send", "tuesday.npz", "--to", service.input, "--speed", 0)
        labels = {row["track"]: row["label"] for row in receive_until(subscriber, finals(6))}
    assert labels == {str(track): "drone" if track % 2 else "helicopter" for track in range(6)}
    service.stop()

    # The readers know its rows by the names that it has declared, and take them as one track.
    np.savez("bare.npz", flash_hz=[80, 84, 76], rotors=4)
    (tmp_path / "bare.jsonl").write_text('{"flash_hz": 80, "rotors": 4}\n' * 3)
    for name in ("bare.npz", "bare.jsonl"):
        rows = json_rows(cli("replay", name, "--model", "rotors", "--model", HRRP).out)
        assert [(row["track"], row["label"]) for row in rows if row["final"]] == [("bare", "helicopter")]

    cli("replay", "live.mcap", "--report", "live.html")
    assert ">Blade flashes</figcaption><canvas" in as_drawn(tmp_path / "live.html")


def test_a_broken_plug_in_troubles_only_those_who_ask_for_it(plug_in, cli, refused, tmp_path):
    plug_in("faulty", faulty="BADLY_DECLARED", absent="NOT_THERE")
    assert ("faulty" in cli("train", "--help").out, "--shards" in cli("run", "--help").out) == (True, True)
    assert "No module named 'no_such_module'" in refused("train", "faulty", "--out", "mine")
    assert "has no attribute 'NOT_THERE'" in refused("train", "absent")
    np.savez(rows := tmp_path / "rows.npz", x=[0, 0])
    assert "has no attribute 'NOT_THERE'" in refused("replay", rows, "--model", bundle_for("absent", tmp_path))
    cli("replay", rows, "--model", bundle_for("faulty", tmp_path), "--report", tmp_path / "run.html")
    assert "The picture of rows · faulty failed: ValueError: cannot see" in as_drawn(tmp_path / "run.html")


def test_recognizers_that_name_one_stage_share_its_work(monkeypatch):
    engine = Engine([HRRP.with_name("intent"), HRRP.with_name("chaff")])
    monkeypatch.setattr(fixes, "accept", Mock(wraps=fixes.accept))
    assert engine.process(flight_block("attack", "1", "tracker", 60, 1)).intent[-1] == "attack"
    assert fixes.accept.call_count == 1


def test_a_plug_in_that_shares_names_with_other_topics_changes_nothing_for_their_files(plug_in, cli, refused, tmp_path):
    plug_in("faulty", faulty="NAMESAKE", careless="NO_COMMA")
    x, position = np.ones((2, 8)), {"lat_deg": [1, 2], "lon_deg": [1, 2], "alt_m": [5, 6]}
    files = {
        "ir": {"x": x, "rate_hz": 9},
        "hrrp": {"x": x, "aspect_deg": [1, 2]},
        "faulty": {"x": x, "rate_hz": 9, "gain": 2},
    }
    for kind, arrays in files.items():
        np.savez(tmp_path / "rows.npz", **arrays)
        assert read_data_set(tmp_path / "rows.npz", ReadOptions()).block.kind == kind
    np.savez(tmp_path / "rows.npz", **position)
    assert read_data_set(tmp_path / "rows.npz", ReadOptions("kinematics")).block.columns.keys() == position.keys()
    assert ("plain" in cli("--help").out, "not a click command" in refused("plain")) == (True, True)
    assert "meta must be a tuple of names" in refused("train", "careless")
