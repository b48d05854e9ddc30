"""Sorts paths into tables, by what stays the same when dates, numbers and partitions change."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from rowcall.config.file_pattern import FilePattern
from rowcall.core.names import snake_case
from rowcall.sources.files.formats.file_names import format_of, unpacked_name

_MONTH = r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"  # noqa: E501
# Letters and digits in no order, as in a generated id.
_RANDOM = r"(?:(?=[a-z\d]{8})[a-z]*(?:\d+[a-z]+){3}[a-z\d]*|(?=[a-z\d]{20})[a-z]*\d+[a-z][a-z\d]*)"
_ID = re.compile(
    rf"(?<![a-z\d])(?:{_RANDOM}|(?=\d*[a-f])(?=[a-f]*\d)[a-f\d]{{8,}}|[a-f\d]{{8}}-[a-f\d]{{4}}-)", re.IGNORECASE
)
_VARIABLE = re.compile(
    rf"""
    (?<![a-z\d]) (?: (?=[a-f]*\d)[a-f\d]{{8,}}(?:-[a-f\d]{{4,}})*(?![a-z\d]) | {_RANDOM} | {_MONTH} | [qwv]\d+ | part\d* | copy | snappy | zstd | c\d{{3}} ) (?![a-z])
    | \d+ (?:t\d[\d:.-]*z?)? (?![a-z\d])
    """,  # noqa: E501
    re.IGNORECASE | re.VERBOSE,
)
_SORTABLE_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d[-_./]?(?:month=)?(?:0[1-9]|1[0-2])(?:[-_./]?[0-3]\d\d*)?(?!\d)")
_SAYS_NOTHING = {"", "data", "file", "chunk", "batch", "export", "output", "dump"}
_FIRST_OF_MANY = {"load", "full", "initial"}
"""Words that name the first files of a folder, and not those that follow."""


@dataclass(frozen=True)
class Group:
    name: str
    folder: str
    """The glob of its folder, with `/` at the end unless it is the top."""
    files: str
    paths: tuple[str, ...]
    part: str = ""
    """Its sheet or list, where the files have several."""

    @property
    def is_series(self) -> bool:
        """Whether its files differ only in dates and numbers, and so may be later versions of one another."""
        return len({_words(path.rpartition("/")[0] + "/" + _stem(path)) for path in self.paths}) == 1

    @property
    def is_dated(self) -> bool:
        """Whether the order of the paths is the order of time."""
        dates = [_SORTABLE_DATE.search(path) for path in self.paths]
        return all(dates) and len({date.string[: date.start()] for date in dates if date}) == 1

    def is_in_order(self, *, by_folder: bool) -> bool:
        """Whether the paths of its deliveries sort by time: they are dated, and no random id stands in for a date."""
        names = (path.split("/")[: -1 if by_folder else None] for path in self.paths)
        ids = (found for parts in names for part in parts if (found := _ID.search(part)))
        return self.is_dated and all(_SORTABLE_DATE.search(found.string[: found.start()]) for found in ids)

    @property
    def has_random_names(self) -> bool:
        return all(_ID.search(_stem(path)) and _words(_stem(path)) in _SAYS_NOTHING for path in self.paths)

    @property
    def has_folder_for_each_run(self) -> bool:
        """Whether its one varying folder is named by an id or a moment, as that of an export is, and not by a day."""
        if "**" in self.folder:
            return False
        levels = [level for level, glob in enumerate(self.folder.split("/")) if "*" in glob or "{" in glob]
        names = [path.split("/")[level] for path in self.paths for level in levels]
        return len(levels) == 1 and all(
            "=" not in name and (_ID.search(name) or re.search(r"\d{12}", name)) for name in names
        )


def group_paths(paths: Collection[str]) -> list[Group]:
    """Each group's glob takes its own paths and no others."""
    alike = defaultdict(list)
    for path in sorted(paths):
        alike[_folder_glob(path), _words(_stem(path))].append(path)
    return [group for (folder, name), own in alike.items() for group in regroup(folder, name, own, paths)]


