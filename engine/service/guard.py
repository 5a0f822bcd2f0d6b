"""Who may connect: loopback by default, and beyond it the holders of allowed keys."""

import ipaddress
from pathlib import Path

import zmq

from nctr.engine.config import SecurityConfig
from nctr.engine.errors import NctrError
from nctr.engine.service.logs import Log
from nctr.engine.transport import sockets
from nctr.engine.transport.authenticator import Authenticator
from nctr.engine.transport.keys import ALLOWED, Keys, allowed_keys
from nctr.engine.transport.links import Links

PEERS, SHARDS = "peers", "shards"  # whom a socket is for. Shards show the engine's own key.


def is_loopback(address: str) -> bool:
    """Whether an endpoint, a HOST:PORT or a bare host can be reached from this machine alone."""
    host = sockets.host_of(address)
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return address.rpartition("://")[0] in ("ipc", "inproc") or host.lower() in ("localhost", "lo")
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback  # Python's versions differ on ::ffff:127.0.0.1


class Guard:
    def __init__(self, config: SecurityConfig) -> None:
        if config.allowed and not config.key:
            raise NctrError("security.allowed needs security.key, the engine's own")
        self._config = config
        self._keys = Keys.read(config.key) if config.key else None
        self._authenticator: Authenticator | None = None
        self._peers: list[Links] = []
        self._allowed, errors = self._read_allowed()
        if errors:
            raise NctrError(errors[0])

    @property
    def refused(self) -> int:
        return self._authenticator.refused if self._authenticator else 0

    def check(self, address: str) -> None:
        if not (self._keys or self._config.network_is_trusted or is_loopback(address)):
            raise NctrError(
                f"{address} is not on loopback, and no keys are set; run `nctr keygen`, "
                "or put network_is_trusted = true under [security] in the configuration"
            )

    def bind(self, socket: zmq.Socket, endpoint: str, domain: str = PEERS) -> str:
        self.check(endpoint)
        if self._keys:
            self._authenticator = self._authenticator or Authenticator(socket.context, self._keys.secret)
            if domain == PEERS:
                self._peers.append(self._authenticator.protect(socket, frozenset(self._allowed)))
            else:
                self._authenticator.protect(socket, frozenset([self._keys.public]))
        return sockets.bind(socket, endpoint)

    def reload(self, log: Log) -> None:
        """Read the allowed keys again, and end the links of those that are gone.

        A file that cannot be read allows no one. It may have been emptied, or replaced, to withdraw its key.
        """
        if not self._keys:
            return
        before, (self._allowed, errors) = self._allowed, self._read_allowed()
        ended = [link for links in self._peers for link in links.allow_only(frozenset(self._allowed))]
        for error in errors:
            log.error("key not read", detail=error)
        for key, name in before.items():
            if key not in self._allowed:
                its = [link for link in ended if key in link.keys]
                log.warning("key withdrawn", key=name, links=len(its), in_doubt=sum(len(one.keys) > 1 for one in its))
        log.info("keys reloaded", allowed=len(self._allowed))

    def _read_allowed(self) -> tuple[dict[bytes, str], list[str]]:
        if not self._config.key:
            return {}, []
        return allowed_keys(Path(self._config.allowed or Path(self._config.key).parent / ALLOWED))

    def close(self) -> None:
        if self._authenticator:
            self._authenticator.close()
