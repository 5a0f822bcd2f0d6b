"""The thread that ZeroMQ asks whether a key may connect, by its RFC 27 (ZAP).

pyzmq has one too, but it does not pass on where a request came from, and gives no way to act once it has answered.
"""

import threading
from functools import partial

import zmq
from zmq.utils import z85

from nctr.engine.transport.links import Links

TICK_S = 0.1  # the longest that a new socket goes unwatched, or `close` waits
_ZAP_ENFORCE_DOMAIN = 93  # refuses everyone, not no one, if the authenticator is missing


class Authenticator:
    """Serves one context. `secret` is the engine's own key."""

    def __init__(self, context: zmq.Context, secret: bytes) -> None:
        self._secret, self.refused, self._closing = secret, 0, False
        self._domains: dict[bytes, Links] = {}
        self._requests = context.socket(zmq.REP)
        self._requests.bind("inproc://zeromq.zap.01")
        self._thread = threading.Thread(target=self._serve, name="keys", daemon=True)
        self._thread.start()

    def protect(self, socket: zmq.Socket, allowed: frozenset[bytes]) -> Links:
        """Make a socket that is not yet bound admit these keys alone."""
        domain, links = b"%d" % len(self._domains), Links(socket, allowed)  # the domain tells which socket asks
        socket.curve_server, socket.curve_secretkey, socket.zap_domain = True, self._secret, domain
        socket.set(_ZAP_ENFORCE_DOMAIN, 1)
        self._domains[domain] = links
        return links

    def _serve(self) -> None:
        while not self._closing:
            watched = list(self._domains.values())
            zmq.select([self._requests, *(links.monitor for links in watched)], [], [], TICK_S)
            for links in watched:
                links.follow()
            if self._requests.poll(0):
                _, request, domain, address, _, _, key = self._requests.recv_multipart()
                self._domains[domain].decide(z85.encode(key), address.decode(), partial(self._answer, request))
            else:
                for links in watched:
                    links.forget_departed()

    def _answer(self, request: bytes, is_allowed: bool) -> None:
        self.refused += not is_allowed
        self._requests.send_multipart([b"1.0", request, b"200" if is_allowed else b"400", b"", b"", b""])

    def close(self) -> None:
        self._closing = True
        self._thread.join()
        self._requests.close(linger=0)
        for links in self._domains.values():
            links.close()
