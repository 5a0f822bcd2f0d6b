"""How the training of a network begins and ends."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nctr.engine.bundle import Bundle
from nctr.tools.training.bundling import check_destination, make_bundle, write_bundle


class Run:
    """A training whose bundle goes to `out`. Until then, `checkpoints` is a folder there to `resume` from.

    Small networks gain nothing from more than one thread, and with one a seed repeats.
    """

    def __init__(self, out: Path, resume: bool = False, one_thread: bool = True) -> None:
        check_destination(out)
        self._out, self.checkpoints = out, out / "checkpoints.nctr"
        if one_thread:
            torch.set_num_threads(1)
        if not resume:
            shutil.rmtree(self.checkpoints, ignore_errors=True)

    def finish(self, onnx: bytes, examples: dict[str, np.ndarray], **manifest: Any) -> Bundle:
        """Write the bundle that `make_bundle` makes of these."""
        bundle = make_bundle(self._out.resolve().name, onnx, examples, **manifest)
        write_bundle(self._out, bundle)
        shutil.rmtree(self.checkpoints, ignore_errors=True)
        return bundle
