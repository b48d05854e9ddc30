"""Tells whether a delivery is whole: by the marker that its writer leaves, or else by its holding still."""

import json
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from rowcall.config.files import FileSource
from rowcall.core.wording import listed
from rowcall.ledger.state import utc_now
from rowcall.sources.files.layouts import folder_of
from rowcall.sources.files.plan import Plan, Table
from rowcall.sources.files.stores.interface import FileChanged, FileUnreadable, Store, StoredFile

FILE_SECONDS: float = 2
FOLDER_SECONDS: float = 15
REMOTE_FILE_SECONDS: float = 30
_WATCHED_SECONDS = 10
"""A file on an SFTP server must be seen to hold still for so long, since that server's clock may be far behind."""
LONGEST_PAUSE = 30
"""A load waits so long for a delivery to hold still. One that needs longer is left to a later load."""
_MANIFEST_BYTES = 16 << 20
_LISTS = ("entries", "files", "parts", "paths", "datafiles", "reportkeys")
_NAMES = ("url", "uri", "key", "path", "file", "filename", "name")


@dataclass(frozen=True)
class Wait:
    reason: str
    seconds: float | None = None
    """After which it will have held still. None if it waits for its writer."""


def quiet_seconds(source: FileSource, table: Table) -> float:
    """An object in a bucket appears whole, so only a folder of them must hold still."""
    if source.is_bucket and not table.goes_by_folder:
        return 0
    if source.quiet_period is not None:
        return source.quiet_period.total_seconds()
    if source.is_remote and not source.is_bucket:
        return REMOTE_FILE_SECONDS
    return FOLDER_SECONDS if table.goes_by_folder else FILE_SECONDS


def unfinished_below(path: str) -> str | None:
    """The folder into which a Hadoop job is writing, if this is a file of that job."""
    above, is_temporary, _ = f"/{path}".partition("/_temporary/")
    return above[1:] if is_temporary and not path.endswith(("/", "_$folder$")) else None


class Settling:
    """For one load, which remembers what it has seen: a store's clock may differ from this machine's."""

    def __init__(self, source: FileSource, store: Store) -> None:
        self._source, self._store = source, store
        self._seen: dict[frozenset[StoredFile], float] = {}

    def waits(self, plan: Plan, files: Mapping[str, StoredFile], markers: "Markers") -> dict[str, Wait]:
        """By delivery. `files` are all of the table's."""
        table = plan.table
        if self._source.is_bucket and not table.goes_by_folder:
            return {}
        news = table.deliveries(file for file in plan.due if not plan.was_loaded(file))
        whole = table.deliveries(files.values()) if table.goes_by_folder else news
        if table.goes_by_folder:  # A writer may begin by emptying the folder.
            news = {name: whole[name] for name in table.deliveries(plan.removed) if name in whole} | news
        found = {name: self._wait(plan, name, new, whole[name], markers) for name, new in news.items()}
        return {name: wait for name, wait in found.items() if wait}

    def _wait(
        self, plan: Plan, name: str, new: Sequence[StoredFile], whole: Sequence[StoredFile], markers: "Markers"
    ) -> Wait | None:
        if any(map(self._store.is_being_written, new)):
            return Wait("it is still being written.")
        if plan.table.goes_by_folder:
            if reason := markers.objection(plan, name, new):
                return Wait(reason)
            if markers.is_marked(name, new):
                return None
        quiet = quiet_seconds(self._source, plan.table)
        by_clock = (utc_now() - max(file.written for file in whole)).total_seconds()
        must_watch = min(quiet, _WATCHED_SECONDS) if self._source.is_remote and not self._source.is_bucket else 0
        if by_clock >= quiet and not must_watch:
            return None
        watched = time.monotonic() - self._seen.setdefault(frozenset(whole), time.monotonic())
        if (left := max(quiet - max(by_clock, watched), must_watch - watched)) <= 0:
            return None
        is_recent = by_clock < quiet
        return Wait(f"it has changed in the last {quiet:g} seconds." if is_recent else "it may still be written.", left)


