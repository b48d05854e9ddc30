"""Notices an object that is no row but holds the rows, as the answer of an API does."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from rowcall.core.names import snake_case
from rowcall.core.wording import listed
from rowcall.sources.files.formats.block import Reading, Unclear
from rowcall.sources.files.formats.json_records import WHOLE_OBJECT

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*+\{")
_EMPTY_ARRAY = re.compile(rb"\[\s*+\]")
_HOLDS_ROWS = ("data", "results", "records", "rows", "value", "hits", "features", "entries", "result", "response")
_ABOUT_THE_ANSWER = re.compile(
    r"(.*_)?(count|total|next|prev|previous|pages?|paging|pagination|cursor|token|offset|limit|size|more|meta|metadata"
    r"|links?|success|ok|errors?|took|context|request)(_.*)?|status|object|message|version|kind|url"
)
_IS_ID = re.compile(r"(?!(request|trace|correlation)_)(.*_)?id")
_DEPTH = 3
_COMPARED = 20
_MOST_LISTS = 50
_LARGEST_SEARCHED = 64 << 20


def check_not_wrapped(records: Sequence[Any], reading: Reading, *, is_alone: bool) -> None:
    """`records` are a file's first; `is_alone` says that the file is one object."""
    paths = {_path_to_rows(record, reading, is_alone) for record in records[:_COMPARED] if len(record)}
    if len(paths) == 1 and (path := paths.pop()):
        lists = _lists(next(filter(len, records)), _DEPTH)
        if len(lists) > 1:  # Whichever is the longest, every file must name the same one.
            path = min(lists, key=lambda path: (path.rpartition(".")[2].lower() not in _HOLDS_ROWS, path))
            raise Unclear(
                f"it holds several lists of rows ({listed(lists)})",
                f'Set `records: {path}` and give each other list a table, or `records: "{WHOLE_OBJECT}"` if '
                "each whole object is a row.",
                {"records": path},
            )
        raise Unclear(
            f"its rows seem to stand under the key {path}",
            f'Set `records: {path}`, or `records: "{WHOLE_OBJECT}"` if each whole object is a row.',
            {"records": path},
        )


def note_other_lists(document: Any, reading: Reading) -> None:
    """Notes the lists of objects beside the one that `records` names."""
    taken = reading.settings.records or ""
    others = [path for path in _lists(document, max(_DEPTH, taken.count(".") + 1)) if path != taken]
    reading.left_out |= dict.fromkeys(others[: max(_MOST_LISTS - len(reading.left_out), 0)])


def _lists(document: Any, depth: int) -> list[str]:
    """The paths of its arrays of objects, but for the empty ones."""
    return [path for path, (_, size, _) in _arrays(_members(document), depth) if size]


def _members(record: Any) -> dict[str, msgspec.Raw]:
    with suppress(msgspec.DecodeError, RecursionError):
        return _OBJECT.decode(record)
    return {}


def _path_to_rows(record: Any, reading: Reading, is_alone: bool) -> str | None:
    members = _members(record) if len(record) <= _LARGEST_SEARCHED else {}
    if not (arrays := dict(_arrays(members, _DEPTH))) or reading.names.has_required(list(members)):
        return None
    path = max(arrays, key=lambda path: (arrays[path][-1] in _HOLDS_ROWS, arrays[path][1]))
    top, _, last = arrays[path]
    others = [snake_case(key).lstrip("_") for key in members if key != top]
    is_named = last in _HOLDS_ROWS
    if all(map(_ABOUT_THE_ANSWER.fullmatch, others)) and (others or is_named):
        return path
    return path if is_alone and (is_named or not any(map(_IS_ID.fullmatch, others))) else None


def _arrays(members: dict[str, msgspec.Raw], depth: int) -> Iterator[tuple[str, tuple[str, int, str]]]:
    """By its path, each array of objects: the first key of that path, the array's size, and the last key."""
    for key, value in members.items():
        text = memoryview(value)
        if _ARRAY_OF_OBJECTS.match(text) or (key.lower() in _HOLDS_ROWS and _EMPTY_ARRAY.match(text)):
            yield key, (key, 0 if _EMPTY_ARRAY.match(text) else len(text), key.lower())
        elif text[0] == ord("{") and depth > 1:
            yield from ((f"{key}.{path}", (key, *found[1:])) for path, found in _arrays(_members(text), depth - 1))
