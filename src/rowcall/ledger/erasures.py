"""The ledger's memory of erased rows. It holds hashes, and no value."""

import json
import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from rowcall.core.errors import RowcallError
from rowcall.ledger.state import get_state, set_state, tick
from rowcall.warehouse.interface import Relation, Session

_QUARANTINES = ("quarantine", "overwritten_quarantine")
HOLD_VALUES = frozenset(
    Relation("rowcall", name) for name in (*_QUARANTINES, "answers", "failures", "findings", "files", "models")
)
"""The tables of the ledger in which a row's value can stand."""
_SECRET, _EXCLUDED = "erasure_secret", "excluded_columns"
_AT_ONCE = 1000
_OF_TABLE = "from rowcall.erasures where schema_name = ? and table_name = ?"


@dataclass(frozen=True)
class Erasure:
    columns: tuple[str, ...]
    keyed_hash: str
    value_length: int | None


def make_secret(db: Session) -> str:
    if not (secret := get_state(db, _SECRET)):
        set_state(db, _SECRET, secret := secrets.token_hex(16))
    return secret


def read_secret(db: Session) -> str:
    if not (secret := get_state(db, _SECRET)):
        raise RowcallError(
            "The ledger has lost the secret by which it knows erased rows, so a load could bring them back. "
            "Run each `rowcall erase` again."
        )
    return secret


def erased_columns(db: Session, table: Relation) -> list[tuple[str, ...]]:
    """Each set of columns by which the table's erased rows are known."""
    rows = db.rows(f"select distinct column_names {_OF_TABLE} order by 1", [table.schema, table.name])
    return [tuple(names.split(",")) for (names,) in rows]


def tables_with_erasures(db: Session) -> set[Relation]:
    return {Relation(*names) for names in db.rows("select distinct schema_name, table_name from rowcall.erasures")}


def read_erasures(db: Session, table: Relation) -> list[Erasure]:
    rows = db.rows(f"select column_names, keyed_hash, value_length {_OF_TABLE}", [table.schema, table.name])
    return [Erasure(tuple(names.split(",")), *rest) for names, *rest in rows]


def hashes_sql(table: Relation, columns: Sequence[str]) -> str:
    """A subquery that takes no parameters. The names of raw tables and their columns hold no quote."""
    return (
        f"select keyed_hash from rowcall.erasures where schema_name = '{table.schema}'"
        f" and table_name = '{table.name}' and column_names = '{','.join(columns)}'"
    )


def remember(db: Session, table: Relation, columns: Sequence[str], hashes: str, length: int | None = None) -> None:
    """`hashes` is a query with the column `keyed_hash`. Those that are known already are passed over."""
    db.execute(
        "insert into rowcall.erasures (schema_name, table_name, column_names, erased_at, value_length, keyed_hash)"
        f" select ?, ?, ?, ?, {db.cast(str(length or 'null'), 'integer')}, keyed_hash"
        f" from ({hashes} except {hashes_sql(table, columns)}) as fresh",
        [table.schema, table.name, ",".join(columns), tick(db)],
    )


def forget_bad_rows(db: Session, source: str, table: str, is_erased: Callable[[str], bool]) -> int:
    """Deletes those whose text `is_erased`, and gives their number."""
    count, scope = 0, "source = ? and table_name = ?"
    for name in _QUARANTINES:
        found = db.rows(f"select distinct md5(record), record from rowcall.{name} where {scope}", [source, table])
        hashes = [hashed for hashed, record in found if is_erased(record)]
        for start in range(0, len(hashes), _AT_ONCE):
            some = hashes[start : start + _AT_ONCE]
            among = f"md5(record) in ({', '.join('?' * len(some))})"
            count += db.execute(f"delete from rowcall.{name} where {scope} and {among}", [source, table, *some])
    return count


def forget_samples(db: Session, node_ids: Collection[str]) -> None:
    """The rows that these tests and the findings on these models quote. That they failed stays known."""
    if node_ids:
        among = f"in ({', '.join('?' * len(node_ids))})"
        db.execute(f"update rowcall.failures set first_rows = '[]' where test_id {among}", sorted(node_ids))
        db.execute(f"update rowcall.findings set samples = '' where node_id {among}", sorted(node_ids))


def forget_answers(db: Session, enrichment: str, needed: Sequence[tuple[str, Sequence[str]]]) -> int:
    """Deletes what it has cached, but for the `input_key` of these queries, which come with their parameters."""
    keys = "".join(f" and input_key not in (select input_key from ({query}) as needed)" for query, _ in needed)
    parameters = [enrichment, *(each for _, parameters in needed for each in parameters)]
    return db.execute(f"delete from rowcall.answers where enrichment = ?{keys}", parameters)


def unfinished_since(db: Session, table: Relation) -> datetime | None:
    """When rows last left the table, if not all that they reached is known to be clear."""
    since = get_state(db, f"erasing:{table}")
    return datetime.fromisoformat(since) if since else None


def set_unfinished(db: Session, table: Relation, since: datetime | None) -> None:
    set_state(db, f"erasing:{table}", since.isoformat() if since else "")


def excluded_columns(db: Session) -> dict[Relation, list[str]]:
    """Those that have left their raw table, and not yet all that was made from it."""
    return {Relation.parse(table): names for table, names in json.loads(get_state(db, _EXCLUDED) or "{}").items()}


def set_excluded_columns(db: Session, columns: Mapping[Relation, Collection[str]]) -> None:
    set_state(db, _EXCLUDED, json.dumps({str(table): sorted(names) for table, names in columns.items()}))


def note_excluded(db: Session, table: Relation, names: Collection[str]) -> None:
    """Call it before the columns are dropped."""
    noted = excluded_columns(db)
    set_excluded_columns(db, {**noted, table: {*noted.get(table, ()), *names}})