class Markers:
    """The `_SUCCESS` files and manifests of one table. One stands for its folder, and for the folders below it."""

    def __init__(
        self, source: FileSource, store: Store, table: Table, listing: Mapping[str, StoredFile], had_markers: bool
    ) -> None:
        self._store, self._table, self._listing = store, table, listing
        self._by_folder = defaultdict(list)
        self._unfinished: set[str | None] = set()
        self._manifests: dict[StoredFile, tuple[set[str], list[str]]] = {}
        self._last_loads: dict[str, datetime] | None = None
        if table.goes_by_folder and source.wait_for_marker is not False:
            for path, file in listing.items():
                self._unfinished.add(unfinished_below(path))
                if table.is_end_marker(path):
                    self._by_folder[folder_of(path)].append(file)
        self._had_markers, self._setting = had_markers, source.wait_for_marker

    @cached_property
    def are_left(self) -> bool:
        """Whether the table's writer is known to leave them."""
        folders = (folder_of(path) for path in self._listing if self._table.takes(path))
        return self._had_markers or (bool(self._by_folder) and any(map(self._nearest, folders)))

    def is_marked(self, folder: str, new: Collection[StoredFile]) -> bool:
        written = max(file.written for file in new)
        return any(marker.written >= written for marker in self._nearest(folder))

    def objection(self, plan: Plan, folder: str, new: Collection[StoredFile]) -> str | None:
        """Why the folder is not whole. A marker that came before its files, as in a copy, says nothing either way."""
        if self._unfinished.intersection(self._scope(folder)):
            return "its writer's `_temporary` folder is still there."
        markers = self._nearest(folder)
        if not markers:
            is_expected = self.are_left if self._setting is None else self._setting
            return "it has no `_SUCCESS` or manifest yet." if is_expected else None
        newest = max(markers, key=lambda marker: marker.written)
        if not self.is_marked(folder, new) and self._is_spent(plan, newest):
            return f"{newest.path} is that of an earlier delivery."
        manifests = [marker for marker in markers if self._table.is_manifest(marker.path)]
        return self._mismatch(max(manifests, key=lambda marker: marker.written), new) if manifests else None

    def _scope(self, folder: str) -> Iterator[str]:
        parts = folder.split("/") if folder else []
        for depth in range(len(parts), self._table.pattern.fixed_depth - 1, -1):
            yield "/".join(parts[:depth])

    def _nearest(self, folder: str) -> list[StoredFile]:
        return next((self._by_folder[above] for above in self._scope(folder) if above in self._by_folder), [])

    def _is_spent(self, plan: Plan, marker: StoredFile) -> bool:
        """Whether files below it were loaded while it was there."""
        if self._last_loads is None:
            self._last_loads = {}
            for entry in plan.taken.values():
                for above in self._scope(folder_of(entry.file)) if entry.status == "loaded" else ():
                    seen = entry.first_seen or datetime.min
                    self._last_loads[above] = max(seen, self._last_loads.get(above, seen))
        return self._last_loads.get(folder_of(marker.path), datetime.min) >= marker.written

    def _mismatch(self, manifest: StoredFile, new: Collection[StoredFile]) -> str | None:
        if manifest not in self._manifests:
            try:
                self._manifests[manifest] = self._named_by(manifest)
            except (FileChanged, FileUnreadable):
                return f"{manifest.path} cannot be read."
        present, missing = self._manifests[manifest]
        if missing:
            return f"it lacks {listed(missing)}, which {manifest.path} names."
        if self._table.settings.period and all(folder_of(path) != folder_of(next(iter(new)).path) for path in present):
            is_outdated = manifest.written >= max(file.written for file in new)
            if is_outdated:  # The manifest of a period names only its newest delivery.
                return None
        if present and (others := sorted(file.path for file in new if file.path not in present)):
            return f"it holds {listed(others)}, which {manifest.path} does not name."
        return None

    def _named_by(self, manifest: StoredFile) -> tuple[set[str], list[str]]:
        """The paths that it names and that are there, and the names of those that are not."""
        with self._store.fetch(manifest) as stream:
            text = stream.read(_MANIFEST_BYTES).decode("utf-8-sig", "replace")
        try:
            names, is_list = _names_in(json.loads(text)), True
        except (ValueError, RecursionError):
            names, is_list = [line.strip() for line in text.splitlines() if line.strip()], False
        below = f"{folder_of(manifest.path)}/".lstrip("/")
        present, missing = set(), []
        for name in names:
            parts = name.split("/")
            endings = [below + "/".join(parts[start:]) for start in range(len(parts))]
            if path := next((path for path in endings if path in self._listing), None):
                present.add(path)
            elif any(map(self._table.takes, endings)):
                missing.append(parts[-1])
        # Lines of text that name no file here are something else than a list of them.
        return present, missing if is_list or present else []


def _names_in(manifest: Any) -> list[str]:
    """The files that a manifest in JSON lists, as those of Redshift, S3 Inventory and AWS's billing do."""

    def first_of(item: Any, keys: Sequence[str]) -> Any:
        values = {key.lower(): value for key, value in item.items()} if isinstance(item, dict) else {}
        return next((values[key] for key in keys if key in values), item)

    items = first_of(manifest, _LISTS)
    names = [first_of(item, _NAMES) for item in items] if isinstance(items, list) else []
    return [name for name in names if isinstance(name, str)]
