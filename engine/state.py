"""An engine's tracks and their evidence, as a snapshot holds them."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from nctr.engine.wire import Array


class Stored(msgspec.Struct):
    """An object's arrays, field by field, so that a release can add a field or lay them out anew."""

    arrays: dict[str, dict[str, Array]]  # the field is "" in a plain array
    names: dict[str, list[Any]]  # what the numbers in them stand for

    @classmethod
    def of(cls, owner: object, attributes: Iterable[str], **names: list[Any]) -> "Stored":
        arrays = {}
        for attribute in attributes:
            array = getattr(owner, attribute)
            fields = {name: array[name] for name in array.dtype.names or ()} or {"": array}
            arrays[attribute.lstrip("_")] = {name: Array.of(values) for name, values in fields.items()}
        return cls(arrays, {name: list(keys) for name, keys in names.items()})

    def fill(self, owner: object, attributes: Iterable[str]) -> None:
        for attribute in attributes:
            fields = self.arrays[attribute.lstrip("_")]
            array = np.zeros(next(iter(fields.values())).shape, getattr(owner, attribute).dtype)
            for name, values in fields.items():
                (array[name] if name else array)[...] = values.numpy()
            setattr(owner, attribute, array)


class State(msgspec.Struct):
    trees: dict[str, dict[str, list[str]]]  # by frame
    table: Stored
    fusions: dict[str, Stored]  # by frame

    def tracks(self) -> set[str]:
        return set(self.table.names["tracks"]) - {None}
