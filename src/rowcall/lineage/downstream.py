"""Finds what rests on some tables, or on one column: models, enriched tables and exposures."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from sqlglot import exp

from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.ledger.exposures import exposures_on, read_exposures
from rowcall.lineage.reading import SURPRISES, Unreadable
from rowcall.lineage.trace.graph import Graph
from rowcall.lineage.tree import definitions, reads_unnamed_columns, sources, spans_rows, walk_back

_CHOOSE_ROWS = ("where", "group", "having", "qualify")


@dataclass(frozen=True)
class Dependent:
    name: str
    kind: str
    """`model`, `snapshot`, `enrichment` or `exposure`."""
    through: list[str]
    """Those of its inputs by which it rests on what was asked about."""
    columns: list[str] = field(default_factory=list)
    """Those that are computed from the column that was asked about."""
    note: str | None = None


def dependents(graph: Graph, tables: Collection[Relation], column: str | None = None) -> list[Dependent]:
    """Gives each after those that it reads. A model that filters, joins or groups by the column rests on it too."""
    columns = {table: {column} for table in tables if column}
    whole = set() if column else set(tables)  # Any row or value of these may rest on it.
    found = []
    for table in graph.upstream([*graph.entries, *graph.enriched]):
        inputs = graph.inputs(table) & {*whole, *columns}
        if table in tables or not inputs:
            continue
        own, note = _use(graph, table, columns) if inputs & columns.keys() else ([], None)
        if own:
            columns[table] = set(own)
        if note or inputs & whole:
            whole.add(table)
        if own or table in whole:
            kind = graph.entries[table].kind if table in graph.entries else "enrichment"
            through = sorted(map(graph.name, inputs & graph.parents(table) or inputs))
            found.append(Dependent(graph.name(table), kind, through, own, note))
    return [*found, *_exposures(graph, {*whole, *columns})]


def _exposures(graph: Graph, tables: Collection[Relation]) -> Iterator[Dependent]:
    reached = {id: graph.name(table) for id, table in graph.of_node.items() if table in tables}
    exposures = read_exposures(graph.models.db)
    for name in exposures_on(exposures, reached):
        yield Dependent(name, "exposure", sorted(reached[id] for id in exposures[name] if id in reached))


def _use(graph: Graph, table: Relation, columns: dict[Relation, set[str]]) -> tuple[list[str], str | None]:
    """Gives a table's columns that are computed from these, and why all its rows may rest on them."""
    try:
        query = graph.models.query(graph.entries.get(table, table))
        if query.find(exp.Pivot, exp.With) or any(map(reads_unnamed_columns, query.walk())):
            raise Unreadable("its SQL has a pivot or a recursion, or reads columns without naming them")
        ephemeral = {
            id(value): f"{graph.name(model)}.{name.lower()}"
            for source in query.find_all(exp.Subquery)
            if (model := graph.table_of(source)) in columns and model
            for name in source.named_selects
            if name.lower() in columns[model]
            for _, value in definitions(source, name)
        }

        def read_by(value: exp.Expr, select: exp.Select) -> Iterator[str]:
            for hop in walk_back(value, select):
                home = graph.models.homes.get(hop.table, hop.table) if hop.table else None
                if home and hop.expression.name in columns.get(home, ()):
                    yield f"{graph.name(home)}.{hop.expression.name}"
                elif id(hop.expression) in ephemeral:
                    yield ephemeral[id(hop.expression)]

        names = query.named_selects
        own = [n.lower() for n in names if any(any(read_by(v, select)) for select, v in definitions(query, n))]
        selects = query.find_all(exp.Select)
        choosing = sorted({name for s in selects for part in _choosing(s) for name in read_by(part, s)})
        return own, f"its rows depend on {listed(choosing)}" if choosing else None
    except Unreadable as error:
        return [], f"not traced: {error}"
    except SURPRISES:
        return [], "not traced: its SQL has a form that is not known"


def _choosing(select: exp.Select) -> Iterator[exp.Expr]:
    """Gives the parts of a SELECT that decide which rows it has."""
    yield from (clause for key in _CHOOSE_ROWS if (clause := select.args.get(key)))
    for join in select.args.get("joins") or ():
        yield from (condition for key in ("on", "match_condition") if (condition := join.args.get(key)))
    yield from (source for source in sources(select).values() if isinstance(source, exp.Unnest | exp.Lateral))
    operation = select.find_ancestor(exp.SetOperation, exp.Select)
    is_compared = isinstance(operation, exp.SetOperation) and (
        operation.args.get("distinct") or operation.key != "union"
    )
    distinct, group, order = (select.args.get(key) for key in ("distinct", "group", "order"))
    if is_compared or (distinct and not distinct.args.get("on")):
        yield from select.selects
    if group and group.args.get("all"):
        yield from (output for output in select.selects if not spans_rows(output))
    for picking in filter(None, (order, distinct)) if distinct or select.args.get("limit") else ():
        names = {column.name for column in picking.find_all(exp.Column) if not column.table}
        yield from (picking, *(output for output in select.selects if output.alias in names))
