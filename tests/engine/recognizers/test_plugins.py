"""A recognizer from another package: slow work in its lane, and echoes that are not counted twice."""

import numpy as np
import pytest

from nctr import Block, Engine, Sensor, Subscriber
from nctr.tools.local import wait_for
from support import HRRP, bundle_for, finals, json_rows, profiles, receive_until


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
