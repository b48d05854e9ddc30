"""The ledger's memory of erased rows. It holds hashes, and no value."""

import json
import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import msgspec

from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.ledger.notices import clear_notice, set_notice
from rowcall.ledger.records import in_lists
from rowcall.ledger.state import delete_state, get_state, set_state, states_with_prefix, tick
from rowcall.warehouse.interface import Sql

_QUARANTINES = ("quarantine", "overwritten_quarantine")
HOLD_VALUES = frozenset(
    Relation("rowcall", name)
    for name in (*_QUARANTINES, "answers", "failures", "findings", "files", "models", "python_sources")
)
"""The tables of the ledger in which a row's value can stand."""
_SECRET, _EXCLUDED = "erasure_secret", "excluded_columns"
_OF_TABLE = "from rowcall.erasures where schema_name = ? and table_name = ?"

Rule = Literal["value", "key", "case"]
"""`schema/erasures.sql` explains each."""


@dataclass(frozen=True)
class Erasure:
    columns: tuple[str, ...]
    rule: Rule
    keyed_hash: str
    value_length: int | None


@dataclass(frozen=True)
class Unfinished:
    """An erasure that was cut off, or that has left something."""

    message: str
    """For `rowcall status`."""
    since: datetime | None = None
    """When their rows last left the raw table. None while no table has had any."""
    unsure: list[str] = field(default_factory=list)
    """The working copies of models in which their key and value are not enough to find them."""
    unverifiable: dict[str, str] = field(default_factory=dict)
    """What was said of each table that no later run can judge, once the raw rows are gone."""


def make_secret(db: Sql) -> str:
    if not (secret := get_state(db, _SECRET)):
        set_state(db, _SECRET, secret := secrets.token_hex(16))
    return secret


def read_secret(db: Sql) -> str:
    if not (secret := get_state(db, _SECRET)):
        raise RowcallError(
            "The ledger has lost the secret by which it knows erased rows, so a load could bring them back. "
            "Run each `rowcall erase` again."
        )
    return secret


def erased_columns(db: Sql, table: Relation) -> list[tuple[tuple[str, ...], Rule]]:
    """Each set of columns by which the table's erased rows are known."""
    rows = db.landing.rows(f"select distinct column_names, rule {_OF_TABLE} order by 1, 2", [table.schema, table.name])
    return [(tuple(names.split(",")), rule) for names, rule in rows]


def tables_with_erasures(db: Sql) -> set[Relation]:
    return {
        Relation(*names) for names in db.landing.rows("select distinct schema_name, table_name from rowcall.erasures")
    }


def read_erasures(db: Sql, table: Relation) -> list[Erasure]:
    rows = db.landing.rows(
        f"select column_names, rule, keyed_hash, value_length {_OF_TABLE}", [table.schema, table.name]
    )
    return [Erasure(tuple(names.split(",")), *rest) for names, *rest in rows]


def hashes_sql(table: Relation, columns: Sequence[str], rule: Rule, select: str = "keyed_hash") -> str:
    """A subquery that takes no parameters. The names of raw tables and their columns hold no quote."""
    return (
        f"select {select} from rowcall.erasures where schema_name = '{table.schema}'"
        f" and table_name = '{table.name}' and column_names = '{','.join(columns)}' and rule = '{rule}'"
    )


def remember(
    db: Sql, table: Relation, columns: Sequence[str], rule: Rule, hashes: str, length: int | None = None
) -> None:
    """`hashes` is a query of `keyed_hash` and `newest_file`. Those that are known already are passed over."""
    given = "keyed_hash, newest_file"
    db.landing.execute(
        f"insert into rowcall.erasures (schema_name, table_name, column_names, rule, erased_at, value_length, {given})"
        f" select ?, ?, ?, ?, ?, {db.landing.cast(str(length or 'null'), 'integer')}, {given}"
        f" from ({hashes} except {hashes_sql(table, columns, rule, given)}) as fresh",
        [table.schema, table.name, ",".join(columns), rule, tick(db)],
    )


def count_bad_rows(db: Sql, source: str, table: str, counts: Callable[[str], bool]) -> int:
    rows = db.landing.rows("select record from rowcall.quarantine where source = ? and table_name = ?", [source, table])
    return sum(counts(record) for (record,) in rows)


def forget_bad_rows(db: Sql, source: str, table: str, is_erased: Callable[[str], bool]) -> int:
    """Deletes those whose text `is_erased`, and gives their number."""
    count, scope = 0, "source = ? and table_name = ?"
    for name in _QUARANTINES:
        found = db.landing.rows(
            f"select distinct md5(record), record from rowcall.{name} where {scope}", [source, table]
        )
        hashes = [hashed for hashed, record in found if is_erased(record)]
        for among, some in in_lists("md5(record)", hashes):
            count += db.landing.execute(f"delete from rowcall.{name} where {scope} and {among}", [source, table, *some])
    return count


def forget_samples(db: Sql, node_ids: Collection[str]) -> None:
    """The rows that these tests and the findings on these models quote. That they failed stays known."""
    for among, some in in_lists("test_id", node_ids):
        db.landing.execute(f"update rowcall.failures set first_rows = '[]' where {among}", some)
    for among, some in in_lists("node_id", node_ids):
        db.landing.execute(f"update rowcall.findings set samples = '' where {among}", some)


def forget_answers(db: Sql, enrichment: str, needed: Sequence[str]) -> int:
    """Deletes what it has cached, but for the `input_key` of these queries."""
    keys = (f"select input_key from ({query}) as needed where input_key is not null" for query in needed)
    kept = "".join(f" and input_key not in ({query})" for query in keys)
    return db.landing.execute(f"delete from rowcall.answers where enrichment = {db.landing.literal(enrichment)}{kept}")


def read_unfinished(db: Sql, table: Relation) -> dict[str, Unfinished]:
    """By the hash of each value."""
    found = states_with_prefix(db, f"erasing:{table}:")
    return {id: msgspec.json.decode(text, type=Unfinished) for id, text in found.items()}


def set_unfinished(db: Sql, table: Relation, id: str, erasure: Unfinished | None) -> None:
    """It needs attention until it is set to None. Call it in a transaction."""
    name = f"erasing:{table}:{id}"
    if erasure:
        set_state(db, name, msgspec.json.encode(erasure).decode())
        set_notice(db, name, erasure.message)
    else:
        delete_state(db, name)
        clear_notice(db, name)


def excluded_columns(db: Sql) -> dict[Relation, list[str]]:
    """Those that have left their raw table, and not yet all that was made from it."""
    return {Relation.parse(table): names for table, names in json.loads(get_state(db, _EXCLUDED) or "{}").items()}


def set_excluded_columns(db: Sql, columns: Mapping[Relation, Collection[str]]) -> None:
    set_state(db, _EXCLUDED, json.dumps({str(table): sorted(names) for table, names in columns.items()}))


def note_excluded(db: Sql, table: Relation, names: Collection[str]) -> None:
    """Call it before the columns are dropped."""
    noted = excluded_columns(db)
    set_excluded_columns(db, {**noted, table: {*noted.get(table, ()), *names}})
