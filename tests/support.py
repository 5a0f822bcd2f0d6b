"""What tests share: waiting, talking to a service and running commands."""

import json
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from nctr import Block

ROOT = Path(__file__).parents[1]
HRRP = ROOT / "models_onnx" / "hrrp"
PATIENCE_S = 60


def public_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data {name} is not beside the checkout")
    return path


def wait_for(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def nctr(*arguments, status=0, **options):
    """Run the command in a process of its own."""
    command = [sys.executable, "-P", "-m", "nctr", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stderr
    return done


def json_rows(text):
    return [json.loads(line) for line in text.splitlines()]


def report(track, t, source="iff", **mass):
    """One `evidence/` row."""
    return Block("evidence", source, track, t, {"mass": [list(mass.values())]}, {"classes": list(mass)})


def profiles(x, track="1", t=None, source="radar", **meta):
    """`hrrp/` rows, by default of one track at 10 a second."""
    return Block("hrrp", source, track, np.arange(len(x)) / 10 if t is None else t, {"x": x}, meta)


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


def get(service, path):
    """An HTTP status and body. No proxy is consulted."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://{service.metrics}{path}", timeout=PATIENCE_S) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def metric(service, name, **labels):
    """The sum of a metric's samples that have these labels."""
    families = text_string_to_metric_families(get(service, "/metrics")[1])
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
