import json
import shutil

import pytest

from nctr import Engine, NctrError
from nctr.engine.bundle import Bundle
from nctr.models_onnx import FOLDER, shipped_bundles
from support import HRRP


def swapped_reference(manifest):
    output = manifest["reference"]["output"]
    output["dtype"] = ">f4"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: manifest.update(format=2), "has format 2"),
        (lambda manifest: manifest.update(sha256="0"), "does not match the checksum"),
        (lambda manifest: manifest.pop("classes"), "missing required field `classes`"),
        (lambda manifest: manifest.update(recognizer="hrpp"), "did you mean 'hrrp'"),
        (lambda manifest: manifest.update(tree={"a": []}), "is not in its tree"),
        (lambda manifest: manifest["accepts"].update(cells=0), "accepts"),
        (lambda manifest: manifest["accepts"].update(cells=100), "cannot run"),
        (swapped_reference, "does not reproduce its reference"),
    ],
)
def test_a_broken_bundle_is_refused_when_it_loads(tmp_path, change, cause):
    path = shutil.copytree(HRRP, tmp_path / "mine") / "model.json"
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))
    with pytest.raises(NctrError, match=cause):
        Engine(path.parent).warm_up()


def test_shipped_bundles_are_small_and_say_that_they_are_simulated():
    assert sum(path.stat().st_size for path in FOLDER.glob("*/model.*")) < 15e6
    for folder in shipped_bundles():
        assert "simul" in json.dumps(Bundle.read(folder).manifest.training), folder
