import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")

import sys
from contextlib import ExitStack

import numpy as np
import pytest
import zmq
from hypothesis import settings

from nctr.tools.cli import main
from nctr.tools.local import LocalCluster, LocalService
from nctr.tools.recognizers.hrrp import simulate as hrrp
from nctr.tools.simulators import midcourse
from support import ROOT, install

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def serve():
    """Starts `nctr run` with the given arguments on free loopback ports."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(LocalService(*arguments))


@pytest.fixture
def plain_socket():
    """Connects an XPUB to a service, as a sensor that is not nctr's would."""
    context = zmq.Context()

    def connect(service):
        socket = context.socket(zmq.XPUB)
        socket.sndhwm = 0
        socket.connect(service.input)
        assert socket.poll(60_000)
        return socket

    yield connect
    context.destroy(linger=0)


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """Installs a module of tests/plugins for this process and its children, with entry points to its members."""

    def plug(module, **members):
        entries = "".join(f"{name} = {module}:{member}\n" for name, member in members.items())
        (site := tmp_path / f"site-{module}").mkdir()
        install(site, module, (ROOT / f"tests/plugins/{module}.py").read_text(), f"[nctr.recognizers]\n{entries}")
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        monkeypatch.delitem(sys.modules, module, raising=False)

    return plug


@pytest.fixture(scope="session")
def torchvision():
    """timm imports torchvision, which fails if it was built for CUDA and PyTorch was not.

    Only its two detection operators are then missing. Nothing here calls them, so declaring them is enough.
    """
    import torch

    try:
        import torchvision  # noqa: F401
    except RuntimeError:
        for operator in ("nms", "qnms"):
            torch.library.define(f"torchvision::{operator}", "(Tensor dets, Tensor scores, float threshold) -> Tensor")


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A Dask scheduler and two workers on loopback."""
    with LocalCluster(tmp_path_factory.mktemp("dask")) as started:
        yield started


@pytest.fixture
def cli(capfd):
    """Runs the command in this process, checks its exit status, and returns what it printed."""

    def run(*arguments, status=0):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        printed = capfd.readouterr()
        assert exit.value.code == status, printed.err
        return printed

    return run


@pytest.fixture
def refused(cli):
    """Runs a command that must fail with one line, and returns that line."""

    def run(*arguments, status=1):
        printed = cli(*arguments, status=status)
        (line,) = [line for line in printed.err.splitlines() if not line.startswith("warning: ")]
        assert line.startswith("error: ")
        return line

    return run


@pytest.fixture(scope="session")
def simulated():
    """Four tracks of each midcourse class, of 20 profiles each at 20 dB."""
    rng = np.random.default_rng(7)
    return hrrp.noisy(hrrp.clean_tracks(midcourse.CLASSES, 4, 20, rng), (20, 20), rng)
