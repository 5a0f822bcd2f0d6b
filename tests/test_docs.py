"""The examples in the docs, run as they stand. A comment after `print(...)` is what it must print."""

import csv
import os
import re
import shlex
import subprocess
import sys
import tomllib

import pytest

from nctr import Config, Subscriber
from nctr.engine.service.metrics import METRICS
from support import ROOT, finals, receive_until


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run(code, folder, service=None):
    if service:
        code = code.replace("tcp://127.0.0.1:7550", service.input).replace("tcp://127.0.0.1:7551", service.output)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}
    command = [sys.executable, "-P", "-c", code]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def test_the_python_and_wire_examples(serve, tmp_path):
    examples, service = blocks("python.md", "python") + blocks("wire.md", "python"), serve()
    assert len(examples) == 3
    for code in examples:
        run(code, tmp_path, service)


def test_the_tutorial_goes_from_a_mat_file_to_a_live_service(cli, serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(*blocks("training.md", "python"), tmp_path)
    offline, (serving, _, sending) = ([shlex.split(c)[1:] for c in b.splitlines()] for b in blocks("training.md", "sh"))
    for command in offline:
        cli(*command)
    with (tmp_path / "results.csv").open() as file:
        replayed = {row["track"]: row["label"] for row in csv.DictReader(file)}
    assert replayed == {str(track): "car" if track % 2 else "truck" for track in range(24)}

    service = serve(*serving[1:])
    with Subscriber(service.output) as subscriber:
        cli(*sending, "--to", service.input)
        assert {row["track"]: row["label"] for row in receive_until(subscriber, finals(24))} == replayed


def test_the_example_recognizer(tmp_path):
    module, use = blocks("extending.md", "python")
    (tmp_path / "rotor.py").write_text(module)
    (info := tmp_path / "rotor-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: rotor\nVersion: 1\n")
    (info / "entry_points.txt").write_text(*blocks("extending.md", "ini"))
    run(use, tmp_path)


def test_the_example_configuration_parses():
    assert Config.parse(tomllib.loads(*blocks("configuration.md", "toml"))).sources["iff"].reliability == 0.9


def test_every_metric_is_documented_as_declared():
    page = (ROOT / "docs/operations.md").read_text()
    for name, (kind, labels, about) in METRICS.items():
        assert f"| `nctr_{name}{'_total' * (kind == 'counter')}` | {', '.join(labels)} | {about} |" in page


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), anchor
