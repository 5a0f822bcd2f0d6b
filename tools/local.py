"""A service in a child process on free loopback ports, for the demo and the benchmarks."""

import json
import signal
import subprocess
import sys
import threading
from typing import Any, Self

from nctr.engine.errors import NctrError

FREE_PORTS = ("--input", "tcp://127.0.0.1:*", "--output", "tcp://127.0.0.1:*", "--metrics", "127.0.0.1:0")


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
                self.log.append(json.loads(line) if line.startswith("{") else {"event": line.strip()})
                if self.log[-1]["event"] == "ready":
                    self._settled.set()
        self._settled.set()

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
