import numpy as np
import pytest
import torch

from nctr import NctrError
from nctr.tools.training.export import export


def test_an_export_that_differs_from_pytorch_is_refused():
    class MindsItsBatch(torch.nn.Module):
        def forward(self, x):
            return x * int(x.shape[0])

    with pytest.raises(NctrError, match="does not match PyTorch"):
        export(MindsItsBatch(), {"x": np.ones((4, 2), np.float32)})
