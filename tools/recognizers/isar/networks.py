"""The image classifiers: nctr's compact default, and the four networks of Jung and Ha's paper.

Each takes `x`, chips (rows, SIZE, SIZE) of uint8, and `size`, the (rows, 2) of `chip.size_features`. The
paper's images have axes in metres, so its networks see an aircraft's size too.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from nctr.engine.errors import NctrError
from nctr.engine.recognizers.isar.imaging.chip import SIZE

FROM_TIMM = ("vgg16", "vgg19", "resnet50")


class Classifier(nn.Module):
    """A convolutional trunk, and a head that joins its features with the chip's size."""

    def __init__(
        self, trunk: nn.Module, features: int, classes: int, *, hidden: int = 128, mirrored: bool = False
    ) -> None:
        super().__init__()
        self.trunk, self.mirrored = trunk.to(memory_format=torch.channels_last), mirrored  # type: ignore[call-overload]
        self.shape = nn.Sequential(nn.Dropout(0.1), nn.Linear(features, hidden), nn.BatchNorm1d(hidden))
        self.size = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, hidden))
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, classes))

    def forward(self, x: Tensor, size: Tensor) -> Tensor:
        x = x.float()[:, None] / 64 - 1
        if self.training or not self.mirrored:
            return self._scores(x, size)
        # Neither the sign of Doppler nor that of range says anything, so all four are averaged.
        views = torch.cat([x, x.flip(2), x.flip(3), x.flip(2, 3)])
        return self._scores(views, size.repeat(4, 1)).unflatten(0, (4, -1)).mean(0)

    def _scores(self, x: Tensor, size: Tensor) -> Tensor:
        return self.head(self.shape(self.trunk(x).flatten(1)) + self.size(size))


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    padding = (kernel - stride + 1) // 2
    return [nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)]


def compact(classes: int) -> Classifier:
    """Strided from the first layer on: at full size, moving activations costs more than the arithmetic."""
    trunk = nn.Sequential(
        *_convolution(1, 16, 4, stride=2),
        *_convolution(16, 32, stride=2),
        _Residual(*_convolution(32, 32)),
        *_convolution(32, 64, stride=2),
        _Residual(*_convolution(64, 64)),
        _Residual(*_convolution(64, 64)),
        *_convolution(64, 96, stride=2),
        _Residual(*_convolution(96, 96)),
    )
    return Classifier(trunk, 96 * (SIZE // 16) ** 2, classes, mirrored=True)


def cnn4(classes: int) -> Classifier:
    """Four 3 x 3 convolutions, each with ReLU and max pooling. The paper does not give the widths."""
    widths = (1, 16, 32, 64, 64)
    layers = [
        layer
        for inputs, outputs in pairwise(widths)
        for layer in (nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(True))
    ]
    return Classifier(nn.Sequential(*layers), widths[-1] * (SIZE // 16) ** 2, classes)


def from_timm(name: str, classes: int, pretrained: bool, pixels: int) -> Classifier:
    """VGG16, VGG19 or ResNet-50 without its dense layers, as in the paper, on the chip enlarged to `pixels`."""
    timm = _import_timm()
    try:
        backbone = timm.create_model(name, pretrained=pretrained, in_chans=1, features_only=True, out_indices=[-1])
    except Exception as error:  # the hub's errors share no narrower base
        raise NctrError(f"cannot fetch the pretrained {name}: {' '.join(str(error).split())}") from None
    trunk = nn.Sequential(nn.Upsample(size=pixels, mode="bilinear"), _LastFeatures(backbone))
    return Classifier(trunk, backbone.feature_info.channels()[-1], classes)


class _LastFeatures(nn.Module):
    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, x: Tensor) -> Tensor:
        return self.backbone(x)[-1].mean((2, 3))


def _import_timm() -> Any:
    try:
        import timm
    except ImportError:
        raise NctrError("this network comes from timm: pip install timm") from None
    except RuntimeError as error:  # timm imports torchvision, which fails if it was built for another PyTorch
        raise NctrError(f"timm cannot be imported ({error}); install PyTorch and torchvision of one build") from None
    return timm


def build(arch: str, classes: int, pretrained: bool = False, pixels: int = SIZE) -> Classifier:
    if arch in FROM_TIMM:
        return from_timm(arch, classes, pretrained, pixels)
    return {"compact": compact, "cnn4": cnn4}[arch](classes)
