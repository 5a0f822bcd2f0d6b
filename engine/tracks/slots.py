"""Small numbers for names, and the arrays that are indexed by them."""

import itertools
from collections.abc import Iterable

import numpy as np


def grown(array: np.ndarray, rows: int) -> np.ndarray:
    """`array` if it has `rows` rows, or else a copy with zeros added, at least twice as long."""
    if len(array) >= rows:
        return array
    larger = np.zeros((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def filled(dtype: np.dtype, columns: dict[str, np.ndarray]) -> np.ndarray:
    """Records with the columns that they have a field for, and zeros in their other fields."""
    records = np.zeros(len(next(iter(columns.values()))), dtype)
    for name in columns.keys() & set(dtype.names or ()):
        records[name] = columns[name]
    return records


class Numbering(dict):
    """Gives each new key the next small number, and reuses the numbers of keys that were dropped."""

    def __init__(self) -> None:
        self.keys_by_number: list = []
        self._spare: list[int] = []

    def __missing__(self, key: object) -> int:
        if self._spare:
            number = self._spare.pop()
            self.keys_by_number[number] = key
        else:
            number = len(self.keys_by_number)
            self.keys_by_number.append(key)
        self[key] = number
        return number

    @classmethod
    def of(cls, keys: Iterable) -> "Numbering":
        """One in which these distinct keys are numbered in their order."""
        numbering = cls()
        numbering.keys_by_number = list(keys)
        numbering.update(zip(numbering.keys_by_number, itertools.count()))
        return numbering

    def drop(self, number: int) -> None:
        del self[self.keys_by_number[number]]
        self.keys_by_number[number] = None
        self._spare.append(number)
