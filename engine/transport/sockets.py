"""ZeroMQ sockets with the settings that every one of nctr's needs."""

import contextlib
import ipaddress
import socket as stdlib
from pathlib import Path

import zmq

from nctr.engine.errors import NctrError
from nctr.engine.transport.keys import Keys

LINGER_MS = 2000  # the default is for ever, which hangs a program that has one unsent message
QUEUE_MESSAGES = 10_000  # for each peer


def new_socket(context: zmq.Context, kind: int) -> zmq.Socket:
    """ZeroMQ's own heartbeats stay off: with a full queue they drop healthy links. TCP's take their place."""
    socket = context.socket(kind)
    socket.linger, socket.sndhwm, socket.rcvhwm = LINGER_MS, QUEUE_MESSAGES, QUEUE_MESSAGES
    socket.tcp_keepalive, socket.tcp_keepalive_idle, socket.tcp_keepalive_intvl = 1, 10, 5
    return socket


def host_of(address: str) -> str:
    """The host in an endpoint, a HOST:PORT or a bare host, without the brackets of an IPv6 address."""
    rest = address.rpartition("://")[2]
    host = rest if rest.endswith("]") or ":" not in rest else rest.rpartition(":")[0]
    return host[1:-1] if host.startswith("[") and host.endswith("]") else host


def is_ipv6(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).version == 6
    except ValueError:
        return False


def _choose_family(socket: zmq.Socket, endpoint: str) -> None:
    """IPv6 is on for its own addresses alone. It would also make `localhost` mean ::1, and `*` listen on both."""
    socket.ipv6 = is_ipv6(host_of(endpoint.rpartition(";")[2]))  # what comes before a `;` is where to connect from


def bind(socket: zmq.Socket, endpoint: str) -> str:
    """Returns the endpoint, with the port that was chosen where it was given as `*`."""
    if endpoint.startswith("ipc://"):
        _require_unused(endpoint, Path(endpoint.removeprefix("ipc://")))
    _choose_family(socket, endpoint)
    try:
        socket.bind(endpoint)
    except zmq.ZMQError as error:
        raise NctrError(f"cannot listen on {endpoint}: {_cause(error)}") from None
    return socket.get_string(zmq.LAST_ENDPOINT)


def _require_unused(endpoint: str, path: Path) -> None:
    """ZeroMQ would replace whatever is there."""
    if path.is_socket():
        with stdlib.socket(stdlib.AF_UNIX) as probe:
            if probe.connect_ex(str(path)) == 0:
                raise NctrError(f"cannot listen on {endpoint}: it is in use")
    elif path.exists():
        raise NctrError(f"cannot listen on {endpoint}: that would replace a file")


def connect(socket: zmq.Socket, endpoint: str, key: str | Path | None = None) -> None:
    if key:
        Keys.read(key).introduce(socket)
    _choose_family(socket, endpoint)
    try:
        socket.connect(endpoint)
    except zmq.ZMQError as error:
        raise NctrError(f"cannot connect to {endpoint}: {_cause(error)}") from None


def redial(socket: zmq.Socket, endpoint: str) -> None:
    """Connect anew. ZeroMQ does so by itself, but not after a peer has broken its protocol."""
    with contextlib.suppress(zmq.ZMQError):
        socket.disconnect(endpoint)
    connect(socket, endpoint)


def no_answer(endpoint: str, timeout_s: float, key: str | Path | None) -> NctrError:
    hint = "and is this key allowed" if key else "or does it want a key"
    return NctrError(f"no engine answered at {endpoint} in {timeout_s:g} s; is `nctr run` running, {hint}?")


def _cause(error: zmq.ZMQError) -> str:
    return (
        "an endpoint looks like tcp://127.0.0.1:7550" if error.errno == zmq.EINVAL else zmq.strerror(error.errno or 0)
    )
