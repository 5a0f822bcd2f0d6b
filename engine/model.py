"""A bundle's model, running in ONNX Runtime."""

from collections.abc import Mapping

import numpy as np
import onnxruntime

from nctr.engine.bundle import Bundle
from nctr.engine.errors import NctrError

# A run has about this much input, so that its activations stay in the processor's cache.
CHUNK_BYTES, LEAST_ROWS, MOST_ROWS = 2**17, 32, 128
TOLERANCE = 1e-3  # of a score, between machines, as a share of the largest score


class Model:
    """One session on one thread, which makes a row's scores the same in any batch."""

    def __init__(self, onnx: bytes, output: str | None = None, probabilities: bool = False) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4  # errors are raised, and need not be printed as well
        try:
            self.session = onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise NctrError(f"ONNX Runtime cannot load the model: {_one_line(error)}") from None
        self._outputs = [output or self.session.get_outputs()[0].name]
        self._probabilities = probabilities
        self._one_at_a_time = any(given.shape[:1] == [1] for given in self.session.get_inputs())

    @classmethod
    def checked(cls, bundle: Bundle) -> "Model":
        """The bundle's model, once it has reproduced its reference scores on this machine."""
        manifest = bundle.manifest
        try:
            model = cls(bundle.onnx, manifest.output, manifest.probabilities)
            expected = manifest.reference.output.numpy()
            found = model({name: array.numpy() for name, array in manifest.reference.inputs.items()})
        except NctrError as error:
            raise NctrError(f"bundle {bundle.name}: {error}") from None
        if found.shape != (len(expected), len(manifest.classes)) or not agree(found, expected):
            raise NctrError(f"bundle {bundle.name}: the model does not reproduce its reference scores")
        return model

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """Logits (rows, classes) as float32."""
        first = next(iter(inputs.values()))
        rows = len(first)
        size = 1 if self._one_at_a_time else min(max(CHUNK_BYTES * rows // max(first.nbytes, 1), LEAST_ROWS), MOST_ROWS)
        chunks = [inputs]
        if rows > size:
            starts = range(0, rows, size)
            chunks = [{name: array[start : start + size] for name, array in inputs.items()} for start in starts]
        try:
            parts = [self.session.run(self._outputs, chunk)[0] for chunk in chunks]
        except Exception as error:
            raise NctrError(f"ONNX Runtime cannot run the model: {_one_line(error)}") from None
        scores = (parts[0] if len(parts) == 1 else np.concatenate(parts)).astype(np.float32, copy=False)
        return np.log(np.maximum(scores, np.float32(1e-6))) if self._probabilities else scores


def agree(found: np.ndarray, expected: np.ndarray) -> bool:
    """Whether two sets of scores differ by no more than rounding."""
    limit = TOLERANCE * max(1.0, float(np.abs(expected).max()))
    return found.shape == expected.shape and bool(np.abs(found - expected).max() <= limit)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
