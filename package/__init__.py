"""nctr tells you what each tracked object is, how sure that is, and why."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# ONNX Runtime uploads usage data unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from nctr.adapters.sensor import Sensor
    from nctr.adapters.subscriber import Subscriber
    from nctr.engine.block import Block
    from nctr.engine.config import Config
    from nctr.engine.core import Engine
    from nctr.engine.errors import NctrError
    from nctr.engine.results import Results

__all__ = ["Block", "Config", "Engine", "NctrError", "Results", "Sensor", "Subscriber"]

# Imported on first use, so that a sensor or `nctr --help` loads neither numba nor ONNX Runtime.
_MODULES = {
    "Block": "engine.block",
    "Config": "engine.config",
    "Engine": "engine.core",
    "NctrError": "engine.errors",
    "Results": "engine.results",
    "Sensor": "adapters.sensor",
    "Subscriber": "adapters.subscriber",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'nctr' has no attribute {name!r}")
    return getattr(importlib.import_module(f"nctr.{_MODULES[name]}"), name)
