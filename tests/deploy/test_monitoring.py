"""deploy/ against the real programs that read it."""

import http.client
import json
import re
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlencode

import pytest

from nctr import Config, Sensor
from nctr.engine.service.metrics import METRICS
from nctr.tools.local import wait_for
from support import HRRP, ROOT, profiles

DEPLOY = ROOT / "deploy"


def run(program, *arguments, **options):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_prometheus_scrapes_a_live_engine_and_every_dashboard_query_has_data(serve, simulated, tmp_path):
    assert "17 rules found" in run("promtool", "check", "config", DEPLOY / "prometheus.yml")
    service = serve("--model", HRRP)
    settings = (DEPLOY / "prometheus.yml").read_text().replace("127.0.0.1:7552", service.metrics)
    (tmp_path / "prometheus.yml").write_text(settings.replace("5s", "1s"))
    shutil.copy(DEPLOY / "alerts.yml", tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    dashboard = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
    queries = {
        one["expr"].replace("$__rate_interval", "1m") for panel in dashboard["panels"] for one in panel["targets"]
    }

    def has_data(query):
        try:
            with closing(http.client.HTTPConnection(address)) as connection:
                connection.request("GET", f"/api/v1/query?{urlencode({'query': query})}")
                return any(one["value"][1] != "NaN" for one in json.load(connection.getresponse())["data"]["result"])
        except (OSError, ValueError):  # it is starting
            return False

    def all_answered():
        sensor.send_block(profiles(simulated.block.columns["x"][:1], t=[sensor.rows_sent / 1000]))
        queries.difference_update(list(filter(has_data, queries)))
        return not queries

    command = ["prometheus", "--config.file=prometheus.yml", f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as prometheus:
        try:
            with Sensor("radar", service.input) as sensor:
                wait_for(all_answered)
        finally:
            prometheus.kill()
    assert run("promtool", "check", "metrics", input=service.get("/metrics")[1]) == ""


def test_alerts_name_only_metrics_that_exist():
    named = set(re.findall(r"nctr_(\w+?)(?:_total|_bucket)?\b", (DEPLOY / "alerts.yml").read_text()))
    assert len(named) > 10
    assert named <= METRICS.keys()


def test_systemd_accepts_the_unit_and_finds_it_well_confined(tmp_path):
    unit = tmp_path / "nctr.service"
    unit.write_text((DEPLOY / "nctr.service").read_text().replace("/opt/nctr/bin/nctr", sys.executable))
    assert "nctr.service" not in run("systemd-analyze", "verify", unit)
    assert "OK" in run("systemd-analyze", "security", "--offline=true", "--threshold=25", unit).splitlines()[-1]


def test_the_example_configuration_is_right_with_its_comments_taken_in(tmp_path):
    assert Config.read(DEPLOY / "nctr.toml") == Config()
    (tmp_path / "nctr.toml").write_text(re.sub(r"(?m)^# (\[|\w+ =)", r"\1", (DEPLOY / "nctr.toml").read_text()))
    assert Config.read(tmp_path / "nctr.toml").security.key == str(tmp_path / "keys/engine.key_secret")
