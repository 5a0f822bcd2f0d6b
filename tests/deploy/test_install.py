"""nctr installed outside the checkout, with no PyTorch."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import ROOT

pytestmark = pytest.mark.slow


def test_a_wheel_from_a_git_url_has_everything_and_runs_the_demo_from_cold(tmp_path):
    """Its dependencies are this environment's, so nothing is downloaded, and the extras' are made unimportable."""
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git checkout")
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--wheel-dir", tmp_path, f"git+file://{ROOT}"], check=True)
    (wheel,) = tmp_path.glob("nctr-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    assert sorted(path.name.partition("-")[0] for path in site.iterdir()) == ["nctr", "nctr"]
    assert 0 < sum(path.stat().st_size for path in site.glob("nctr/models_onnx/*/model.*")) < 15e6
    for name in ("torch", "onnx", "sklearn", "timm", "distributed"):
        (site / f"{name}.py").write_text("raise ModuleNotFoundError(name=__name__)")

    def nctr(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, "-P", "-m", "nctr", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)

    demo = nctr("demo", "--speed", "0")
    assert demo.returncode == 0, demo.stderr
    assert "observations of 12 tracks" in demo.stdout
    assert (tmp_path / "nctr-demo.html").stat().st_size > 100_000
    assert list(site.rglob("*.nbi"))
    assert "pip install '.[train]'" in nctr("train", "hrrp", "--out", "mine").stderr
