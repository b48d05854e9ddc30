"""Corrects `_file` and `_modified` of stored rows. No value changes, so `_fivetran_synced` stays."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime

import pyarrow as pa

from rowcall.core.names import FILE, MODIFIED
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Session
from rowcall.warehouse.spool import Spool


@contextmanager
def prepare_relabel(
    db: Session, table: Relation, files: Mapping[str, tuple[str, datetime]]
) -> Iterator[Callable[[], object]]:
    """Gives a way, for a transaction, to give each file's rows a new path and a latest time. Runs DDL."""
    if not files or FILE not in db.columns(table):
        yield lambda: None
        return
    paths, times = zip(*files.values(), strict=True)
    rows = pa.table({"old_path": list(files), "new_path": paths, "latest": times})
    file, modified = db.quote(FILE), db.quote(MODIFIED)
    columns = {"old_path": "text", "new_path": "text", "latest": "timestamp"}
    with closing(Spool(rows)) as spool, db.temp_table(spool, columns) as batch:
        yield lambda: db.execute(
            f"update {db.name(table)} as t set {file} = s.new_path, {modified} = least(t.{modified}, s.latest)"
            f" from {batch} as s where t.{file} = s.old_path"
        )
