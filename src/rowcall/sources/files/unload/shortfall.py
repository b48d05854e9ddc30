"""Finds the files whose rows must come back and are not all kept, and gets those rows from where they still are."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from rowcall.core.errors import RowcallError
from rowcall.core.names import DELETED, FILE, LINE, MODIFIED, SYNCED
from rowcall.ledger.files import FileEntry
from rowcall.ledger.unloaded import FileVersion
from rowcall.raw.erased import without_erased
from rowcall.raw.masking.masker import Masker
from rowcall.raw.overruled import OVERRULED_AT, OVERWRITTEN_AT, OverruledRows, is_delivered, overruled_table
from rowcall.sources.files.batch import PROVENANCE, Batch
from rowcall.sources.files.content import Contents
from rowcall.sources.files.fetch import Fetcher
from rowcall.sources.files.plan import Table, make_plan, with_history
from rowcall.sources.files.stores.interface import StoredFile
from rowcall.sources.files.unload.outcome import Outcome
from rowcall.warehouse.interface import Loading


@dataclass(frozen=True)
class Shortfall:
    version: FileVersion
    rows: int


class Holdings:
    """How many rows of each version of a file the raw table and the kept rows have between them."""

    def __init__(self, db: Loading, table: Table) -> None:
        self._is_merge = table.settings.mode == "merge"
        self.kept_since: datetime | None = None
        self._counts: Counter[tuple[str, datetime | None]] = Counter()
        if not (columns := db.columns(table.relation)):
            return
        file, line, kept = db.quote(FILE), db.quote(LINE), overruled_table(table.source, table.name)
        mark, kept_mark = (db.quote(MODIFIED),) * 2 if self._is_merge else ("null", db.quote(OVERWRITTEN_AT))
        rows = f"select {file}, {db.cast(mark, 'timestamp')} as mark, {line} from {db.name(table.relation)} as t"
        rows += f" where {is_delivered(db, 't', columns)}"
        if db.columns(kept):
            self.kept_since = db.value(f"select min({db.quote(OVERRULED_AT)}) from {db.name(kept)}")
            rows += f" union select {file}, {kept_mark}, {line} from {db.name(kept)}"
        for path, found, count in db.rows(f"select {file}, mark, count(*) from ({rows}) as r group by 1, 2"):
            self._counts[path, found] = count

    @property
    def of_present_versions(self) -> dict[str, int]:
        return {path: count for (path, tag), count in self._counts.items() if tag is None}

    def of(self, version: FileVersion, row_time: datetime) -> int:
        return self._counts[version.entry.file, row_time if self._is_merge else version.overwritten_at]


def find_shortfalls(outcome: Outcome, holdings: Holdings, since: datetime | None) -> list[Shortfall]:
    """`since` is when the first of the unloaded rows came."""
    table, records = outcome.table, outcome.records
    if table.settings.mode != "merge":
        needed = [FileVersion(outcome.entries[path], outcome.tag_of(path)) for path in sorted(outcome.returning)]
        held = {version: holdings.of(version, version.entry.content_modified) for version in needed}
    elif since and not (holdings.kept_since and holdings.kept_since <= since):
        newest = max(table.age(version.entry) for version in outcome.gone)
        needed = [v for path in sorted(outcome.standing) for v in records.versions(path) if v not in outcome.gone]
        needed = [v for v in needed if v.entry.status == "loaded" and table.age(v.entry) <= newest]
        held = {version: holdings.of(version, outcome.row_time(version)) for version in needed}
    else:
        return []
    return [Shortfall(v, v.entry.rows_loaded - rows) for v, rows in held.items() if rows < v.entry.rows_loaded]


def in_store(contents: Contents, entry: FileEntry) -> StoredFile | None:
    """The file, if its path still has that version."""
    file = None if entry.is_elsewhere else contents.store.stat(entry.file)
    return with_history(file, entry) if file and file.version == entry.version else None


def read_again(
    contents: Contents, outcome: Outcome, files: Sequence[StoredFile], columns: dict[str, str], masker: Masker
) -> Batch:
    """Raises if one cannot be had: going on would lose rows that the store still holds."""
    table, problems = outcome.table, list[str]()
    plan = replace(make_plan(table, (), {}), taken=outcome.entries)
    fetcher, batch = Fetcher(contents, plan, columns, problems, masker), Batch(plan)
    with closing(fetcher.read_all(files)) as reads:
        for read in reads:
            problems += [f"{read.file.path} is refused under today's settings."] if read.refusal else []
            one = Batch(plan)
            one.add(read)
            batch.take(one)
    if problems or fetcher.missed:
        batch.close()
        why = problems[0] if problems else f"{min(fetcher.missed)} changed while it was read."
        raise RowcallError(f"Nothing was unloaded, since rows that must come back cannot be read: {why}")
    batch.add_row_ids()
    return batch


@contextmanager
def prepare_refill(db: Loading, kept: OverruledRows, batch: Batch) -> Iterator[tuple[dict[str, str], str]]:
    """Gives the values and the rows for `OverruledRows.add`, but for the time of their sync. Runs DDL."""
    stored = db.columns(kept.raw)
    columns = {name: stored[name] for name in batch.columns | PROVENANCE if name in stored}
    db.make_room(kept.relation, batch.rows, columns)
    with db.temp_table(batch.rows, columns) as rows:
        values = {name: f"s.{db.quote(name)}" for name in columns} | {DELETED: "false"}
        yield values, f"{without_erased(db, kept.raw, rows, columns)} as s"


def salvage(kept: OverruledRows, outcome: Outcome, lost: Sequence[Shortfall], since: datetime, now: datetime) -> None:
    """Of files that are lost, the raw table still has the rows that were only deleted, or only delivered again."""
    db, quote, table, versions = kept.db, kept.db.quote, outcome.table, [each.version for each in lost]

    def time(moment: datetime | None) -> str:
        return db.cast(f"'{moment}'" if moment else "null", "timestamp")

    def keep(origin: FileVersion, condition: str, owner: FileVersion) -> None:
        values = {name: f"t.{quote(name)}" for name in kept.columns} | {DELETED: "false", FILE: "?"}
        values |= {MODIFIED: time(owner.entry.content_modified), OVERWRITTEN_AT: time(owner.overwritten_at)}
        if table.keeps_newest and origin != owner:
            values[LINE] = "null"
        is_its = f"t.{quote(FILE)} = ? and t.{quote(MODIFIED)} = {time(origin.entry.content_modified)}"
        rows = f"{db.name(kept.raw)} as t where {is_its} and {condition}"
        kept.add(values, rows, now, [owner.entry.file, origin.entry.file])

    for version in versions if table.settings.mode != "merge" else ():
        keep(version, f"t.{quote(DELETED)} and t.{quote(SYNCED)} >= {time(since)}", version)
    for version in outcome.gone:
        if heirs := [each for each in versions if table.keeps_newest or each.entry.file == version.entry.file]:
            heir = max(heirs, key=lambda each: table.age(each.entry))
            keep(version, f"not t.{quote(DELETED)} and t.{quote(SYNCED)} < {time(since)}", heir)
