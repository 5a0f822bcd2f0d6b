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


def allowed_keys(folder: Path) -> tuple[dict[bytes, str], list[str]]:
    """The public keys in a folder, each with its file's name, and a line about each thing that could not be read."""
    try:
        paths = sorted(path for path in folder.iterdir() if path.name.endswith(".key"))
    except (FileNotFoundError, NotADirectoryError):
        return {}, [f"{folder} is not a folder of allowed keys; `nctr keygen` makes one"]
    except OSError as error:
        return {}, [_unreadable(folder, error)]
    names, errors = {}, []
    for path in paths:
        try:
            names[_fields(path)["public"]] = path.stem
        except NctrError as error:
            errors.append(str(error))
    return names, errors


def generate(folder: Path, peers: list[str]) -> list[Path]:
    """Make the engine's keys unless they are there, and a pair for each peer. Returns the secret files made."""
    for name in peers:
        if not re.fullmatch(r"\w[\w.-]*", name) or name == ENGINE:
            raise NctrError(f"{name!r} cannot name a peer: use letters, digits, '.', '_' and '-', and not {ENGINE!r}")
        if (folder / f"{name}.key_secret").exists() or (folder / ALLOWED / f"{name}.key").exists():
            raise NctrError(f"{folder} already has a key for {name}, and a key is never replaced")
    (folder / ALLOWED).mkdir(parents=True, exist_ok=True)
    own, public = folder / f"{ENGINE}.key_secret", folder / f"{ENGINE}.key"
    made = [] if own.exists() else [_write_pair(own, public)]
    # The secret file may have been handed over to the user that runs the engine.
    engine = Keys.read(own).public if os.access(own, os.R_OK) else _fields(public)["public"]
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
    try:
        text = path.read_bytes()
    except OSError as error:
        raise NctrError(_unreadable(path, error)) from None
    pairs = re.findall(rb'^\s*(public|secret|engine)-key\s*=\s*"([^"\s]{40})"', text, re.MULTILINE)
    found = {name.decode(): key for name, key in pairs}
    if "public" not in found:
        raise NctrError(f"{path} is not a key file")
    return found


def _unreadable(path: Path, error: OSError) -> str:
    user = f" as user {os.geteuid()}" if isinstance(error, PermissionError) else ""
    return f"cannot read {path}{user}: {error.strerror}"
