"""How far each Python source has got. It commits with the source's rows."""

from dataclasses import dataclass, field

from msgspec import json

from rowcall.core.relation import Relation
from rowcall.ledger.files import Status
from rowcall.warehouse.interface import Sql


@dataclass(frozen=True)
class KnownTable:
    key: tuple[str, ...] = ()
    """The columns that tell its rows apart, which may be Rowcall's own."""
    columns: tuple[str, ...] = ()
    """The name of every column that its rows have had, also of those that are not stored."""
    first_line: int = 1
    """The `_line` of the first row of the last load that brought any."""
    last_line: int = 0


@dataclass(frozen=True)
class Progress:
    version: int = 0
    state: str | None = None
    """As JSON. None has the next load read from the start."""
    tables: dict[str, KnownTable] = field(default_factory=dict)
    is_whole: bool = False
    """Whether the function has ever run to its end."""
    problem: str | None = None


def read_progress(db: Sql, source: str) -> Progress:
    columns = "version, saved_state, known_tables, is_whole, problem"
    for version, state, tables, is_whole, problem in db.landing.rows(
        f"select {columns} from rowcall.python_sources where source = ?", [source]
    ):
        return Progress(int(version), state, json.decode(tables, type=dict[str, KnownTable]), bool(is_whole), problem)
    return Progress()


def write_progress(db: Sql, source: str, progress: Progress) -> None:
    """Call it in the transaction that writes the rows."""
    db.landing.execute("delete from rowcall.python_sources where source = ?", [source])
    entry = {
        "source": source,
        "version": progress.version,
        "saved_state": progress.state,
        "known_tables": json.encode(progress.tables).decode(),
        "is_whole": progress.is_whole,
        "problem": progress.problem,
    }
    db.landing.insert(Relation("rowcall", "python_sources"), [entry])


def forget_bad_rows(db: Sql, source: str, status: Status, table: str | None = None, like: str | None = None) -> None:
    """Deletes a source's bad rows of this status. With `like`, only those whose text one of these prepared rows has."""
    conditions = ["source = ?", "file_status = ?", *(["table_name = ?"] if table else [])]
    conditions += [f"record in (select record from {like})"] if like else []
    parameters = [source, status, *([table] if table else [])]
    db.landing.execute(f"delete from rowcall.quarantine where {' and '.join(conditions)}", parameters)
