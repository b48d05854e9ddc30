"""The table `enriched.<name>`. It is only ever a copy of the cache and the overrides."""

from collections.abc import Callable

from rowcall.config.project import Project
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.enrich.answers import Answers
from rowcall.enrich.version import Version
from rowcall.ledger.enrichments import EnrichmentState, Shape, read_enrichment
from rowcall.ledger.state import tick
from rowcall.ledger.tables import claim, mark_changed, read_tables
from rowcall.warehouse.interface import Loading, Sql
from rowcall.warehouse.table_diff import TableDiff


def create_enriched_tables(db: Loading, project: Project) -> None:
    """Makes those that are missing, so that dbt finds them. They get their true types with their rows. Runs DDL."""
    existing, owners = (db.relations(), read_tables(db)) if project.enrichments else (set(), {})
    for name in project.enrichments:
        table, owner = Relation(ENRICHED, name), f"enrichment {name}"
        if table in existing and table in owners and owners[table].source == owner:
            continue
        claim(db, owner, table, exists=table in existing)
        version = Version.of(project, EnrichmentState(name))
        values = dict.fromkeys(version.shape.identity, nothing := db.cast("null", "text"))
        for field in version.fields:
            values[field.name] = db.vector(nothing, 1) if field.type == "vector" else db.cast("null", field.type)
        values |= dict.fromkeys(("_version", "_model", "_input_key") if version.is_marked else (), nothing)
        values |= {"_is_overridden": db.cast("null", "boolean")} if version.settings.overrides else {}
        mark_changed(db, table, tick(db))
        db.ddl(f"create schema if not exists {db.schema_name(table)}")
        db.ddl(f"create table {db.name(table)} as select {_selected(db, values)} where false")


def stored_shape(db: Sql, project: Project, name: str) -> Shape:
    """Gives how the rows that the table holds were made, which an edit of the settings does not change at once."""
    return read_enrichment(db, name).table_shape or Version.of(project, EnrichmentState(name)).shape


def write_table(answers: Answers, *, anew: bool, with_rows: Callable[[], None]) -> bool:
    """Writes the rows that differ, and gives whether there were any. `with_rows` commits with them. Runs DDL.

    The table is replaced if its columns differ. A vector's length is not in every warehouse's types, hence `anew`.
    """
    db, table, columns = answers.db, Relation(ENRICHED, answers.version.name), answers.columns()
    rows, names = f"select {_selected(db, columns)} from {answers.table_rows}", ", ".join(map(db.quote, columns))
    types = db.query_types(f"({rows}) as wanted")
    # A vector is slow to compare, and `_input_key` and `_model` tell when it differs.
    vectors = {field.name for field in answers.version.fields if field.type == "vector"}
    row = db.row_digest({name: kind for name, kind in types.items() if name.lower() not in vectors})
    once = f"qualify row_number() over (partition by {row} order by 1) = 1"
    if anew or types != db.query_types(db.name(table)):
        mark_changed(db, table, tick(db))
        db.rebuild(table, f"select {names} from ({rows}) as wanted {once}")
        with_rows()
        return True
    old, new = (
        f"select {row} as digest from {db.name(table)}",
        f"select distinct {row} as digest from ({rows}) as wanted",
    )
    differing = TableDiff(db, old, new, ["digest"], ["digest"], by_digest=False).differing()
    with db.scratch_table(f"as select digest from {differing} as differing") as changed, db.transaction():
        if has_changed := bool(db.value(f"select count(*) from {changed}")):
            differs = f"where {row} in (select digest from {changed})"
            db.execute(f"delete from {db.name(table)} {differs}")
            db.execute(
                f"insert into {db.name(table)} ({names}) select {names} from ({rows}) as wanted {differs} {once}"
            )
            mark_changed(db, table, tick(db))
        with_rows()
    return has_changed


def _selected(db: Loading, values: dict[str, str]) -> str:
    return ", ".join(f"{value} as {db.quote(name)}" for name, value in values.items())
