"""Tuples that also index by name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, ClassVar, SupportsIndex, TypeVar, overload

import numpy as np

from ..errors import NotFoundError

T = TypeVar("T")
Names = tuple[str, ...]

_MOST_NAMES_LISTED = 12
_item: Any = tuple.__getitem__


def positions_by_name(names: Iterable[str]) -> dict[str, int | None]:
    """Where each name stands, or None for one that stands twice."""
    positions: dict[str, int | None] = {}
    for position, name in enumerate(names):
        positions[name] = None if name in positions else position
    return positions


def find(positions: dict[str, int | None], count: int, key: object, what: str) -> int:
    """The position among `count` things of the one that `key` names or numbers."""
    if isinstance(key, str):
        position = positions.get(key)
        if position is not None:
            return position
        if key in positions:
            raise NotFoundError(f"More than one {what} is named {key!r}. Use its number instead.")
        listed = ", ".join(map(repr, list(positions)[:_MOST_NAMES_LISTED])) or "none"
        more = " and more" if len(positions) > _MOST_NAMES_LISTED else ""
        raise NotFoundError(f"No {what} is named {key!r}. The names are: {listed}{more}.")
    if isinstance(key, (int, np.integer)) and 0 <= key < count:
        return int(key)
    raise NotFoundError(f"There is no {what} {key!r}. Use a name, or a number below {count}.")


class Named(tuple[T, ...]):
    """A tuple whose items can also be looked up by name."""

    __slots__ = ()
    # Each set of names has a subclass, so that an instance costs no more than a tuple.
    names: ClassVar[Names] = ()
    _aliases: ClassVar[tuple[tuple[str, int], ...]] = ()
    _positions: ClassVar[dict[str, int | None]] = {}
    _what: ClassVar[str] = "item"

    @overload
    def __getitem__(self, key: SupportsIndex | str, /) -> T: ...
    @overload
    def __getitem__(self, key: slice, /) -> tuple[T, ...]: ...
    def __getitem__(self, key: Any, /) -> T | tuple[T, ...]:
        try:
            item: T = _item(self, self._positions[key] if type(key) is str else key)
        except (TypeError, LookupError):
            item = _item(self, self.position(key))
        return item

    def __contains__(self, key: object) -> bool:
        return key in self._positions if isinstance(key, str) else super().__contains__(key)

    @classmethod
    def position(cls, key: object) -> int:
        """The position of the item with this name or position."""
        return find(cls._positions, len(cls.names), key, cls._what)

    def keys(self) -> Names:
        return self.names

    def items(self) -> Iterator[tuple[str, T]]:
        return zip(self.names, self, strict=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._what, self.names, self._aliases, tuple(self))


@lru_cache(maxsize=256)
def named_type(
    what: str, names: Names, aliases: tuple[tuple[str, int], ...] = ()
) -> type[Named[Any]]:
    """The `Named` subclass for these names. `aliases` are further names for some positions."""
    own = positions_by_name(names)
    positions = own | {alias: position for alias, position in aliases if own.get(alias) is None}
    fields = {"names": names, "_aliases": aliases, "_positions": positions, "_what": what}
    return type("Named", (Named,), {"__slots__": (), **fields})


def _restore(
    what: str, names: Names, aliases: tuple[tuple[str, int], ...], items: tuple[T, ...]
) -> Named[T]:
    return named_type(what, names, aliases)(items)
