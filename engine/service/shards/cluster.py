"""Dask distributed, which places work on machines and starts it again. Live rows never pass through it."""

from collections.abc import Callable
from typing import Any

from nctr.engine.errors import NctrError
from nctr.engine.service.guard import is_loopback

CONNECT_S = 10


def connect(address: str, network_is_trusted: bool) -> Any:
    """A client. Whoever reaches a scheduler can run code on its workers, so beyond loopback it must use TLS."""
    if not (network_is_trusted or is_loopback(address) or address.startswith("tls://")):
        raise NctrError(
            f"the cluster {address} is neither on loopback nor tls://; set up Dask's TLS, "
            "or put network_is_trusted = true under [security] in the configuration"
        )
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise NctrError(f"no Dask scheduler answered at {address}: {error}") from None
    if not client.nthreads():
        client.close()
        raise NctrError(f"the cluster at {address} has no workers")
    return client


def workers(client: Any) -> int:
    return max(1, len(client.nthreads()))


def keep_running(client: Any, place: int, function: Callable[[bytes], int], argument: bytes) -> Any:
    """Submit work that lasts, to the workers in turn. Dask runs it again elsewhere if its worker dies."""
    addresses = sorted(client.nthreads())
    preferred = {"workers": addresses[place % len(addresses)], "allow_other_workers": True} if addresses else {}
    return client.submit(_lasting, function, argument, pure=False, **preferred)


def _lasting(function: Callable[[bytes], int], argument: bytes) -> int:
    """It gives up its worker's thread, so that one worker can carry every shard."""
    from distributed import secede

    secede()
    return function(argument)
