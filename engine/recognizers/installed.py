"""The recognizers that are installed, nctr's own among them, and the topics that they read."""

import pkgutil
import sys
from collections.abc import Mapping
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple

from nctr.engine.errors import NctrError, described, suggest
from nctr.engine.recognizers import Declaration, Topic

GROUP = "nctr.recognizers"
EVIDENCE = Topic("evidence", main=("mass",), meta=("classes",), row_meta=())  # the engine reads this one itself
CONTROLS = {"end": Topic("end", row_meta=()), "link": Topic("link", main=("to",), meta=("how",), words=("how",))}


class Installed(NamedTuple):
    declarations: dict[str, Declaration]  # by name
    broken: dict[str, str]  # why each of the others cannot be loaded. It troubles only those who ask for it.
    topics: dict[str, Topic]
    own_meta: frozenset[str]  # the meta keys of nctr's own topics
    own_columns: frozenset[str]  # and their optional columns

    def topic(self, kind: str) -> Topic:
        """A kind that nothing declares is read as plain rows of `x`."""
        return self.topics.get(kind) or CONTROLS.get(kind) or Topic(kind)

    def meta_keys(self, kind: str) -> frozenset[str]:
        """The names that are meta in a file of this kind. A plug-in's names mean nothing in another kind's files."""
        return self.own_meta.union(self.topic(kind).meta)

    def columns(self, kind: str) -> frozenset[str]:
        return self.own_columns.union(self.topic(kind).columns)


def installed() -> Installed:
    return _scan(*sys.path)


def declaration(name: str) -> Declaration:
    if name not in installed().declarations:
        _scan.cache_clear()  # it may have been installed since
    found = installed()
    if name in found.broken:
        raise NctrError(f"recognizer {name!r} cannot be loaded: {found.broken[name]}")
    if name not in found.declarations:
        raise NctrError(f"no recognizer {name!r} is installed; {suggest(name, found.declarations)}")
    return found.declarations[name]


def resolved(declared: Any) -> Any:
    """A member of a `Declaration`, imported if it is given as "module:name"."""
    return pkgutil.resolve_name(declared) if isinstance(declared, str) else declared


@lru_cache(maxsize=1)
def _scan(*path: str) -> Installed:
    declarations, broken, own = {}, {}, [EVIDENCE]
    for entry in sorted(entry_points(group=GROUP), key=lambda one: (not _is_own(one), one.name)):
        try:
            declarations[entry.name] = _load(entry)
            own += [declarations[entry.name].topic] * _is_own(entry)
        except (Exception, SystemExit) as error:
            broken[entry.name] = described(error)
    topics = {EVIDENCE.name: EVIDENCE}
    for one in declarations.values():
        topics.setdefault(one.topic.name, one.topic)
    own_meta = frozenset(key for topic in own for key in topic.meta)
    return Installed(declarations, broken, topics, own_meta, frozenset(name for one in own for name in one.columns))


def _is_own(entry: EntryPoint) -> bool:
    return entry.value.startswith("nctr.")


def _load(entry: EntryPoint) -> Declaration:
    """A class alone stands for a declaration of nothing more. What every command reads of it is checked."""
    found = entry.load()
    if not isinstance(found, Declaration):
        found = Declaration(found, Topic(found.kind))
    if not (isinstance(found.topic, Topic) and isinstance(found.topic.name, str) and found.topic.main):
        raise NctrError("its topic must be a Topic, with a name and a main column")
    if not set(map(type, found.topic.row_meta or ())) <= {str} or isinstance(found.topic.row_meta, str):
        raise NctrError("row_meta must be a tuple of names")
    for part, sorts in ((found.topic, tuple | list), (found, Mapping)):
        for name, default in part._field_defaults.items():
            value = getattr(part, name)
            if isinstance(default, sorts) and not (isinstance(value, sorts) and set(map(type, value)) <= {str}):
                raise NctrError(f"{name} must be a {'mapping from' if sorts is Mapping else 'tuple of'} names")
    return found
