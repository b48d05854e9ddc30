"""Stores the versions of a large table as one copy and a log of what changed since.

The copy is a version itself, at step 0. Each later one adds a step to the log, and is a view of the copy with the steps
up to its own. The view's comment names both. A step has the checksums that it leads from and to, so whoever knows a
table's checksum can bring it to any version of the log, forwards or back.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial

import msgspec
from msgspec.structs import replace as replace_fields

from rowcall.core.names import VERSION_SCHEMA
from rowcall.core.relation import Relation
from rowcall.warehouse.dialect import Columns
from rowcall.warehouse.duckdb import changes
from rowcall.warehouse.duckdb.changes import HAD, HAS, OWN, Comparison, apply_changes, copies_of, gains, names_of
from rowcall.warehouse.duckdb.dialect import literal, row_key
from rowcall.warehouse.duckdb.sql import DuckDBSql
from rowcall.warehouse.interface import CatalogEntry, DeltaBase
from rowcall.warehouse.row_digest import Summary

_STEP, _FROM, _TO = f"{OWN}step", f"{OWN}from", f"{OWN}to"
_KINDS = ("table", "view")


class _Place(msgspec.Struct, frozen=True):
    """A large version's comment has it as JSON."""

    copy: str
    step: int = 0
    change_token: str | None = None
    """While the warehouse has the same, no other program has changed the version."""

    @property
    def base(self) -> Relation:
        return Relation(VERSION_SCHEMA, self.copy)

    @property
    def log(self) -> Relation:
        """A version's own name ends in a number, so this one is free."""
        return Relation(VERSION_SCHEMA, f"{self.copy}_changes")


def create_version(db: DuckDBSql, copy: Relation, origin: Relation, since: DeltaBase | None = None) -> None:
    if since and _log_changes(db, copy, origin, since):
        return
    db.keep_order()  # A mart may be sorted on purpose.
    db.ddl(f"create schema if not exists {db.schema_name(copy)}")
    if db.execute(f"create or replace table {db.name(copy)} as from {db.name(origin)}") >= changes.FEWEST_ROWS:
        _note(db, f"table {db.name(copy)}", _Place(copy.name, 0, db.change_token))


def _log_changes(db: DuckDBSql, copy: Relation, origin: Relation, since: DeltaBase) -> bool:
    """False if only a whole copy will do: the table is small, much has changed, or the log has gone another way."""
    if since.row_count < changes.FEWEST_ROWS:
        return False
    last = _place_of(places := _places(db), since.last)
    log, has_log = db.name(last.log), last.log in db.relations()
    [(step, logged)] = db.rows(f"select coalesce(max({_STEP}), 0), count(*) from {log}") if has_log else [(0, 0)]
    step = max([step, *(place.step for place in places.values() if place.copy == last.copy)])  # An edit may empty one.
    is_trusted = bool(last.change_token) and last.change_token == db.change_token
    if step != last.step or not (is_trusted or db.checksum(db.name(since.last))[1] == since.last_checksum):
        return False
    with Comparison(db, db.name(since.last), db.name(origin)) as comparison:
        after = db.summary(db.name(origin), since.checksum)
        if not (found := _find(db, comparison, since, after, after.count * changes.LARGEST_SHARE - logged)):
            return False
        step += since.last_checksum != since.checksum
        entries = (
            f"select *, {step} as {_STEP}, '{since.last_checksum}' as {_FROM}, '{since.checksum}' as {_TO} from {found}"
        )
        with db.transaction():
            db.execute(f"insert into {log} {entries}" if has_log else f"create table {log} as {entries}")
            _create_view(db, copy, _Place(last.copy, step, db.change_token))
    return True


def _create_view(db: DuckDBSql, version: Relation, place: _Place) -> None:
    base, log = db.name(place.base), db.name(place.log)
    key = row_key(columns := db.query_types(base))
    db.execute(
        f"create or replace view {db.name(version)} as select {names_of(columns)} from {base}"
        f" where {key} not in (select {key} from {log} where {_STEP} <= {place.step} and {HAD} > 0)"
        f" union all {copies_of(_between(log, columns, 0, place.step), columns)}"
    )
    _note(db, f"view {db.name(version)}", place)


def redefine_versions(db: DuckDBSql) -> None:
    """Defines each version that is a view anew, from its copy and its log. No table is patched by the steps so far."""
    for version, place in _places(db).items():
        if version != place.base:
            _create_view(db, version, replace_fields(place, change_token=None))
            db.execute(f"update {db.name(place.log)} set {_FROM} = null, {_TO} = null")


def _find(db: DuckDBSql, comparison: Comparison, since: DeltaBase, after: Summary, most: float) -> str | None:
    """Changes count only if they account for the whole difference between the two checksums."""
    searches = (partial(comparison.among_newest, since.key), partial(comparison.in_full, most))
    for search in searches if comparison.is_possible() else ():
        if (found := search()) and comparison.before(after, found).checksum == since.last_checksum:
            return found if db.value(f"select count(*) from {found}") <= most else None
    return None


def has_log(version: Relation, catalog: Mapping[Relation, CatalogEntry]) -> bool:
    entry = catalog.get(version)
    return bool(entry and version.schema == VERSION_SCHEMA and (entry.is_view or _Place(version.name).log in catalog))


