"""The recognizers that are installed, nctr's own among them, and the topics that they read."""

import pkgutil
import sys
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple

from nctr.engine.errors import NctrError, described, suggest
from nctr.engine.recognizers import Declaration, Topic

GROUP = "nctr.recognizers"
EVIDENCE = Topic("evidence", main=("mass",), meta=("classes",))  # the engine reads this one itself


class Installed(NamedTuple):
    declarations: dict[str, Declaration]  # by name
    broken: dict[str, str]  # why each of the others cannot be loaded. It troubles only those who ask for it.
    topics: dict[str, Topic]
    meta_keys: frozenset[str]  # of all the topics
    columns: frozenset[str]  # and their optional columns

    def topic(self, kind: str) -> Topic:
        """A kind that nothing declares is read as plain rows of `x`."""
        return self.topics.get(kind) or Topic(kind)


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
    declarations, broken = {}, {}
    for entry in sorted(entry_points(group=GROUP), key=lambda one: (not one.value.startswith("nctr."), one.name)):
        try:
            declarations[entry.name] = _load(entry)
        except (Exception, SystemExit) as error:
            broken[entry.name] = described(error)
    topics = {EVIDENCE.name: EVIDENCE}
    for one in declarations.values():
        topics.setdefault(one.topic.name, one.topic)
    meta_keys = frozenset(key for topic in topics.values() for key in topic.meta)
    columns = frozenset(name for topic in topics.values() for name in topic.columns)
    return Installed(declarations, broken, topics, meta_keys, columns)


def _load(entry: EntryPoint) -> Declaration:
    """A class alone stands for a declaration of nothing more."""
    found = entry.load()
    if not isinstance(found, Declaration):
        found = Declaration(found, Topic(found.kind))
    if not (isinstance(found.topic, Topic) and isinstance(found.topic.name, str)):
        raise NctrError("its topic must be a Topic, with a name")
    return found
