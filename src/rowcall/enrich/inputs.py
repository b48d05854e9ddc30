"""An enrichment's input: whether it may be read, and the query for its distinct values."""

from datetime import datetime

from rowcall.config.enrich import Enrichment
from rowcall.config.project import Project
from rowcall.core.errors import RowcallError
from rowcall.core.names import DELETED, ENRICHED
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import reach
from rowcall.enrich.task import input_columns, input_parts
from rowcall.ledger.builds import NodeState, read_nodes
from rowcall.ledger.inputs import Input
from rowcall.ledger.tables import read_tables
from rowcall.warehouse.interface import Session

_BLANKS = " \t\r\n\xa0"


class NotReady(Exception):
    """The input cannot be read yet, which is no fault. The message says what it waits for."""


def read_input(db: Session, project: Project, name: str) -> Input:
    """Only good while `db` holds its lock. Raises NotReady."""
    enrichment = project.enrichments[name]
    if name in _all_upstream(db, project, name):
        raise RowcallError(f"its input {enrichment.input} rests on its own answers. Give it an input that does not.")
    relation, changed_at = (_raw_table if "." in enrichment.input else _model)(db, project, enrichment.input)
    return input_in(db, enrichment, relation, changed_at)


def input_in(db: Session, enrichment: Enrichment, relation: Relation, changed_at: datetime | None) -> Input:
    """What the enrichment would ask about the rows of any table with its input's columns."""
    stored, columns = db.columns(relation), input_columns(enrichment)
    if missing := [column for column in columns if column not in stored]:
        raise RowcallError(f"{enrichment.input} has no column {missing[0]}. Its columns: {', '.join(stored)}.")
    values = {column: f"value_{index}" for index, column in enumerate(columns)}
    texts = ", ".join(f"{db.as_text(db.quote(column), stored[column])} as {value}" for column, value in values.items())
    live = f" where not coalesce({db.quote(DELETED)}, false)" if DELETED in stored else ""
    parts = input_parts(enrichment)
    # Joined in SQL and never formatted, so nothing in a value has a meaning.
    whole = " || ".join(["?", *(f"coalesce({values[column]}, '') || ?" for column in parts[1::2])])
    has_text = " or ".join(f"trim({value}, ?) <> ''" for value in values.values())
    distinct = f"select distinct {texts} from {db.name(relation)}{live}"
    return Input(
        f"select *, md5(input) as input_key"
        f" from (select *, {whole} as input from ({distinct}) as distinct_values where {has_text}) as joined",
        (*parts[::2], *[_BLANKS] * len(values)),
        changed_at,
    )


def upstream_enrichments(db: Session, project: Project, name: str) -> set[str]:
    """Those whose answers its input reads."""
    node = _node(db, project.enrichments[name].input)
    return {table.name for table in (node.sources if node else ()) if table.schema == ENRICHED} & {*project.enrichments}


def _all_upstream(db: Session, project: Project, name: str) -> set[str]:
    return reach(upstream_enrichments(db, project, name), lambda other: upstream_enrichments(db, project, other))


def _node(db: Session, name: str) -> NodeState | None:
    stored = (node for node in read_nodes(db).values() if node.node_id.startswith(("model.", "seed.", "snapshot.")))
    return next((node for node in stored if node.name == name), None)


def _model(db: Session, _project: Project, name: str) -> tuple[Relation, datetime | None]:
    node = _node(db, name)
    if not node and read_nodes(db):
        raise RowcallError(f"the last build knew no model {name} that is a table or a view. Check `input`, and build.")
    if not node or not node.relation or not node.built_at:
        raise NotReady(f"{name} has not been built yet")
    if not node.is_sound:
        raise NotReady(f"{name} has not passed its checks")
    # A view shows new rows at once, before any test has seen them.
    tables = read_tables(db)
    if any((tables[table].changed_at or node.built_at) > node.built_at for table in node.sources if table in tables):
        raise NotReady(f"{name} is due to be built and tested")
    return Relation.parse(node.relation), node.built_at


def _raw_table(db: Session, project: Project, name: str) -> tuple[Relation, datetime | None]:
    table = Relation(*name.lower().split("."))
    if db.columns(table):
        # Rowcall sees every change only in the tables that it loads.
        state = read_tables(db).get(table)
        is_ours = state and state.source in project.sources and project.sources[state.source].is_loaded_by_rowcall
        return table, state.changed_at if state and is_ours else None
    if not any(table.schema.startswith(project.raw_schemas(source)) for source in project.sources):
        raise RowcallError(f"no source loads {name}. Check `input`.")
    raise NotReady(f"{name} has not been loaded yet")
