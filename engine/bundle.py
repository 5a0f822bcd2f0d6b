"""A bundle: one ONNX model, and everything needed to feed it and to weigh what it says."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from nctr.engine.errors import NctrError
from nctr.engine.transport.wire import Array

FORMAT = 1

Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0)]


class Calibration(msgspec.Struct, frozen=True, kw_only=True):
    """How scores become mass, and how that mass adds up over time. Fitted on held-out tracks."""

    temperature: Positive = 1.0
    # Familiarity is sigmoid(bias + weights . cues), with the cues of `masses.novelty_cues`.
    novelty_bias: float = 7.0
    novelty_weights: list[float] = []
    # For a parent class, the share of its mass that goes on to its children; 1 where it is absent.
    separability: dict[str, Share] = {}
    reliability: Annotated[float, Meta(ge=0, le=0.999)] = 0.95
    correlation: Share = 0.5  # between the errors of two looks at one object
    look_change: Positive = 1.0  # the squared distance between looks that makes a wholly new one
    aspect_change_deg: Positive = 10.0  # and the turn that does


class Trust(msgspec.Struct, frozen=True):
    """How far a channel's evidence is believed. The default is for another system's verdicts, which never
    add up, since that system has its own memory."""

    reliability: Share = 1.0
    correlation: Share = 1.0
    from_echoes: bool = False
    version: str = ""  # of the bundle


class Reference(msgspec.Struct, frozen=True):
    """A few rows and the scores that they had when the bundle was made."""

    inputs: dict[str, Array]
    output: Array


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of model.json."""

    format: int = FORMAT
    recognizer: str
    classes: list[str]  # the node that each score stands for; "unknown" is allowed
    tree: dict[str, list[str]]
    accepts: dict[str, Any]  # the recognizer declares these keys
    preprocessing: dict[str, Any]  # and these
    output: str | None = None  # the model's output that holds the scores; the first by default
    probabilities: bool = False  # whether the scores are probabilities, and not logits
    calibration: Calibration = field(default_factory=Calibration)
    training: dict[str, Any] = {}
    sha256: str
    reference: Reference


@dataclass(frozen=True)
class Bundle:
    name: str
    manifest: Manifest
    onnx: bytes

    @property
    def version(self) -> str:
        return f"{self.name}@{self.manifest.sha256[:8]}"

    @classmethod
    def parse(cls, name: str, manifest_json: bytes, onnx: bytes) -> "Bundle":
        try:
            stated = msgspec.json.decode(manifest_json, type=dict).get("format")
            if stated != FORMAT:
                raise NctrError(f"bundle {name} has format {stated}, and this nctr reads {FORMAT}")
            manifest = msgspec.json.decode(manifest_json, type=Manifest)
        except msgspec.DecodeError as error:
            raise NctrError(f"bundle {name}: model.json: {error}") from None
        if hashlib.sha256(onnx).hexdigest() != manifest.sha256:
            raise NctrError(f"bundle {name}: model.onnx does not match the checksum in model.json")
        return cls(name, manifest, onnx)

    @classmethod
    def read(cls, folder: str | Path) -> "Bundle":
        folder = Path(folder)
        paths = [folder / "model.json", folder / "model.onnx"]
        if missing := [path.name for path in paths if not path.is_file()]:
            raise NctrError(f"{folder} is not a bundle: a folder with {' and '.join(missing)} was expected")
        return cls.parse(folder.resolve().name, *(path.read_bytes() for path in paths))

    def manifest_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self.manifest), indent=1) + b"\n"
