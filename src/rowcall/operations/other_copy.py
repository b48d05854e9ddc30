"""Compares a source's raw tables with the tables that another loader, such as Fivetran, makes of the same source."""

from collections.abc import Mapping
from dataclasses import replace

from rowcall.core import progress
from rowcall.core.column_types import ColumnType, is_number
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.names import ACTIVE, DELETED, OUTDATED, START, SYSTEM_COLUMNS
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.ledger.connect import open_warehouse
from rowcall.raw.compare import Comparison
from rowcall.raw.erased import is_erased_sql
from rowcall.sources.kinds import AnySource
from rowcall.sources.verification import TableVerification, VerifyReport
from rowcall.warehouse.change import Change
from rowcall.warehouse.interface import Loading, Session
from rowcall.warehouse.merge import DELETED_IN_FILE
from rowcall.warehouse.spool import Spool


def compare_with_schema(source: AnySource, schema: str) -> VerifyReport:
    """`schema` may begin with a database. A row is missing if only the other copy has it."""
    keys, own = source.keys(), source.settings.raw_schema(source.name)
    keys = {table: key for table, key in keys.items() if START not in key}  # Two tools date versions differently.
    database, _, name = schema.lower().rpartition(".")
    warehouse = open_warehouse(source.project)
    database = "" if database == warehouse.database else database
    if not database and name in {table.schema for table in keys}:
        raise SettingsError(f"{schema} holds Rowcall's own tables. Name the schema that the other tool loads.")
    with warehouse.read() as db:
        existing = [table for table in db.catalog([database] if database else []) if table.database == database]
        if not any(table.schema == name for table in existing):
            raise SettingsError(f"The warehouse has no table in {schema}, or none that Rowcall may read.")
        theirs = {(table.schema, _plain(table.name)): table for table in existing}
        found, has_match = [], False
        for table, key in sorted(keys.items()):
            found.append(result := TableVerification(table))
            suffix = table.schema.removeprefix(own) if len({t.schema for t in keys}) > 1 else ""
            exact = replace(table, schema=name + suffix, database=database)
            other = exact if exact in existing else theirs.get((exact.schema, _plain(table.name)))
            if other is None:
                result.not_compared.append(f"there is no {exact}")
                continue
            existing, has_match = [each for each in existing if each != other], True
            progress.say(f"Comparing {table} with {other}")
            with result.alone():
                _compare(db, source.name, key, other, result)
    lacking = sorted(t.name for t in existing if t.schema == name and not t.name.startswith("fivetran_"))
    notes = [f"{schema} also has {listed(lacking)}, which {source.name} does not load."] if lacking else []
    problems = [] if has_match else [f"{schema} has no table of {source.name}."]
    return VerifyReport(source.name, tuple(found), tuple(problems), tuple(notes), compared_with=f"its copy in {schema}")


def _plain(name: str) -> str:
    """Loaders break words in different places, as in `address1` and `address_1`."""
    return name.replace("_", "")


def _data_columns(columns: Mapping[str, ColumnType]) -> dict[str, ColumnType]:
    return {
        name: kind
        for name, kind in columns.items()
        if name not in (*SYSTEM_COLUMNS, DELETED_IN_FILE, OUTDATED)
        and not name.startswith("_fivetran_")
        and "__" not in name
    }


def _compare(session: Session, source: str, key: tuple[str, ...], other: Relation, found: TableVerification) -> None:
    db, copy = session.landing, session.fetch(other)
    all_theirs = db.columns(copy)
    ours, theirs = _data_columns(db.columns(found.table)), _data_columns(all_theirs)
    if not ours:
        raise RowcallError(f"It has not been loaded yet. Run `rowcall load {source}`.")
    alike = {_plain(name): name for name in theirs if name not in ours}
    names = {name: match for name in ours if (match := name if name in theirs else alike.get(_plain(name)))}
    if not names:
        raise RowcallError(f"It has no column in common with {other}.")
    for table, only in ((found.table, ours.keys() - names.keys()), (other, theirs.keys() - {*names.values()})):
        if only:
            found.not_compared.append(f"{listed(sorted(only))}, which only {table} has")
    is_live = [f"not coalesce({db.column(copy, DELETED)}, false)"] if DELETED in all_theirs else []
    is_live += [db.column(copy, ACTIVE)] if ACTIVE in all_theirs else []
    renamed = ", ".join(f"{db.column(copy, match)} as {db.quote(name)}" for name, match in names.items())
    their_rows = f"(select {renamed} from {db.name(copy)} where {' and '.join(is_live) or 'true'})"
    types = {name: theirs[match] for name, match in names.items()}
    erased = is_erased_sql(db, found.table, types) or "false"
    pairs = {name: _comparable(db, db.quote(name), ours[name], types[name]) for name in names}
    mine, its = (", ".join(f"{pair[side]} as {db.quote(name)}" for name, pair in pairs.items()) for side in (0, 1))
    stored = f"(select {mine} from {db.name(found.table)} where not {db.quote(DELETED)})"
    expected = f"(select {its} from {their_rows} as given where not ({erased}))"
    found.rows = db.value(f"select count(*) from {expected} as s")
    key_sql = ", ".join(map(db.quote, key))
    is_keyed = key and names.keys() >= {*key}
    if not is_keyed or db.value(f"select 1 from {expected} as s group by {key_sql} having count(*) > 1 limit 1"):
        key = ()
    found.differences = Comparison(db, Change(source, found.table, types, Spool(), key), expected, stored).count()


def _comparable(db: Loading, value: str, one: ColumnType, other: ColumnType) -> tuple[str, str]:
    """SQL for a column of each side, such that both have one type and neither loses a digit."""
    if db.same_type(one, other):
        return value, value
    return _as_text(db, value, one, other), _as_text(db, value, other, one)


def _as_text(db: Loading, value: str, kind: ColumnType, other: ColumnType) -> str:
    """Spelled so that equal values of the two types are equal texts."""
    if {kind, other} <= {"date", "timestamp", "timestamptz"}:
        return db.exact_text(db.with_zone(value, kind), "timestamptz")
    text = db.as_text(value, kind)
    if "float" in (kind, other):
        number = value if kind == "float" else db.cast(text, "float", or_null=True)
        return f"coalesce({db.exact_text(number, 'float')}, {text})"
    if is_number(kind) or is_number(other):
        is_numeral = f"{db.cast(text, 'float', or_null=True)} is not null and not contains(lower({text}), 'e')"
        return f"case when contains({text}, '.') and {is_numeral} then rtrim(rtrim({text}, '0'), '.') else {text} end"
    if kind == "text" and other in ("boolean", "date", "time", "timestamp", "timestamptz", "json"):
        is_exact = f"length(trim({value})) <= 10" if other == "date" else "true"
        return (
            f"coalesce(case when {is_exact} then {db.as_text(db.cast(value, other, or_null=True), other)} end, {value})"
        )
    return text
