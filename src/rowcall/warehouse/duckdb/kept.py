"""Stores the versions of a large table as one copy and a log of what changed since.

The copy is a version itself, at step 0. Each later one adds a step to the log, and is a view of the copy with the steps
up to its own. The view's comment names both. A step has the stamps that it leads from and to, so whoever knows a
table's stamp can bring it to any version of the log, forwards or back.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rowcall.core.names import KEPT
from rowcall.warehouse.duckdb import changes
from rowcall.warehouse.duckdb.changes import HAD, HAS, OWN, apply_changes, are_comparable, copies_of, names_of
from rowcall.warehouse.duckdb.row_hashes import Columns, columns_of, row_hash
from rowcall.warehouse.interface import CatalogEntry, Relation, Succession

if TYPE_CHECKING:
    from rowcall.warehouse.duckdb.session import DuckDBSession

_STEP, _FROM, _TO = f"{OWN}step", f"{OWN}from", f"{OWN}to"


@dataclass(frozen=True)
class _Place:
    base: Relation
    step: int = 0

    @property
    def log(self) -> Relation:
        """A version's own name ends in a number, so this one is free."""
        return replace(self.base, name=f"{self.base.name}_changes")


def keep_whole(db: "DuckDBSession", copy: Relation, origin: Relation) -> None:
    db.keep_order()  # A mart may be sorted on purpose.
    db.ddl(f"create schema if not exists {db.schema_name(copy)}")
    db.ddl(f"create or replace table {db.name(copy)} as from {db.name(origin)}")


def keep_changes(db: "DuckDBSession", copy: Relation, origin: Relation, since: Succession) -> bool:
    """False if only a whole copy will do: the table is small, much has changed, or the log has gone another way."""
    if since.row_count < changes.FEWEST_ROWS:
        return False
    last = _places(db).get(since.last, _Place(since.last))
    log, has_log = db.name(last.log), last.log in db.relations()
    [(step, logged)] = db.rows(f"select coalesce(max({_STEP}), 0), count(*) from {log}") if has_log else [(0, 0)]
    if step != last.step:
        return False
    old, new = db.name(since.last), db.name(origin)
    before, after = db.summary(old), db.summary(new, since.stamp)
    if before.stamp != since.last_stamp or not are_comparable(before, after):
        return False
    with changes.finding_changes(db, old, new, before, after, after.count * changes.LARGEST_SHARE - logged) as found:
        if not found:
            return False
        step += before.stamp != after.stamp
        entries = f"select *, {step} as {_STEP}, '{before.stamp}' as {_FROM}, '{after.stamp}' as {_TO} from {found}"
        hashed, columns = row_hash(db, after.columns), after.columns
        with db.transaction():
            db.execute(f"insert into {log} {entries}" if has_log else f"create table {log} as {entries}")
            db.execute(
                f"create view {db.name(copy)} as select {names_of(db, columns)} from {db.name(last.base)}"
                f" where {hashed} not in (select {hashed} from {log} where {_STEP} <= {step} and {HAD} > 0)"
                f" union all {copies_of(db, _between(db, log, columns, 0, step), columns)}"
            )
            place = f"{step} {last.base.name}".replace("'", "''")
            db.execute(f"comment on view {db.name(copy)} is '{place}'")
    return True


def has_log(version: Relation, catalog: Mapping[Relation, CatalogEntry]) -> bool:
    entry = catalog.get(version)
    return bool(entry and version.schema == KEPT and (entry.is_view or _Place(version).log in catalog))


def patch(db: "DuckDBSession", table: Relation, stamp: str, version: Relation) -> bool:
    """Brings a table that has this stamp to a version that `has_log`. False if it must be replaced instead."""
    place = _places(db).get(version, _Place(version))
    log = db.name(place.log)
    steps = f"select {_STEP} as step from {log} where {_TO} = ? union select {_STEP} - 1 from {log} where {_FROM} = ?"
    start = db.value(f"{steps} order by 1 desc", [stamp, stamp])
    if start is None:
        return False
    columns = columns_of(db, db.name(version))
    return apply_changes(db, db.name(table), _between(db, log, columns, start, place.step), columns)


def parts(db: "DuckDBSession") -> dict[Relation, set[Relation]]:
    return {version: {place.base, place.log} for version, place in _places(db).items()}


def make_whole(db: "DuckDBSession") -> None:
    """Each in one step. The logs go last."""
    db.keep_order()
    for version in _places(db):
        whole = db.name(replace(version, name=f"{version.name}_whole"))
        with db.transaction():
            db.execute(f"create table {whole} as from {db.name(version)}")
            db.execute(f"drop view {db.name(version)}")
            db.execute(f"alter table {whole} rename to {db.quote(version.name)}")
    tables = db.relations()
    _drop(db, [log for table in tables if table.schema == KEPT and (log := _Place(table).log) in tables])


def drop_others(db: "DuckDBSession", versions: Collection[Relation]) -> None:
    places = _places(db)
    needed = {part for v in versions for place in [places.get(v, _Place(v))] for part in (v, place.base, place.log)}
    _drop(db, [relation for relation in db.relations() - needed if relation.schema == KEPT])


def _drop(db: "DuckDBSession", relations: Collection[Relation]) -> None:
    """Views go before what they read."""
    views = _places(db) if relations else {}
    for relation in sorted(relations, key=lambda each: each not in views):
        db.execute(f"drop {'view' if relation in views else 'table'} if exists {db.name(relation)}")


def _places(db: "DuckDBSession") -> dict[Relation, _Place]:
    """Of the versions that are views."""
    rows = db.rows(
        "select lower(view_name), comment from duckdb_views() where database_name = current_database()"
        f" and schema_name = '{KEPT}' and regexp_matches(comment, '^[0-9]+ ')"
    )
    return {
        Relation(KEPT, name): _Place(Relation(KEPT, base), int(step))
        for name, comment in rows
        for step, base in [comment.split(" ", 1)]
    }


def _between(db: "DuckDBSession", log: str, columns: Columns, start: int, end: int) -> str:
    """A subquery of the changes that lead from one step to another, one for each row."""
    earliest, latest = f"arg_min({HAD}, {_STEP}) over same", f"arg_max({HAS}, {_STEP}) over same"
    had, has = (earliest, latest) if start <= end else (latest, earliest)
    return (
        f"(select {names_of(db, columns)}, {had} as {HAD}, {has} as {HAS} from {log}"
        f" where {_STEP} > {min(start, end)} and {_STEP} <= {max(start, end)}"
        f" window same as (partition by {row_hash(db, columns)}) qualify {_STEP} = max({_STEP}) over same)"
    )
