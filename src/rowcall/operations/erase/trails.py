"""Follows the rows of one raw table forwards through the models' SQL, to tell what each stored table has of them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from sqlglot import exp

from rowcall.audit.reading import SURPRISES, Unreadable, parse, resolve
from rowcall.audit.tree import branches, definitions, relation_of
from rowcall.config.project import Project
from rowcall.core.names import ENRICHED, ROW_ID, SYSTEM_COLUMNS
from rowcall.core.relation import Relation
from rowcall.enrich.task import input_columns
from rowcall.ledger.audit import ModelEntry
from rowcall.ledger.publications import read_addresses
from rowcall.operations.erase.reach import Reach, Trail
from rowcall.operations.erase.select_reach import SelectReach
from rowcall.raw.history import stored_history
from rowcall.warehouse.interface import Session


def followed_columns(columns: Collection[str]) -> list[str]:
    """When and from where a row was loaded says nothing of a person, and does not tell it from later rows."""
    return [name for name in columns if name == ROW_ID or name not in SYSTEM_COLUMNS]


def raw_trail(columns: Collection[str]) -> Trail:
    """A raw row as it is."""
    return Trail({name: exp.column(name, quoted=True) for name in columns}, frozenset(columns))


def _reads_unnamed_columns(node: exp.Expr) -> bool:
    """As `to_json(c)`, `object_construct(*)`, `columns('a.*')`, `#2` and `name.upper()` do."""
    if isinstance(node, exp.Star):
        return not isinstance(node.parent, exp.Count) and not node.find_ancestor(exp.Exists)
    if isinstance(node, exp.Dot):
        return isinstance(node.expression, exp.Func) and not node.this.find(exp.Column)
    return isinstance(
        node, exp.TableColumn | exp.Columns | exp.PositionalColumn | exp.Parameter | exp.DynamicIdentifier
    )


class Trails:
    """`columns` are those of the raw table to follow, and `keys` the sets of them by which its rows are erased."""

    def __init__(
        self,
        db: Session,
        project: Project,
        models: Mapping[str, ModelEntry],
        table: Relation,
        columns: Collection[str],
        keys: Sequence[Sequence[str]] = (),
    ) -> None:
        self._db, self._project, self._models, self.keys = db, project, models, keys
        self._followed = columns
        self._stored = {model.table: model for model in models.values() if model.table and model.kind != "source"}
        self.origins = {table, *filter(None, [stored_history(db, table)])}
        """The raw table, and its history."""
        self._known: dict[Relation, Reach | None] = dict.fromkeys(self.origins, Reach((raw_trail(columns),)))
        tables = (*self.origins, *self._stored, *(Relation(ENRICHED, name) for name in project.enrichments))
        self._homes = {table: table for table in tables}
        """By each name under which a model can read it."""
        self._homes |= {at: Relation.parse(e.working_copy) for at, e in read_addresses(db).items() if e.working_copy}
        self._named = cache(self._find_named)

    def of(self, relation: Relation) -> Reach | None:
        """Of the raw table, a working copy or an enriched table. None if it is not made from the raw table."""
        if relation not in self._known:
            self._known[relation] = None  # For a model that reads itself.
            reach = self._read(relation)
            del self._known[relation]
            self._known[relation] = reach
        return self._known[relation]

    def reached(self, relations: Collection[Relation]) -> dict[Relation, Reach]:
        """Those that are made from the raw table, parents before their children."""
        for relation in relations:
            self.of(relation)
        return {relation: reach for relation, reach in self._known.items() if reach and relation in relations}

    def inputs(self, relation: Relation) -> set[Relation]:
        """The tables that it is made from."""
        if model := self._stored.get(relation):
            return {*self._parents(model), *self.undeclared_inputs(relation)}
        enrichment = self._project.enrichments.get(relation.name) if relation.schema == ENRICHED else None
        if enrichment and "." in enrichment.input:
            return {Relation(*enrichment.input.lower().split("."))}
        return {table for table, model in self._stored.items() if enrichment and model.name == enrichment.input}

    def undeclared_inputs(self, relation: Relation) -> set[Relation]:
        """Those that a model names outright, without `ref()` or `source()`."""
        exactly, vaguely = self._named(relation)
        return (exactly | vaguely) - {relation, *self._parents(self._stored[relation])}

    def _parents(self, model: ModelEntry) -> Iterator[Relation]:
        for parent in (self._models[id] for id in model.parent_ids if id in self._models):
            yield from [parent.table] if parent.table else self._parents(parent)

    def _find_named(self, relation: Relation) -> tuple[set[Relation], set[Relation]]:
        """The tables that a model's SQL names in full; and those that it may mean, by a bare name or in a text."""
        sql = self._stored[relation].sql_text or ""
        try:
            tree = parse(sql, self._db.dialect)
        except Unreadable:
            full, unclear = set(), sql
        else:
            tables, ctes = list(tree.find_all(exp.Table)), {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
            full = {(table.db.lower(), table.name.lower()) for table in tables if table.db}
            unclear = " ".join(t.this.sql() for t in tables if t.this and not t.db and t.name.lower() not in ctes)
        words = set(re.findall(r"\w+", unclear.lower()))
        return (
            {home for name, home in self._homes.items() if (name.schema, name.name) in full},
            {home for name, home in self._homes.items() if name.name in words} - {relation},
        )

    def _read(self, relation: Relation) -> Reach | None:
        if not (reached := {table for table in sorted(self.inputs(relation)) if self.of(table)}):
            return None
        reach = self._follow(relation, reached)
        if reach and reach.is_unknown and not any(each.has_values for each in filter(None, map(self.of, reached))):
            return Reach(totals=frozenset(self._db.columns(relation)))
        return reach

    def _follow(self, relation: Relation, reached: set[Relation]) -> Reach | None:
        """`reached` are those of its inputs that are made from the raw table."""
        model = self._stored.get(relation)
        sql = model.sql_text if model else self._enrichment_sql(relation, *reached)
        # Where its SQL does not name an input, a macro may have written that table's values into it.
        if not sql or (model and (reached - self._named(relation)[0] or reached & self._named(relation)[1])):
            return Reach(is_unknown=True)
        try:
            query = resolve(parse(sql, self._db.dialect), self._db, self._columns)
            return Reach(is_unknown=True) if any(map(_reads_unnamed_columns, query.walk())) else self._of_source(query)
        except (Unreadable, *SURPRISES):
            return Reach(is_unknown=True)

    def _columns(self, relation: Relation) -> list[str]:
        followed = self._followed if relation in self.origins else ()
        return list(dict.fromkeys([*self._db.columns(relation), *followed]))

    def _enrichment_sql(self, relation: Relation, input: Relation) -> str:
        db, own = self._db, input_columns(self._project.enrichments[relation.name])
        given = ", ".join(map(db.quote, own))
        answers = [f"answer({given}) as {db.quote(name)}" for name in db.columns(relation) if name not in own]
        return f"select {', '.join([given, *answers])} from {db.name(input)}"

    def _of_table(self, table: exp.Expr) -> Reach | None:
        relation = relation_of(table)
        return self.of(self._homes.get(relation, relation)) if relation else None

    def _reads_raw_table(self, source: exp.Expr) -> bool:
        return any(map(self._of_table, source.find_all(exp.Table)))

    def _of_source(self, source: exp.Expr) -> Reach | None:
        if not self._reads_raw_table(source):
            return None
        if relation_of(source) and not source.args.get("pivots"):
            return self._of_table(source)
        selects = branches(source)
        if not selects or any(select.args.get("with_") for select in selects):  # A pivot, a function or a recursion.
            return Reach(is_unknown=True)
        outputs: list[dict[str, exp.Expr]] = [{} for _ in selects]
        places = {id(select): place for place, select in enumerate(selects)}
        for name in dict.fromkeys(name for select in selects for name in select.named_selects):
            for select, meaning in definitions(source, name):
                outputs[places[id(select)]][name.lower()] = meaning
        reaches = [
            SelectReach(select, self.keys, self._of_source).project(own) if self._reads_raw_table(select) else Reach()
            for select, own in zip(selects, outputs, strict=True)
        ]
        return Reach(
            tuple(trail for place in range(len(selects)) for trail in self._in_union(place, outputs, reaches)),
            frozenset(name for reach in reaches for name in reach.mixed),
            frozenset(name for reach in reaches for name in reach.totals),
            any(reach.is_joined for reach in reaches),
            any(reach.is_unknown for reach in reaches),
        )

    def _in_union(
        self, place: int, outputs: Sequence[Mapping[str, exp.Expr]], reaches: Sequence[Reach]
    ) -> Iterator[Trail]:
        """The trails of one branch, each with what tells its rows from those of the others."""
        others = [at for at in range(len(reaches)) if at != place]
        marks = {
            name: value
            for name, value in outputs[place].items()
            if isinstance(value, exp.Literal)
            and all(isinstance(outputs[at].get(name), exp.Literal) and outputs[at][name] != value for at in others)
        }
        for trail in reaches[place].trails:
            shared = None if marks else self._in_each(trail, [reaches[at] for at in others])
            yield shared or replace(trail, marks=(*trail.marks, marks)) if others else trail

    def _in_each(self, trail: Trail, branches: Sequence[Reach]) -> Trail | None:
        """The trail, less the values that differ, if the other branches of a union have its rows under the same key.

        A history and a snapshot of one table are such branches.
        """
        for branch in branches:
            shared = (
                replace(trail, values={n: value for n, value in trail.values.items() if other.values.get(n) == value})
                for other in branch.trails
                if not (other.is_optional or other.marks)
            )
            if not (found := next((each for each in shared if each.identifiers(self.keys)), None)):
                return None
            trail = found
        return trail
