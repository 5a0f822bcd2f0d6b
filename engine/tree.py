"""The class tree. Its nodes are the only focal sets, and its root is ignorance."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from nctr.engine.errors import NctrError

UNKNOWN = "unknown"  # the root's name

Table = Mapping[str, Sequence[str]]  # a class and its children; a class that is nobody's child is under the root

NODE = np.dtype(
    [
        ("parent", "i4"),
        ("column", "i4"),  # a leaf's place in `leaves`, else -1
        ("per_leaf", "f8"),  # 1 / the number of leaves at or under the node
        ("net", "f8"),  # 1 - the number of children: all the masses add up to sum(net * q)
    ],
    align=True,
)


class ClassTree:
    """Nodes are numbered depth first from the root, 0, so a parent always comes before its children."""

    def __init__(self, *tables: Table) -> None:
        parents = _parents(tables)
        self._children: dict[str, list[str]] = {name: [] for name in (UNKNOWN, *parents)}
        for name, parent in parents.items():
            self._children[parent].append(name)
        self.names: list[str] = []
        pending = [UNKNOWN]
        while pending:
            self.names.append(pending.pop())
            pending += reversed(self._children[self.names[-1]])
        self.index = {name: number for number, name in enumerate(self.names)}
        if looped := [name for name in parents if name not in self.index]:
            raise NctrError(f"class {looped[0]!r} is in or under a loop of classes that contain each other")
        if not parents:
            raise NctrError("there are no classes: load a model, or list them under [classes]")
        self.leaves = [name for name in self.names if not self._children[name]]
        self.parent = np.array([0] + [self.index[parents[name]] for name in self.names[1:]])

        self.nodes = np.zeros(len(self.names), NODE)
        self.nodes["parent"] = self.parent
        self.nodes["net"] = [1 - len(self._children[name]) for name in self.names]
        is_leaf = self.nodes["net"] == 1
        self.nodes["column"] = np.where(is_leaf, np.cumsum(is_leaf) - 1, -1)
        self.nodes["per_leaf"] = 1 / self.gather(is_leaf.astype(float))

    def __len__(self) -> int:
        return len(self.names)

    def children(self, name: str) -> list[str]:
        return self._children[name]

    def lineage(self, name: str) -> list[str]:
        """The class and its ancestors, without the root."""
        node, names = self.index[name], []
        while node:
            names.append(self.names[node])
            node = self.parent[node]
        return names

    def gather(self, values: np.ndarray) -> np.ndarray:
        """Sum `values` (..., nodes) over each node's subtree: this turns masses into beliefs."""
        totals = values.copy()
        for node in range(len(self) - 1, 0, -1):
            totals[..., self.parent[node]] += totals[..., node]
        return totals

    def place(self, values: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Values (..., names) of some of the nodes as (..., nodes), with 0 for the others."""
        placed = np.zeros((*values.shape[:-1], len(self)))
        placed[..., [self.index[name] for name in names]] = values
        return placed

    def inherit(self, values: np.ndarray) -> np.ndarray:
        """Raise each of `values` (..., nodes) to its parent's, in place, as a new class's commonality must be."""
        for node, parent in enumerate(self.parent):
            np.maximum(values[..., node], values[..., parent], out=values[..., node])
        return values

    def leaves_under(self, names: Sequence[str] | np.ndarray) -> np.ndarray:
        """For each name, which leaves are it or lie under it (names, leaves). None do for a name not here."""
        distinct, places = np.unique(names, return_inverse=True)
        lineages = [{UNKNOWN, *self.lineage(leaf)} for leaf in self.leaves]
        under = [[name in lineage for lineage in lineages] for name in distinct.tolist()]
        return np.array(under, bool).reshape(len(distinct), len(self.leaves))[places]

    def table(self, classes: Iterable[str] | None = None) -> dict[str, list[str]]:
        """The tree as it would be declared, or only the part that leads to `classes`."""
        kept = {name for one in classes or self.leaves for name in self.lineage(one)}
        table = {name: [c for c in self._children[name] if c in kept] for name in self.names if name in kept}
        return {name: below for name, below in table.items() if below or name in self._children[UNKNOWN]}


def _parents(tables: Iterable[Table]) -> dict[str, str]:
    parents: dict[str, str] = {}
    for table in tables:
        for parent, children in table.items():
            parents.setdefault(parent, UNKNOWN)
            for child in children:
                if parents.get(child, UNKNOWN) not in (UNKNOWN, parent):
                    raise NctrError(f"class {child!r} is under both {parents[child]!r} and {parent!r}")
                parents[child] = parent
    for reserved in (UNKNOWN, ""):
        if reserved in parents:
            raise NctrError(f"{reserved!r} cannot be the name of a class")
    return parents