def regroup(folder: str, name: str, own: Collection[str], everything: Collection[str]) -> Iterator[Group]:
    """One group for these paths if a glob can tell them from the rest, or else one for each kind of name."""
    if glob := next((glob for glob in _globs(folder, own) if _takes(glob, everything) == set(own)), None):
        yield Group(folder_name(folder) if name in _SAYS_NOTHING else name, folder, glob, tuple(own))
        return
    shapes = defaultdict(list)
    for path in own:
        shapes[_VARIABLE.sub("*", _stem(path)).lower()].append(path)
    if len(shapes) == 1:
        yield from map(alone, own)
    else:
        for some in shapes.values():
            yield from regroup(folder, name, some, everything)


def alone(path: str) -> Group:
    return Group(snake_case(_stem(path)), _folder_glob(path), literal(path), (path,))


def folder_name(folder: str) -> str:
    names = [_words(part) for part in reversed(folder.split("/")) if "=" not in part]
    is_below_a_run = "*" in folder.rstrip("/").rpartition("/")[0]  # As `data` is in `orders/<export>/data/`.
    telling = [name for name in names if name not in _SAYS_NOTHING] if is_below_a_run else []
    return next(filter(None, [*telling, *names]), "")


def _globs(folder: str, paths: Collection[str]) -> Iterator[str]:
    """The best first: one that also takes the files still to come."""
    stems = [_stem(path) for path in paths]
    suffixes = {_suffix(path) for path in paths}
    suffix = suffixes.pop() if len(suffixes) == 1 else "*" if "" in suffixes else ".*"
    starts = [_VARIABLE.split(stem)[0] for stem in stems]
    start = literal(starts[0][: len(os.path.commonprefix([start.lower() for start in starts]))])  # noqa: RUF071
    ends = [_VARIABLE.split(stem)[-1] for stem in stems]
    end = literal(ends[0]) if len({end.lower() for end in ends}) == 1 and ends != stems and _words(ends[0]) else ""
    if (folder_name(folder) or not suffix) and _words(start) in _SAYS_NOTHING | _FIRST_OF_MANY and not end:
        yield f"{folder}*{suffix}"
    if end:
        yield f"{folder}{start}*{end}{suffix}"
    yield f"{folder}{start}*{suffix}"
    yield f"{folder}{start}[0-9]*{end}{suffix}"
    yield f"{folder}{start}[0-9]*[0-9]{suffix}"
    yield f"{folder}{literal(stems[0])}{suffix}"


def _takes(glob: str, paths: Collection[str]) -> set[str]:
    return set(filter(FilePattern(glob).matches, paths))


def _folder_glob(path: str) -> str:
    parts: list[str] = []
    taken: set[str] = set()
    for part in path.split("/")[:-1]:
        name, is_partition, _ = part.partition("=")
        if is_partition and snake_case(name) not in {"", *taken}:
            taken.add(snake_case(name))
            parts.append(f"{literal(name)}={{{snake_case(name)}}}")
        elif not _words(part):
            parts.append("*")
        else:
            parts.append(re.sub(r"\0([-_. ]*\0)*", "*", literal(_VARIABLE.sub("\0", part))))
    return "".join(f"{part}/" for part in parts)


def _stem(path: str) -> str:
    """A name with no suffix that starts with a number is an engine's, and all of it changes."""
    name = unpacked_name(path.rpartition("/")[2])
    return name.rpartition(".")[0] if format_of(path) else "0" if name[:1].isdigit() else name


def _suffix(path: str) -> str:
    """With its dot. A glob takes a gzipped file as if it had no `.gz`."""
    name = path.rpartition("/")[2]
    start = len(_stem(path)) if format_of(path) else len(unpacked_name(name))
    return name[start:].lower().removesuffix(".gz")


def _words(text: str) -> str:
    return snake_case(_VARIABLE.sub(" ", text)).strip("_")


def literal(text: str) -> str:
    return re.sub(r"[][*?{}$]", "?", text)
