"""Range profile classifiers. Each maps prepared profiles (rows, cells) to logits."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from nctr.engine.recognizers.hrrp.recognizer import HARMONICS

WINDOW, HOP = 32, 16


class Standardise(nn.Module):
    """Subtract the training set's mean and divide by its deviation; measured profiles can be very flat."""

    def __init__(self, mean: float, deviation: float) -> None:
        super().__init__()
        self.mean, self.gain = mean, 1 / max(deviation, 1e-6)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) * self.gain


class Compact(nn.Module):
    """The default. One small stack of convolutions looks closely at the middle, where the target has been
    put, and another takes in the whole window at a quarter of the resolution. Two dense layers follow.

    The aspect angle, where there is one, shifts the convolutions' channels and gates the first dense layer.
    """

    def __init__(
        self, cells: int, classes: int, standardise: Standardise, dropout: float = 0.1, aspect: bool = False
    ) -> None:
        super().__init__()
        self.standardise, self.dropout, hidden = standardise, nn.Dropout(dropout), 128
        self.pool = max(2 if cells <= 128 else 4, cells // 256)
        self.padding = -cells % (8 * self.pool)
        cells += self.padding
        close = min(cells, 256, max(64, cells // 32 * 8))
        self.middle = slice((cells - close) // 2, (cells + close) // 2)
        self.close, self.wide = _Halvings((32, 48, 64), aspect), _Halvings((16, 32, 32), aspect)
        self.dense = nn.Linear(close // 8 * 64 + cells // self.pool // 8 * 32, hidden)
        self.gate = nn.Linear(2 * HARMONICS, 2 * hidden) if aspect else None
        self.out = nn.Linear(hidden, classes)

    def forward(self, x: Tensor, aspect: Tensor | None = None) -> Tensor:
        x = self.standardise(x)[:, None, None]
        if self.padding:
            x = functional.pad(x, (self.padding // 2, self.padding - self.padding // 2))
        views = (
            self.close(x[..., self.middle], aspect),
            self.wide(functional.avg_pool2d(x, (1, self.pool)), aspect),
        )
        x = self.dense(self.dropout(torch.cat(views, dim=1)))
        if self.gate is not None:
            gain, shift = self.gate(aspect).chunk(2, dim=1)
            x = x * (1 + gain) + shift
        return self.out(self.dropout(x.relu()))


class _Halvings(nn.Module):
    """Convolutions of stride 2. They are two-dimensional, which has ONNX Runtime's fastest kernels."""

    def __init__(self, widths: tuple[int, ...], aspect: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        for before, after in pairwise((1, *widths)):
            kernel = 8 if before == 1 else 4
            convolution = nn.Conv2d(before, after, (1, kernel), (1, 2), (0, kernel // 2 - 1), bias=False)
            self.layers.append(nn.Sequential(convolution, nn.BatchNorm2d(after)))
        self.shifts = nn.ModuleList(nn.Linear(2 * HARMONICS, width) for width in widths[1:] if aspect)
        self.layers.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor, aspect: Tensor | None) -> Tensor:
        for number, layer in enumerate(self.layers):
            x = layer(x)
            if aspect is not None and number:
                x = x + self.shifts[number - 1](aspect)[:, :, None, None]
            x = x.relu()
        return x.flatten(1)


def _windows(x: Tensor) -> Tensor:
    """The sliding window: (rows, cells) to (rows, steps, WINDOW), with 15 steps for 256 cells."""
    cells = int(x.shape[1])
    hops = functional.pad(x, (0, (_steps(cells) + 1) * HOP - cells)).reshape(-1, _steps(cells) + 1, HOP)
    return torch.cat([hops[:, :-1], hops[:, 1:]], dim=2)


def _steps(cells: int) -> int:
    return max(1, -(-cells // HOP) - 1)


class CausalConvolution(nn.Module):
    """y[t] = sum over k < 3 of W_k x[t - k d], on (rows, steps, channels), as one matrix product.

    Taps that reach before the first step see only padding, so they are left out of the product.
    """

    def __init__(self, before: int, after: int, dilation: int, normalised: bool = True) -> None:
        super().__init__()
        self.dilation, self.taps = dilation, nn.Linear(3 * before, after)
        if normalised:
            nn.utils.parametrizations.weight_norm(self.taps)

    def forward(self, x: Tensor) -> Tensor:
        steps = int(x.shape[1])
        delays = [delay for delay in (self.dilation, 2 * self.dilation) if delay < steps]
        x = torch.cat([x, *(functional.pad(x[:, :-delay], (0, 0, delay, 0)) for delay in delays)], dim=2)
        return functional.linear(x, self.taps.weight[:, : int(x.shape[2])], self.taps.bias)


class TemporalBlock(nn.Module):
    """Two weight-normalised causal convolutions, each with ReLU and dropout, beside a shortcut."""

    def __init__(self, before: int, after: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.body = nn.Sequential(
            CausalConvolution(before, after, dilation), nn.ReLU(), nn.Dropout(dropout),
            CausalConvolution(after, after, dilation), nn.ReLU(), nn.Dropout(dropout),
        )  # fmt: skip
        self.shortcut = nn.Identity() if before == after else CausalConvolution(before, after, 1, normalised=False)

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


class AfBiTcn(nn.Module):
    """AF-BiTCN: logits = W flatten(TCN_f(windows(x)) + TCN_b(windows(reversed x))).

    The paper does not give its blocks. Shortcuts of kernel 3 and a flattened head give its parameter count.
    """

    WIDTHS, DILATIONS = (256, 128, 64, 64), (1, 2, 8, 16)

    def __init__(
        self, cells: int, classes: int, standardise: Standardise, dropout: float = 0.5,
        fusion: Literal["add", "concat", "product", "forward", "backward"] = "add",
    ) -> None:  # fmt: skip
        super().__init__()
        self.standardise, self.fusion = standardise, fusion
        self.reversed = {"forward": [False], "backward": [True]}.get(fusion, [False, True])
        blocks = list(zip(pairwise((WINDOW, *self.WIDTHS)), self.DILATIONS))
        self.directions = nn.ModuleList(
            nn.Sequential(*(TemporalBlock(*widths, dilation, dropout) for widths, dilation in blocks))
            for _ in self.reversed
        )
        self.out = nn.Linear(_steps(cells) * self.WIDTHS[-1] * (2 if fusion == "concat" else 1), classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.standardise(x)
        found = [tcn(_windows(x.flip(1) if back else x)) for tcn, back in zip(self.directions, self.reversed)]
        if self.fusion in ("add", "product"):
            found = [found[0] + found[1] if self.fusion == "add" else found[0] * found[1]]
        return self.out(torch.cat(found, dim=2).flatten(1))


class BiGru(nn.Module):
    """The paper's BiGRU baseline, at AF-BiTCN's widths. With `convolved`, CNN-BiGRU.

    The paper does not give CNN-BiGRU's front end; two convolutions of 256 channels come near its size.
    """

    def __init__(
        self,
        cells: int,
        classes: int,
        standardise: Standardise,
        dropout: float = 0.5,
        convolved: bool = False,
    ) -> None:
        super().__init__()
        self.standardise, self.dropout = standardise, nn.Dropout(dropout)
        self.front = nn.Sequential()
        if convolved:
            self.front.extend([CausalConvolution(WINDOW, 256, 1, False), nn.ReLU()])
            self.front.extend([CausalConvolution(256, 256, 1, False), nn.ReLU()])
        inputs = (256 if convolved else WINDOW, *(2 * width for width in AfBiTcn.WIDTHS))
        self.layers = nn.ModuleList(
            nn.GRU(before, width, batch_first=True, bidirectional=True) for before, width in zip(inputs, AfBiTcn.WIDTHS)
        )
        self.out = nn.Linear(_steps(cells) * inputs[-1], classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.front(_windows(self.standardise(x)))
        for layer in self.layers:
            x = layer(x)[0]
        return self.out(self.dropout(x.flatten(1)))


NETWORKS: dict[str, Callable[..., nn.Module]] = {
    "compact": Compact,
    "af-bitcn": AfBiTcn,
    "af-bitcn-concat": partial(AfBiTcn, fusion="concat"),
    "af-bitcn-product": partial(AfBiTcn, fusion="product"),
    "tcn-forward": partial(AfBiTcn, fusion="forward"),
    "tcn-backward": partial(AfBiTcn, fusion="backward"),
    "bigru": BiGru,
    "cnn-bigru": partial(BiGru, convolved=True),
}
