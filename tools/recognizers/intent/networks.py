"""Intention classifiers. Each maps windows (rows, FRAMES, FEATURES) to logits."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from nctr.engine.recognizers.intent.features import FEATURES, FRAMES

INPUTS = len(FEATURES)


class Network(nn.Module):
    """Standardises each feature for one of NETWORKS. A feature that never varied in `frames` (rows, FEATURES)
    is ignored, since nothing can have been learnt of it."""

    mean: Tensor
    gain: Tensor

    def __init__(self, arch: str, classes: int, frames: np.ndarray) -> None:
        super().__init__()
        deviation = frames.std(axis=0, dtype=float)
        gain = (deviation > 1e-5) / np.maximum(deviation, 0.1)
        self.register_buffer("mean", torch.tensor(frames.mean(axis=0, dtype=float), dtype=torch.float32))
        self.register_buffer("gain", torch.tensor(gain, dtype=torch.float32))
        self.body = NETWORKS[arch](classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.body((x - self.mean) * self.gain)


class Compact(nn.Module):
    """The default. Frames already hold their rates of change, so two dense layers look at each by itself and at
    its place in the window. Their mean, their maximum and the newest go to two more."""

    def __init__(self, classes: int, width: int = 64) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(INPUTS, width), nn.Linear(width, width)
        self.place = nn.Parameter(torch.zeros(FRAMES, width))
        self.head = nn.Sequential(nn.Linear(3 * width, 2 * width), nn.ReLU(), nn.Linear(2 * width, classes))

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.first(x)
        hidden = self.second((hidden + self.place.to(hidden.dtype)).relu()).relu()
        return self.head(torch.cat([hidden.mean(dim=1), hidden.amax(dim=1), hidden[:, -1]], dim=1))


class GruFcn(nn.Module):
    """Ding and Song's network: one GRU layer beside three convolutions, each with batch normalisation and ReLU,
    whose output is averaged over time. The paper does not give the GRU's width."""

    def __init__(self, classes: int, width: int = 32) -> None:
        super().__init__()
        self.gru, self.dropout = nn.GRU(INPUTS, width, batch_first=True), nn.Dropout(0.2)
        layers: list[nn.Module] = []
        for (before, after), size in zip(pairwise((INPUTS, 128, 256, 128)), (8, 5, 3)):
            same = nn.ConstantPad1d(((size - 1) // 2, size // 2), 0.0)
            layers += [same, nn.Conv1d(before, after, size, bias=False), nn.BatchNorm1d(after), nn.ReLU()]
        self.fcn, self.out = nn.Sequential(*layers), nn.Linear(width + 128, classes)

    def forward(self, x: Tensor) -> Tensor:
        recurrent = self.dropout(self.gru(x)[0][:, -1])
        return self.out(torch.cat([recurrent, self.fcn(x.transpose(1, 2)).mean(dim=2)], dim=1))


class Lstm(nn.Module):
    """The paper's baseline: one layer, read at its last step."""

    def __init__(self, classes: int, width: int = 128) -> None:
        super().__init__()
        self.lstm, self.out = nn.LSTM(INPUTS, width, batch_first=True), nn.Linear(width, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.lstm(x)[0][:, -1])


NETWORKS: dict[str, Callable[[int], nn.Module]] = {"compact": Compact, "gru-fcn": GruFcn, "lstm": Lstm}
