"""The examples in the docs, run as they stand. A comment after `print(...)` is what it must print."""

import csv
import os
import re
import shlex
import subprocess
import sys
import tomllib

import click
import pytest

from nctr import Config, Subscriber
from nctr.engine.service.metrics import METRICS
from nctr.tools.cli import nctr
from support import RELEASED, ROOT, finals, install, receive_until


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def released(heading):
    return (RELEASED / "examples.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def versions(page):
    """Runs a test on the page, and on its released examples too unless those are the same."""
    now, then = (ROOT / "docs" / page).read_text(), released(page)
    texts = {"now": now} | ({} if blocks(now, r"\w+") == blocks(then, r"\w+") else {"7f281b5": then})
    return pytest.mark.parametrize("text", texts.values(), ids=texts)


def run(code, folder, service=None):
    if service:
        code = code.replace("tcp://127.0.0.1:7550", service.input).replace("tcp://127.0.0.1:7551", service.output)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}
    command = [sys.executable, "-P", "-c", code]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


@versions("python.md")
def test_the_python_examples(text, serve, tmp_path):
    embedded, live = blocks(text, "python")
    run(embedded, tmp_path)
    run(live, tmp_path, serve())


@versions("wire.md")
def test_the_wire_example(text, serve, tmp_path):
    run(*blocks(text, "python"), tmp_path, serve())


@versions("training.md")
def test_the_tutorial_goes_from_a_mat_file_to_a_live_service(text, cli, serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(*blocks(text, "python"), tmp_path)
    offline, (serving, _, sending) = ([shlex.split(c)[1:] for c in b.splitlines()] for b in blocks(text, "sh"))
    for command in offline:
        cli(*command)
    with (tmp_path / "results.csv").open() as file:
        replayed = {row["track"]: row["label"] for row in csv.DictReader(file)}
    assert replayed == {str(track): "car" if track % 2 else "truck" for track in range(24)}

    service = serve(*serving[1:])
    with Subscriber(service.output) as subscriber:
        cli(*sending, "--to", service.input)
        assert {row["track"]: row["label"] for row in receive_until(subscriber, finals(24))} == replayed


@versions("extending.md")
def test_the_example_recognizer_works_and_outlives_a_complex_value(text, tmp_path):
    module, use = blocks(text, "python")[:2]
    install(tmp_path, "rotor", module, blocks(text, "ini")[0])
    odd = 'Engine("rotors").process(Block("rotor", "radar", "1", 0, {"flash_hz": [[1j]]}))'
    run(f"{use}\nprint({odd}.rejected[0].reason)  # recognizer", tmp_path)


@versions("configuration.md")
def test_the_example_configuration_parses(text):
    assert Config.parse(tomllib.loads(*blocks(text, "toml"))).sources["iff"].reliability == 0.9


@pytest.mark.parametrize("line", blocks(released("Commands"), "sh")[0].splitlines())
def test_a_released_command_still_has_its_options(line):
    command, words = nctr, shlex.split(line)[1:]
    while isinstance(command, click.Group):
        command = command.get_command(click.Context(command), words.pop(0))
    assert {word for word in words if word.startswith("--")} <= {name for one in command.params for name in one.opts}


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
