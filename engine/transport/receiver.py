"""Messages taken from a ZeroMQ socket into one buffer, by a kernel that calls libzmq itself.

Asking pyzmq for each frame costs a third as much as running the shipped model on it.
"""

import ctypes
import sys

import numpy as np
import zmq
from llvmlite import binding
from numba import types

from nctr.engine.kernel import kernel, record
from nctr.engine.transport import wire

MAX_MESSAGES = 2048  # in one fill
FILL_BYTES = 2**21  # a fill stops at this size: larger batches are no cheaper for each row
MAX_TOPIC_BYTES = 256  # a longer topic is cut, and is then no known one

# Where a message's topic and payload start in the buffer, where the payload stops, and its number of frames.
PLACE = record(topic="i8", start="i8", stop="i8", frames="i8")

_DONTWAIT, _RCVMORE, _TRIES = int(zmq.DONTWAIT), int(zmq.RCVMORE), 100


def _from_libzmq(name: str, *arguments: types.Type) -> types.ExternalFunction:
    """A function of the libzmq that pyzmq has loaded. Kernels call it by name, so they can be cached."""
    library = ctypes.CDLL(sys.modules[zmq.backend.Socket.__module__].__file__)
    binding.add_symbol(f"nctr_{name}", ctypes.cast(getattr(library, name), ctypes.c_void_p).value)
    return types.ExternalFunction(f"nctr_{name}", types.intc(*arguments))


_recv = _from_libzmq("zmq_recv", types.intp, types.intp, types.intp, types.intc)
_getsockopt = _from_libzmq("zmq_getsockopt", types.intp, types.intc, types.intp, types.intp)


class Receiver:
    def __init__(self, socket: zmq.Socket) -> None:
        self._socket = socket
        # Pages that no message has reached take no memory.
        self.buffer = np.empty(FILL_BYTES + MAX_TOPIC_BYTES + wire.MAX_MESSAGE_BYTES, np.uint8)
        self._places = np.empty(MAX_MESSAGES, PLACE)
        self.drained = True  # whether the last fill left the socket empty

    def fill(self) -> np.ndarray:
        """The places of the messages that were waiting. They are valid until the next fill."""
        if self._socket.closed:
            raise zmq.ZMQError(zmq.ENOTSOCK)
        count, self.drained = _fill(self._socket.underlying, self.buffer, self._places)
        return self._places[:count]


@kernel
def _fill(socket: int, buffer: np.ndarray, places: np.ndarray) -> tuple[int, bool]:
    more, more_bytes = np.zeros(1, np.intc), np.full(1, 4, np.intp)
    base, used = np.intp(buffer.ctypes.data), 0
    for count in range(len(places)):
        if used >= FILL_BYTES:
            return count, False
        size = _recv(socket, base + used, MAX_TOPIC_BYTES, _DONTWAIT)
        if size < 0:
            return count, True
        place = places[count]
        place.topic, place.frames = used, 1
        place.start = place.stop = used + min(size, MAX_TOPIC_BYTES)
        failures = 0  # all of a message has arrived when its first frame has, so only a signal causes one
        _getsockopt(socket, _RCVMORE, np.intp(more.ctypes.data), np.intp(more_bytes.ctypes.data))
        while more[0] and failures < _TRIES:
            room = len(buffer) - place.start if place.frames == 1 else 0
            size = _recv(socket, base + place.start, room, _DONTWAIT)
            if size < 0:
                failures += 1
                continue
            place.stop += min(size, room)
            place.frames += 1
            _getsockopt(socket, _RCVMORE, np.intp(more.ctypes.data), np.intp(more_bytes.ctypes.data))
        used = place.stop
    return len(places), more_bytes[0] < 0  # False; naming the array here keeps it alive through the loop
