"""A one-to-many map."""

from collections.abc import Hashable
from typing import TypeVar

_T = TypeVar("_T")


class Index(dict[Hashable, set[_T]]):
    """Things by key. A key is kept only while something has it."""

    def enter(self, key: Hashable, thing: _T) -> None:
        if key in self:
            self[key].add(thing)
        else:
            self[key] = {thing}

    def leave(self, key: Hashable, thing: _T) -> None:
        self[key].remove(thing)
        if not self[key]:
            del self[key]
