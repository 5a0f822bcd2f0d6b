"""CURVE key files, in ZeroMQ's certificate format. A peer's secret file also holds the engine's public key."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import zmq

from nctr.engine.errors import NctrError

ENGINE, ALLOWED = "engine", "allowed"


class Keys(NamedTuple):
    public: bytes
    secret: bytes
    engine: bytes  # its public key; in the engine's own file, the same as `public`

    @classmethod
    def read(cls, path: str | Path) -> "Keys":
        path = Path(path)
        found = _fields(path)
        if "secret" not in found:
            raise NctrError(f"{path} holds no secret key; give a .key_secret file from `nctr keygen`")
        if path.stat().st_mode & 0o007:
            raise NctrError(f"anyone on this machine can read the secret key {path}; run: chmod o= {path}")
        return cls(found["public"], found["secret"], found.get(ENGINE, found["public"]))

    def introduce(self, socket: zmq.Socket) -> None:
        """Set up a socket that is about to connect to the engine."""
        socket.curve_publickey, socket.curve_secretkey, socket.curve_serverkey = self


def allowed_keys(folder: Path) -> set[bytes]:
    if not folder.is_dir():
        raise NctrError(f"{folder} is not a folder of allowed keys; `nctr keygen` makes one")
    return {_fields(path)["public"] for path in folder.glob("*.key")}


def generate(folder: Path, peers: list[str]) -> list[Path]:
    """Make the engine's keys unless they are there, and a pair for each peer. Returns the secret files made."""
    for name in peers:
        if not re.fullmatch(r"\w[\w.-]*", name) or name == ENGINE:
            raise NctrError(f"{name!r} cannot name a peer: use letters, digits, '.', '_' and '-', and not {ENGINE!r}")
        if (folder / f"{name}.key_secret").exists() or (folder / ALLOWED / f"{name}.key").exists():
            raise NctrError(f"{folder} already has a key for {name}, and a key is never replaced")
    (folder / ALLOWED).mkdir(parents=True, exist_ok=True)
    own = folder / f"{ENGINE}.key_secret"
    made = [] if own.exists() else [_write_pair(own, folder / f"{ENGINE}.key")]
    engine = Keys.read(own).public
    for name in dict.fromkeys(peers):
        made.append(_write_pair(folder / f"{name}.key_secret", folder / ALLOWED / f"{name}.key", engine))
    return made


def _write_pair(secret_path: Path, public_path: Path, engine: bytes = b"") -> Path:
    public, secret = zmq.curve_keypair()
    head = b"metadata\n" + (b'    engine-key = "%s"\n' % engine if engine else b"")
    head += b'curve\n    public-key = "%s"\n' % public
    with open(secret_path, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(head + b'    secret-key = "%s"\n' % secret)
    public_path.write_bytes(head)
    return secret_path


def _fields(path: Path) -> dict[str, bytes]:
    pairs = re.findall(rb'^\s*(public|secret|engine)-key\s*=\s*"([^"\s]{40})"', path.read_bytes(), re.MULTILINE)
    found = {name.decode(): key for name, key in pairs}
    if "public" not in found:
        raise NctrError(f"{path} is not a key file")
    return found
