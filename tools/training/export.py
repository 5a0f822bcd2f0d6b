"""From a PyTorch network to an ONNX model that is shown to give the same scores."""

import io
import warnings

import numpy as np
import torch
from torch import nn

from nctr.engine.errors import NctrError
from nctr.engine.model import Model, agree
from nctr.tools.training.loop import Inputs, predict

OPSET = 17
CHECKED_BATCHES = (1, 2, 7, 64)


def export(network: nn.Module, examples: Inputs) -> bytes:
    """One file, with any number of rows. `examples` are real inputs to check it on, in `forward`'s order."""
    traced = {name: torch.from_numpy(np.take(x, range(3), axis=0, mode="wrap")) for name, x in examples.items()}
    file = io.BytesIO()
    # Not the dynamo exporter: it may fix a GRU's batch size, and it writes this machine's paths into the model.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(), (), file, kwargs=traced,  # type: ignore[arg-type]
            input_names=list(traced), output_names=["scores"], opset_version=OPSET, dynamo=False,
            dynamic_axes={name: {0: "rows"} for name in (*traced, "scores")},
        )  # fmt: skip
    exported = file.getvalue()
    model = Model(exported)
    for size in CHECKED_BATCHES:
        batch = {name: np.take(x, range(size), axis=0, mode="wrap") for name, x in examples.items()}
        if not agree(model(batch), predict(network, batch)):
            raise NctrError(f"the exported model does not match PyTorch on a batch of {size}")
    return exported
