"""The learnt stand-in for a chaff cloud's solver: its RCS from the wind, the cartridge's angle and the time."""

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from nctr.engine.errors import NctrError
from nctr.engine.model import Model

Span = Annotated[list[float], Meta(min_length=2, max_length=2)]
OUTPUT = "rcs_m2"
ROUNDING = 1e-6


class Domain(msgspec.Struct, forbid_unknown_fields=True):
    """The least and the most of each input that was trained on."""

    wind_mps: Span
    wind_deg: Span  # from the line of sight
    cartridge_deg: Span  # above the horizontal
    time_s: Span  # since the release

    def spans(self) -> np.ndarray:
        return np.array(msgspec.structs.astuple(self))


CONDITIONS = Domain.__struct_fields__


class Surrogate:
    """A chaff bundle's model has two graphs side by side. This runs the one from `conditions` to `rcs_m2`."""

    def __init__(self, onnx: bytes, domain: Domain) -> None:
        self.domain, self._spans, self._model = domain, domain.spans(), Model(onnx, OUTPUT)
        inputs = self._model.session.get_inputs()
        self._idle = {one.name: np.zeros((0, one.shape[1]), np.float32) for one in inputs if one.name != "conditions"}

    def __call__(self, conditions: np.ndarray) -> np.ndarray:
        """The mean RCS in square metres for each row of CONDITIONS. A network knows nothing outside its data."""
        inside = (conditions >= self._spans[:, 0] - ROUNDING) & (conditions <= self._spans[:, 1] + ROUNDING)
        if not inside.all():
            row, column = np.argwhere(~inside)[0]
            low, high = self._spans[column]
            raise NctrError(
                f"{CONDITIONS[column]} is {conditions[row, column]:g}, "
                f"outside the {low:g} to {high:g} that the surrogate was trained on"
            )
        return self._model.session.run([OUTPUT], {"conditions": conditions.astype(np.float32), **self._idle})[0][:, 0]

    def curves(self, cases: np.ndarray, time_s: np.ndarray) -> np.ndarray:
        """The RCS (cases, times), where a case is a row of the first three CONDITIONS."""
        return self(at_times(cases, time_s)).reshape(len(cases), len(time_s))


def at_times(cases: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Rows of CONDITIONS for each case in turn at every time."""
    conditions = np.empty((len(cases), len(time_s), len(CONDITIONS)))
    conditions[..., :-1], conditions[..., -1] = cases[:, None], time_s
    return conditions.reshape(-1, len(CONDITIONS))