def patch(db: DuckDBSql, table: Relation, checksum: str, version: Relation) -> bool:
    """Brings a table that has this checksum to a version that `has_log`. False if it must be replaced instead."""
    place = _place_of(_places(db), version)
    log = db.name(place.log)
    steps = f"select {_STEP} as step from {log} where {_TO} = ? union select {_STEP} - 1 from {log} where {_FROM} = ?"
    start = db.value(f"{steps} order by 1 desc", [checksum, checksum])
    if start is None:
        return False
    columns = db.query_types(db.name(version))
    return apply_changes(db, db.name(table), _between(log, columns, start, place.step), columns)


def version_storage(db: DuckDBSql) -> dict[Relation, set[Relation]]:
    return {version: {place.base, place.log} for version, place in _places(db).items() if version != place.base}


def edit_version(db: DuckDBSql, copy: Relation, edit: Callable[[Relation], None]) -> dict[Relation, tuple[int, str]]:
    """Changes the copy and its log in place, so it reads the copy's rows and not each version's."""
    place = _place_of(places := _places(db), copy)
    edit(place.base)
    states = {0: db.summary(db.name(place.base))}
    if place.log in db.relations():
        edit(place.log)
        states = _recount(db, place, states[0])
    steps = {place.base: 0} | {other: its.step for other, its in places.items() if its.copy == place.copy}
    last = {other: states[max(each for each in states if each <= step)] for other, step in steps.items()}
    return {other: (state.count, state.checksum) for other, state in last.items()}


def _recount(db: DuckDBSql, place: _Place, start: Summary) -> dict[int, Summary]:
    """Works out a log's counts and checksums again, since an edit may have made two rows equal. Gives each step's."""
    base, log, columns = db.name(place.base), db.name(place.log), start.columns
    key, gain = row_key(columns), f"sum({HAS} - {HAD}) over"
    in_base = f"select {key} as {OWN}key, count(*) as {OWN}count from {base} where {key} in (select {key} from {log})"
    db.execute(
        f"create or replace table {log} as select distinct on ({key}, {_STEP}) {names_of(columns)},"
        f" (coalesce({OWN}count, 0) + {gain} so_far - {gain} its_step)::bigint as {HAD},"
        f" (coalesce({OWN}count, 0) + {gain} so_far)::bigint as {HAS}, {_STEP}, {_FROM}, {_TO}"
        f" from {log} left join ({in_base} group by 1) on {key} = {OWN}key"
        f" window so_far as (partition by {key} order by {_STEP}), its_step as (partition by {key}, {_STEP})"
    )
    states, before = {0: start}, start
    for step, count, total in db.rows(f"select {_STEP}, {gains(db, columns)} from {log} group by 1 order by 1"):
        after = states[step] = Summary(columns, before.count + count, before.total + total)
        db.execute(
            f"update {log} set {_FROM} = ?, {_TO} = ? where {_STEP} = ?", [before.checksum, after.checksum, step]
        )
        before = after
    return states


def unshare_versions(db: DuckDBSql, copies: Collection[Relation]) -> None:
    """Makes each version a table in one step, and drops the logs last."""
    places = _places(db)
    logs = {_place_of(places, version).log for version in copies}
    db.keep_order()
    for version in (version for version, place in places.items() if place.log in logs and version != place.base):
        whole = db.name(replace(version, name=f"{version.name}_whole"))
        with db.transaction():
            db.execute(f"create table {whole} as from {db.name(version)}")
            db.execute(f"drop view {db.name(version)}")
            db.execute(f"alter table {whole} rename to {db.quote(version.name)}")
    _drop(db, logs)


def prune_versions(db: DuckDBSql, copies: Collection[Relation]) -> None:
    places = _places(db)
    needed = {part for v in copies for place in [_place_of(places, v)] for part in (v, place.base, place.log)}
    _drop(db, [relation for relation in db.relations() - needed if relation.schema == VERSION_SCHEMA])


def _drop(db: DuckDBSql, relations: Collection[Relation]) -> None:
    """Views go before what they read."""
    views = version_storage(db) if relations else {}
    for relation in sorted(relations, key=lambda each: each not in views):
        db.execute(f"drop {'view' if relation in views else 'table'} if exists {db.name(relation)}")


def _note(db: DuckDBSql, what: str, place: _Place) -> None:
    db.execute(f"comment on {what} is {literal(msgspec.json.encode(place).decode())}")


def _places(db: DuckDBSql) -> dict[Relation, _Place]:
    """Reads the place of each version that has one noted."""
    where = f"where database_name = current_database() and schema_name = '{VERSION_SCHEMA}'"
    where += " and starts_with(comment, '{\"copy\"')"
    rows = db.rows(" union all ".join(f"select lower({k}_name), comment from duckdb_{k}s() {where}" for k in _KINDS))
    return {Relation(VERSION_SCHEMA, name): msgspec.json.decode(comment, type=_Place) for name, comment in rows}


def _place_of(places: Mapping[Relation, _Place], version: Relation) -> _Place:
    return places.get(version) or _Place(version.name)


def _between(log: str, columns: Columns, start: int, end: int) -> str:
    """A subquery of the changes that lead from one step to another, one for each row."""
    earliest, latest = f"arg_min({HAD}, {_STEP}) over same", f"arg_max({HAS}, {_STEP}) over same"
    had, has = (earliest, latest) if start <= end else (latest, earliest)
    return (
        f"(select {names_of(columns)}, {had} as {HAD}, {has} as {HAS} from {log}"
        f" where {_STEP} > {min(start, end)} and {_STEP} <= {max(start, end)}"
        f" window same as (partition by {row_key(columns)}) qualify {_STEP} = max({_STEP}) over same)"
    )
