"""ZeroMQ sockets with the settings that every one of nctr's needs."""

from pathlib import Path

import zmq

from nctr.engine.errors import NctrError

LINGER_MS = 2000  # the default is for ever, which hangs a program that has one unsent message
QUEUE_MESSAGES = 10_000  # for each peer


def new_socket(context: zmq.Context, kind: int) -> zmq.Socket:
    """ZeroMQ's own heartbeats stay off: with a full queue they drop healthy links. TCP's take their place."""
    socket = context.socket(kind)
    socket.linger, socket.sndhwm, socket.rcvhwm = LINGER_MS, QUEUE_MESSAGES, QUEUE_MESSAGES
    socket.tcp_keepalive, socket.tcp_keepalive_idle, socket.tcp_keepalive_intvl = 1, 10, 5
    return socket


def bind(socket: zmq.Socket, endpoint: str) -> str:
    """Returns the endpoint, with the port that was chosen where it was given as `*`."""
    if endpoint.startswith("ipc://") and Path(endpoint.removeprefix("ipc://")).is_file():
        raise NctrError(f"cannot listen on {endpoint}: that would replace a file")
    try:
        socket.bind(endpoint)
    except zmq.ZMQError as error:
        raise NctrError(f"cannot listen on {endpoint}: {_cause(error)}") from None
    return socket.get_string(zmq.LAST_ENDPOINT)


def connect(socket: zmq.Socket, endpoint: str) -> None:
    try:
        socket.connect(endpoint)
    except zmq.ZMQError as error:
        raise NctrError(f"cannot connect to {endpoint}: {_cause(error)}") from None


def _cause(error: zmq.ZMQError) -> str:
    return (
        "an endpoint looks like tcp://127.0.0.1:7550" if error.errno == zmq.EINVAL else zmq.strerror(error.errno or 0)
    )
