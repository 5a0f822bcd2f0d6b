"""Who may connect: loopback by default, and beyond it the holders of allowed keys."""

import ipaddress
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from nctr.engine.config import SecurityConfig
from nctr.engine.errors import NctrError
from nctr.engine.transport import sockets
from nctr.engine.transport.keys import ALLOWED, Keys, allowed_keys

PEERS, SHARDS = "peers", "shards"  # ZAP domains. Shards show the engine's own key.
_ZAP_ENFORCE_DOMAIN = 93  # refuses everyone, not no one, if the authenticator is missing


def is_loopback(address: str) -> bool:
    """Whether an endpoint, a HOST:PORT or a bare host can be reached from this machine alone."""
    scheme, _, rest = address.rpartition("://")
    host = rest[1:].partition("]")[0] if rest.startswith("[") else rest.partition(":")[0]
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return scheme in ("ipc", "inproc") or host.lower() in ("localhost", "lo")


class Guard:
    def __init__(self, config: SecurityConfig) -> None:
        self._config, self.refused = config, 0
        self._keys = Keys.read(config.key) if config.key else None
        self._allowed: set[bytes] = set()
        self._authenticator: ThreadAuthenticator | None = None
        if config.allowed and not config.key:
            raise NctrError("security.allowed needs security.key, the engine's own")
        self.reload()

    def check(self, address: str) -> None:
        if not (self._keys or self._config.network_is_trusted or is_loopback(address)):
            raise NctrError(
                f"{address} is not on loopback, and no keys are set; run `nctr keygen`, "
                "or put network_is_trusted = true under [security] in the configuration"
            )

    def reload(self) -> None:
        """Read the allowed keys. A peer that is connected stays so."""
        if self._config.key:
            self._allowed = allowed_keys(Path(self._config.allowed or Path(self._config.key).parent / ALLOWED))

    def bind(self, socket: zmq.Socket, endpoint: str, domain: str = PEERS) -> str:
        self.check(endpoint)
        if self._keys:
            if not self._authenticator:
                self._authenticator = ThreadAuthenticator(socket.context)
                self._authenticator.start()
            self._authenticator.configure_curve_callback(domain, self)
            socket.curve_server, socket.curve_secretkey, socket.zap_domain = True, self._keys.secret, domain.encode()
            socket.set(_ZAP_ENFORCE_DOMAIN, 1)
        return sockets.bind(socket, endpoint)

    def callback(self, domain: str, key: bytes) -> bool:
        """What the authenticator asks of each new connection."""
        known = key in self._allowed if domain == PEERS else self._keys is not None and key == self._keys.public
        self.refused += not known
        return known

    def close(self) -> None:
        if self._authenticator:
            self._authenticator.stop()
