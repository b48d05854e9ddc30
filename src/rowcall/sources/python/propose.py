"""Looks at the first rows of a source's function, for `rowcall add` and `rowcall check`. It stores nothing."""

import time
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.config.project import Project
from rowcall.config.python import PythonSource
from rowcall.core import progress
from rowcall.core.column_types import ColumnType
from rowcall.core.names import LINE, data_columns
from rowcall.core.relation import Relation
from rowcall.core.wording import counted, listed
from rowcall.ledger.connect import open_landing
from rowcall.ledger.python_sources import KnownTable, read_progress
from rowcall.ledger.state import utc_now
from rowcall.raw.masking.masker import Masker, mask_of
from rowcall.sources.files.propose.keys import own_keys
from rowcall.sources.files.values.dates import plain_dates
from rowcall.sources.proposal import Proposal, TableProposal
from rowcall.sources.python.collector import Collector
from rowcall.sources.python.function import read_source
from rowcall.sources.python.items import Rows
from rowcall.sources.python.load import table_name
from rowcall.sources.python.table import Table
from rowcall.warehouse.local import local_session

_SAMPLE_SECONDS = 10


def sample(project: Project, name: str, settings: PythonSource, seconds: float) -> tuple[list[Collector], bool]:
    """Reads from the start, for so long after the first row. Also says whether the function ran to its end."""
    progress.say(f"Reading the first rows of {name}")
    collectors: dict[str, Collector] = {}
    spellings: dict[str, str] = {}
    end, is_whole = None, True
    with closing(read_source(project.root, name, settings, None, is_sample=True)) as items:
        for rows in (item for item in items if isinstance(item, Rows)):
            if (own := table_name(rows.table, spellings)) not in collectors:
                table = Table.of(name, settings, own, rows.hints)
                masker = Masker.with_random_key(mask_of(table.settings))
                collectors[own] = Collector(table, KnownTable(), masker, utc_now())
            collectors[own].add(rows.data)
            if rows.data and time.monotonic() >= (end := end or time.monotonic() + seconds):
                is_whole = False
                break
    for collector in collectors.values():
        collector.flush()
    return list(collectors.values()), is_whole


def propose(project: Project, name: str, settings: PythonSource, *, is_new: bool) -> Proposal:
    """Only a new source gets settings. One that is there also gets the tables that it has loaded, as they are."""
    collectors, is_whole = sample(project, name, settings, _SAMPLE_SECONDS)
    notes = [f"It stopped reading after {_SAMPLE_SECONDS} s. For later tables, run `rowcall add {name}` after a load."]
    notes = [] if is_whole else notes
    tables = {rows.table.name: _sampled(rows, notes, is_new=is_new) for rows in collectors}
    if not is_new:
        tables |= {table.name: table for table in _loaded(project, name, settings)}
    if empty := [table.name for table in tables.values() if not table.columns]:
        notes.append(f"There are no rows of {listed(empty)} yet. Run `rowcall add {name}` again when there are.")
    return Proposal({"python": settings.python}, [table for table in tables.values() if table.columns], notes)


def _sampled(rows: Collector, notes: list[str], *, is_new: bool) -> TableProposal:
    table, key = rows.table, rows.table.key
    settings: dict[str, Any] = {}
    with closing(rows.take(rows.last_line)) as batch:
        columns = batch.columns | table.settings.as_stored(table.declared)
        if is_new and not table.hints.mode:
            named = [name for name in own_keys(table.name) if name in batch.columns][:1]
            with local_session() as db, db.temp_table(batch.rows, batch.columns | {LINE: "integer"}) as read:
                counts = [db.value(f"select count(distinct {db.quote(name)}) from {read}") for name in named]
            key = tuple(named) if counts == [batch.rows.row_count] else ()
            settings |= {"key": list(key)} if key else {}
        texts = (name for name, kind in batch.columns.items() if kind == "text" and name not in table.declared)
        times = {name: kind for name in texts if is_new and (kind := _time_type(list(batch.rows.batches()), name))}
        settings |= {"columns": times} if times else {}
    if is_new and table.mode == "append" and columns and not key:
        notes.append(f"Rows of {table.name} are appended. If one can come again, give the table a `key`.")
    origin = f"{counted(rows.rows_read, 'row')} read"
    return TableProposal(table.name, table.relation, settings, columns | times, key, table.identity, origin)


def _time_type(batches: list[pa.RecordBatch], name: str) -> ColumnType | None:
    """Proposes a type for texts that are all ISO 8601."""
    values = [batch[name] for batch in batches if name in batch.column_names]
    if any(pc.match_substring_regex(part, r"\.\d{7}").true_count for part in values):  # A digit would be lost.
        return None
    fitting = (kind for kind in ("date", "timestamp") if all(plain_dates(part, kind) is not None for part in values))
    return next(fitting, None) if values else None


def _loaded(project: Project, name: str, settings: PythonSource) -> list[TableProposal]:
    tables = []
    with open_landing(project).read() as db:
        for table, known in read_progress(db, name).tables.items():
            if stored := db.columns(relation := Relation(settings.raw_schema(name), table)):
                columns = {column: stored[column] for column in data_columns(stored)}
                key = tuple(data_columns(known.key))
                tables.append(TableProposal(table, relation, {}, columns, key, known.key, "its last load"))
    return tables
