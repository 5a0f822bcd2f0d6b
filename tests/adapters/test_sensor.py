from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zmq

from nctr import NctrError, Sensor, Subscriber
from nctr.engine.transport import sockets, wire
from nctr.engine.transport.decoder import Decoder
from support import KINDS


@pytest.fixture
def engine_socket():
    """A SUB that nobody reads until a test does."""
    context = zmq.Context()
    socket = context.socket(zmq.XSUB)
    socket.rcvhwm = 1
    socket.send(b"\x01")
    yield socket, sockets.bind(socket, "tcp://127.0.0.1:*")
    context.destroy(linger=0)


def connected(engine_socket, **options):
    socket, endpoint = engine_socket
    with ThreadPoolExecutor(1) as pool:
        connecting = pool.submit(Sensor, "radar", endpoint, **options)
        while not connecting.done():
            socket.poll(10)  # a socket subscribes to a new peer only when it is used
    return connecting.result()


def drain(socket, decoder, until, lost=0):
    rows = 0
    while rows < until or decoder.losses.rows["radar"] < lost:
        assert socket.poll(60_000)
        rows += len(decoder.read().batch)
    return rows


def test_a_sensor_never_blocks_and_every_row_is_accounted_for(engine_socket, monkeypatch):
    monkeypatch.setattr(sockets, "QUEUE_MESSAGES", 5)
    decoder = Decoder(engine_socket[0], KINDS, None)
    with connected(engine_socket) as sensor:
        for t in range(300):
            sensor.send("hrrp", [1, 2], t, x=np.zeros((2, 2**15), "f4"))
        assert 0 < sensor.rows_dropped < sensor.rows_sent == 600
        received = drain(engine_socket[0], decoder, 600 - sensor.rows_dropped)
    drain(engine_socket[0], decoder, 0, sensor.rows_dropped)  # the closing heartbeat shows the lost tail
    assert (received, decoder.losses.rows["radar"]) == (600 - sensor.rows_dropped, sensor.rows_dropped)


def test_a_block_too_large_for_one_message_is_split(engine_socket, monkeypatch):
    monkeypatch.setattr(wire, "MAX_MESSAGE_BYTES", 5000)
    with connected(engine_socket) as sensor:
        assert sensor.send("hrrp", np.arange(20), 0, {"cell_m": np.float32(0.5)}, x=np.zeros((20, 256), "f4"))
        with pytest.raises(NctrError, match="one row is larger"):
            sensor.send("hrrp", 1, 0, x=np.zeros((1, 5000)))
        assert drain(engine_socket[0], Decoder(engine_socket[0], KINDS, None), 20) == 20


@pytest.mark.parametrize(
    "connect", [lambda to: Sensor("radar", to, timeout_s=0.1), lambda to: Subscriber(to, timeout_s=0.1)]
)
def test_no_engine_and_no_endpoint_are_clear_errors(connect, tmp_path):
    with pytest.raises(NctrError, match="no engine answered"):
        connect(f"ipc://{tmp_path}/nobody")
    with pytest.raises(NctrError, match="looks like tcp://"):
        connect("7550")
