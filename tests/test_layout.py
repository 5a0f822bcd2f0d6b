"""Imports point one way, and what all recognizers share names none of them."""

import ast
import re

import pytest

from nctr.engine.recognizers.hrrp.recognizer import HrrpMeta
from nctr.engine.recognizers.installed import installed
from nctr.engine.recognizers.ir.recognizer import IrMeta
from nctr.engine.recognizers.isar.imaging.waveforms import Radar
from support import ROOT

NAMES = "hrrp|isar|ir|intent|chaff"


def imports(path):
    found = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom))
    return [f"{node.module}.{name.name}" for node in found for name in node.names]


@pytest.mark.parametrize(("folder", "above"), [("engine", "adapters|tools"), ("adapters", "tools")])
def test_no_layer_imports_one_above_it(folder, above):
    paths = list((ROOT / folder).rglob("*.py"))
    assert len(paths) > 20
    assert not [(path, one) for path in paths for one in imports(path) if re.match(rf"nctr\.({above})\.", one)]


@pytest.mark.parametrize("folder", ["engine", "adapters", "tools/cli", "tools/console", "tools/training"])
def test_shared_code_neither_imports_a_recognizer_nor_tests_for_its_name(folder):
    paths = [one for one in (ROOT / folder).rglob("*.py") if not re.search(rf"recognizers/({NAMES})/", str(one))]
    assert len(paths) > 4
    assert not [(path, one) for path in paths for one in imports(path) if re.search(rf"recognizers\.({NAMES})\b", one)]
    assert not [path for path in paths if re.search(r'"(hrrp|isar|ir|chaff)"', path.read_text())]


@pytest.mark.parametrize(("kind", "read"), [("hrrp", HrrpMeta), ("ir", IrMeta), ("pulses", Radar)])
def test_a_topic_declares_the_meta_that_its_recognizer_reads(kind, read):
    assert installed().topics[kind].meta == read.__struct_fields__
