"""Health, metrics and track state over HTTP."""

import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from nctr.engine.errors import MAX_MESSAGE, NctrError, described
from nctr.engine.service.guard import is_loopback
from nctr.engine.service.logs import BoundedLog
from nctr.engine.service.metrics import Collected, Tally
from nctr.engine.transport import wire

MAX_CLIENTS = 64  # at one time. Any more are hung up on.


class Watched(Protocol):
    serving: bool

    @property
    def ready(self) -> bool: ...
    @property
    def healthy(self) -> bool: ...
    def tally(self) -> Tally: ...
    def tracks(self) -> Iterator[bytes]: ...
    def explain(self, track: str) -> dict[str, Any] | None: ...


class HttpServer(socketserver.ThreadingTCPServer):
    """Not http.server's own class, which looks its host up in the DNS."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, address: str, watched: Watched, log: BoundedLog) -> None:
        host, _, port = address.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise NctrError(f"the metrics address {address!r} is not HOST:PORT, such as 127.0.0.1:7552")
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host.strip("[]"), int(port)), _Handler)
        except OSError as error:
            raise NctrError(f"cannot serve metrics on {address}: {error.strerror}") from None
        self.address, self.watched, self.log = f"{host}:{self.server_address[1]}", watched, log
        self.listing = threading.Lock()  # so that many requests for tracks slow the loop no more than one does
        self._clients = threading.BoundedSemaphore(MAX_CLIENTS)
        threading.Thread(target=self.serve_forever, args=(0.1,), name="http", daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._clients.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._clients.release()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up is not news."""
        if (error := sys.exception()) and not isinstance(error, ConnectionError):
            self.log.warn("request failed", "http", type(error).__name__, detail=described(error), exc_info=error)


class _Handler(BaseHTTPRequestHandler):
    server: HttpServer
    timeout = 10
    _has_replied = False

    def do_GET(self) -> None:
        try:
            self._answer(self.server.watched, urlsplit(self.path).path)
        except TimeoutError:
            self._status(False, "stuck")
            raise
        except Exception:
            self._json(HTTPStatus.INTERNAL_SERVER_ERROR, {"error": "the request failed; the service's log says why"})
            raise

    def _answer(self, watched: Watched, path: str) -> None:
        if path == "/healthz":
            self._status(watched.healthy, "stuck")
        elif path == "/readyz" or not watched.serving:
            self._status(watched.ready, "not ready")
        elif path == "/metrics":
            self._reply(HTTPStatus.OK, generate_latest(Collected(watched.tally())), CONTENT_TYPE_PLAIN_0_0_4)
        elif path.startswith("/tracks") and not self._is_private():
            self._json(HTTPStatus.FORBIDDEN, {"error": "tracks are served on loopback only; subscribe for them"})
        elif path in ("/tracks", "/tracks/"):
            self._list(watched.tracks())
        elif path.startswith("/tracks/"):
            found = watched.explain(track := unquote(path.removeprefix("/tracks/")))
            self._json(HTTPStatus.OK if found else HTTPStatus.NOT_FOUND, found or {"error": f"no live track {track!r}"})
        else:
            self._json(HTTPStatus.NOT_FOUND, {"error": "try /metrics, /healthz, /readyz, /tracks or /tracks/ID"})

    def _list(self, pages: Iterator[bytes]) -> None:
        """A JSON array that is written as it is made, and ends with the connection."""
        rows, separator = self._next_rows(pages), b"["
        self._reply(HTTPStatus.OK, None, "application/json")
        while rows is not None:
            if rows:
                self.wfile.write(separator + rows)
                separator = b","
            rows = self._next_rows(pages)
        self.wfile.write(b"]\n" if separator == b"," else b"[]\n")

    def _next_rows(self, pages: Iterator[bytes]) -> bytes | None:
        with self.server.listing:
            encoded = next(pages, None)
            return encoded and msgspec.json.encode(list(wire.decode_results(wire.numbered(encoded, 0))[1]))[1:-1]

    def _is_private(self) -> bool:
        """The name counts too: a web page can point its own at 127.0.0.1."""
        return is_loopback(self.server.address) and is_loopback(self.headers.get("Host", "localhost"))

    def _status(self, good: bool, otherwise: str) -> None:
        self._json(HTTPStatus.OK if good else HTTPStatus.SERVICE_UNAVAILABLE, {"status": "ok" if good else otherwise})

    def _json(self, status: HTTPStatus, value: object) -> None:
        self._reply(status, msgspec.json.encode(value) + b"\n", "application/json")

    def _reply(self, status: HTTPStatus, body: bytes | None, content_type: str) -> None:
        if self._has_replied:  # a list that fails part of the way is left cut, which is no JSON
            return
        self._has_replied = True
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        if body is not None:
            self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body or b"")

    def log_error(self, format: str, *args: Any) -> None:
        """A request that is not well formed, or that timed out."""
        self.server.log.warn("request failed", "http", "request", detail=(format % args)[:MAX_MESSAGE])

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not logged."""
