"""Matches a file's header to a table's columns, whatever its letter case, order or spacing."""

import re
from collections.abc import Iterable, Sequence

from rowcall.config.file_pattern import FilePattern
from rowcall.config.files import FileTable
from rowcall.core.errors import RowcallError
from rowcall.core.names import DELETED, OUTDATED, data_columns, snake_case
from rowcall.warehouse.merge import DELETED_IN_FILE

UNNAMED = "unnamed_"


class NameCollision(RowcallError):
    pass


def _squashed(name: str) -> str:
    """`MOVIEID` shows no word break, and must still find `movie_id`."""
    return name.replace("_", "")


def _loosely(spelling: str) -> str:
    """Signs count, so that `Margin %` is not `Margin $`."""
    return re.sub(r"[\s_-]", "", spelling.casefold())


def is_delete_flag(cell: str) -> bool:
    return cell.strip().lower() == DELETED


class ColumnNames:
    """Remembers the names that it gives out, so that the files of one load agree."""

    def __init__(self, settings: FileTable, known: Iterable[str] = ()) -> None:
        """`known` are the columns that the table has already."""
        from_path = FilePattern(settings.files).columns
        self.declared = [name for name in settings.columns if name not in from_path]
        self.required = [
            name
            for name in dict.fromkeys([*settings.key, *settings.columns, *settings.period])
            if name not in from_path
        ]
        self._rename = settings.rename
        self._known: set[str] = set()
        self._by_squashed: dict[str, str] = {}
        self._remember(
            [*self.required, *settings.deleted_when, *(name for name in data_columns(known) if name != OUTDATED)]
        )
        self.numbered: dict[str, str] = {}
        """Spellings that differ and still give one name, each with the name that its place gave it."""

    def knows(self, name: str) -> bool:
        return name in self._known

    def has_required(self, cells: Sequence[str]) -> bool:
        wanted = {_squashed(name) for name in self.required}
        if not wanted or len(cells) < len(wanted):
            return False
        names = _with_numbers(self._renamed(cells))
        return wanted <= {_squashed(name) for name in [*names, *map(snake_case, filter(is_delete_flag, cells))]}

    def of_header(self, cells: Sequence[str]) -> list[str]:
        """A name that stands twice gets a number: `labels`, `labels_2`."""
        matched = self._matched(cells)
        names = _with_numbers(matched)
        for repeated in {name for name, given in zip(matched, names, strict=True) if name != given}:
            alike = [(cell, given) for cell, name, given in zip(cells, matched, names, strict=True) if name == repeated]
            if len(dict(alike)) == len(alike):
                self.numbered |= {cell.strip(): given for cell, given in alike}
        self._remember(names)
        return names

    def of_keys(self, keys: Sequence[str]) -> list[str]:
        """The keys of JSON objects have no order by which to number them."""
        names = self._matched(keys)
        first: dict[str, str] = {}
        for key, name in zip(keys, names, strict=True):
            if first.setdefault(name, key) != key:
                raise NameCollision(
                    f"its keys {first[name]!r} and {key!r} would both be named {name}. Give one another with `rename`."
                )
        self._remember(names)
        return names

    def by_position(self, width: int) -> list[str]:
        """For a file with no header."""
        return self.declared or self.of_header([f"column_{place}" for place in range(1, width + 1)])

    def _renamed(self, cells: Sequence[str]) -> list[str]:
        names = [_own_name(cell) or f"{UNNAMED}{place}" for place, cell in enumerate(cells, 1)]
        if not self._rename:
            return names
        spelled = [cell.strip() for cell in cells]
        numbered = _with_numbers(names)
        for old, new in self._rename.items():
            ways = ((old, spelled), (_loosely(old), list(map(_loosely, cells))), (old, numbered))
            wanted, among = next(((wanted, among) for wanted, among in ways if wanted in among), ways[0])
            names = [new if found == wanted else name for name, found in zip(names, among, strict=True)]
        return names

    def _matched(self, cells: Sequence[str]) -> list[str]:
        names = self._renamed(cells)
        present = set(names)
        alike = (self._by_squashed.get(_squashed(name), name) for name in names)
        return [
            name if name in self._known or other in present or DELETED_IN_FILE in (name, other) else other
            for name, other in zip(names, alike, strict=True)
        ]

    def _remember(self, names: Iterable[str]) -> None:
        for name in names:
            self._known.add(name)
            self._by_squashed.setdefault(_squashed(name), name)


def _own_name(cell: str) -> str:
    if is_delete_flag(cell):
        return DELETED_IN_FILE
    name = snake_case(cell)
    return name.lstrip("_") if name in (DELETED_IN_FILE, OUTDATED) else name


def _with_numbers(names: Sequence[str]) -> list[str]:
    taken, last = set(names), dict.fromkeys(names, 0)
    if len(taken) == len(names):
        return list(names)
    numbered = []
    for name in names:
        last[name] += 1
        while last[name] > 1 and f"{name}_{last[name]}" in taken:
            last[name] += 1
        numbered.append(name if last[name] == 1 else f"{name}_{last[name]}")
    return numbered
