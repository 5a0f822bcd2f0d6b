"""A service or a Dask cluster in child processes on free loopback ports, for the demo and the benchmarks."""

import http.client
import json
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil

from nctr.engine.errors import NctrError
from nctr.engine.service.snapshots import saved_files

FREE_PORTS = ("--input", "tcp://127.0.0.1:*", "--output", "tcp://127.0.0.1:*", "--metrics", "127.0.0.1:0")
PATIENCE_S = 60

Found = TypeVar("Found")


def wait_for(condition: Callable[[], Found]) -> Found:
    """The condition's first true value."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise NctrError(f"what was waited for did not happen in {PATIENCE_S} s")
        time.sleep(0.02)
    return value


def saved_tracks(folder: Path) -> set[str]:
    """The tracks in a state folder's snapshots."""
    return {track for saved in saved_files(folder) for track in saved.read().ids}


class LocalService:
    """`nctr run` with these arguments, or any `module` that logs the same `ready` line. Ready once made."""

    def __init__(self, *arguments: object, module: str | None = None) -> None:
        command = [module] if module else ["nctr", "run", *FREE_PORTS]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", *command, *map(str, arguments)], stderr=subprocess.PIPE, text=True
        )
        self.log: list[dict[str, Any]] = []
        self._settled = threading.Event()
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        try:
            self._settled.wait()
            if not (ready := [line for line in self.log if line["event"] == "ready"]):
                raise NctrError(f"the service did not start: {self.log[-1]['event'] if self.log else 'no message'}")
        except BaseException:
            self.stop()
            raise
        self.input, self.output, self.metrics = (ready[0].get(name, "") for name in ("input", "output", "metrics"))

    def _read_log(self) -> None:
        assert self.process.stderr is not None
        with self.process.stderr as lines:
            for line in lines:
                self.log.append({"event": line.strip()} | (json.loads(line) if line.startswith("{") else {}))
                if self.log[-1]["event"] == "ready":
                    self._settled.set()
        self._settled.set()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of a metric's samples that have these labels."""
        from prometheus_client.parser import text_string_to_metric_families

        samples = (one for family in text_string_to_metric_families(self.get("/metrics")[1]) for one in family.samples)
        return sum(one.value for one in samples if one.name == name and labels.items() <= one.labels.items())

    def cpu_s(self) -> float:
        """The CPU time of its threads and child processes."""
        process = psutil.Process(self.process.pid)
        return sum(sum(one.cpu_times()[:2]) for one in (process, *process.children(recursive=True)))

    def memory_mb(self) -> float:
        return psutil.Process(self.process.pid).memory_info().rss / 2**20

    def get(self, path: str, **headers: str) -> tuple[int, str]:
        """An HTTP status and body."""
        with closing(http.client.HTTPConnection(self.metrics, timeout=60)) as connection:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    @property
    def endpoints(self) -> tuple[str, ...]:
        """The arguments that start another service in this one's place."""
        return "--input", self.input, "--output", self.output, "--metrics", self.metrics

    def stop(self) -> int:
        """Stop it as systemd would, and return its exit status."""
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
        self._reader.join()
        return self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class LocalCluster:
    """A scheduler at `address`, and `workers` processes with no nanny. Ready once made."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / "scheduler.json"
        self._scheduler = self._start("dask_scheduler", "--port", "0")
        self.workers: list[subprocess.Popen] = []
        try:
            while not (self._file.exists() and self._file.read_text().endswith("}")):
                if self._scheduler.poll() is not None:
                    raise NctrError("the Dask scheduler did not start; it needs the `cluster` extra")
                time.sleep(0.05)
            self.address = json.loads(self._file.read_text())["address"]
            self.fill()
        except BaseException:
            self.__exit__()
            raise

    def fill(self, count: int = 2) -> None:
        """Start workers until there are `count` of them."""
        from distributed import Client

        self.workers = [worker for worker in self.workers if worker.poll() is None]
        options = "--no-nanny", "--nthreads", "1", "--local-directory", str(self._folder)
        self.workers += [self._start("dask_worker", *options) for _ in range(count - len(self.workers))]
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=120)

    def _start(self, module: str, *options: str) -> subprocess.Popen:
        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = [sys.executable, "-P", "-m", f"distributed.cli.{module}", "--scheduler-file", str(self._file)]
        return subprocess.Popen([*command, *local, *options], stderr=subprocess.DEVNULL)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in (*self.workers, self._scheduler):
            process.kill()
            process.wait()
