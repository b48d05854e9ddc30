"""Follows the rows of one raw table forwards through the models' SQL, to tell what each stored table has of them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from rowcall.audit.reading import SURPRISES, Unreadable, parse, resolve
from rowcall.audit.tree import branches, definitions, relation_of
from rowcall.config.project import Project
from rowcall.core.names import ENRICHED, ROW_ID, SYSTEM_COLUMNS
from rowcall.enrich.task import input_columns
from rowcall.ledger.audit import ModelEntry
from rowcall.operations.erase.reach import Pool, Reach, Trail, add_pools
from rowcall.operations.erase.select_reach import SelectReach
from rowcall.raw.history import stored_history
from rowcall.warehouse.interface import Relation, Session


def followed_columns(columns: Collection[str]) -> list[str]:
    """When and from where a row was loaded says nothing of a person, and does not tell it from later rows."""
    return [name for name in columns if name == ROW_ID or name not in SYSTEM_COLUMNS]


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
        start = Trail({name: exp.column(name, quoted=True) for name in columns}, frozenset(columns))
        self.origins = {table, *filter(None, [stored_history(db, table)])}
        """The raw table, and its history."""
        self._known = dict.fromkeys(self.origins, Reach((start,)))

    def of(self, relation: Relation) -> Reach:
        """Of the raw table, a working copy or an enriched table."""
        if relation not in self._known:
            self._known[relation] = Reach()  # For a model that reads itself.
            self._known[relation] = self._read(relation)
        return self._known[relation]

    def inputs(self, relation: Relation) -> set[Relation]:
        """The tables that it is made from."""
        if model := self._stored.get(relation):
            return set(self._parents(model))
        enrichment = self._project.enrichments.get(relation.name) if relation.schema == ENRICHED else None
        if enrichment and "." in enrichment.input:
            return {Relation(*enrichment.input.lower().split("."))}
        return {table for table, model in self._stored.items() if enrichment and model.name == enrichment.input}

    def _parents(self, model: ModelEntry) -> Iterator[Relation]:
        for parent in (self._models[id] for id in model.parent_ids if id in self._models):
            yield from [parent.table] if parent.table else self._parents(parent)

    def _read(self, relation: Relation) -> Reach:
        model, inputs = self._stored.get(relation), self.inputs(relation)
        if not any(map(self.of, inputs)):
            return Reach()
        if not (sql := model.sql_text if model else self._enrichment_sql(relation, *inputs)):
            return Reach(is_unknown=True)
        try:
            return self._of_source(resolve(parse(sql, self._db.dialect), self._db, self._columns))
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

    def _read_from(self, relation: Relation, trail: Trail) -> Trail:
        model = self._stored.get(relation)
        if not (model and trail.identifiers(self.keys)):
            return trail
        held = trail.held | ({"dbt_scd_id"} if model.kind == "snapshot" and not trail.is_optional else set())
        return replace(trail, held=held, origin=(relation, trail), copies={name: name for name in held})

    def _of_source(self, source: exp.Expr) -> Reach:
        if (relation := relation_of(source)) and not source.args.get("pivots"):
            reach = self.of(relation)
            return replace(reach, trails=tuple(self._read_from(relation, trail) for trail in reach.trails))
        selects = branches(source)
        if not selects or any(select.args.get("with_") for select in selects):  # A pivot, a function or a recursion.
            return Reach(is_unknown=any(map(self.of, filter(None, map(relation_of, source.find_all(exp.Table))))))
        outputs: dict[int, dict[str, exp.Expr]] = {id(select): {} for select in selects}
        for name in dict.fromkeys(name for select in selects for name in select.named_selects):
            for select, meaning in definitions(source, name):
                outputs[id(select)][name.lower()] = meaning
        trails: list[Trail] = []
        pools: dict[str, Pool] = {}
        reaches = [SelectReach(select, self.keys, self._of_source).project(outputs[id(select)]) for select in selects]
        for select, reach in zip(selects, reaches, strict=True):
            own, others = outputs[id(select)], [outputs[id(other)] for other in selects if other is not select]
            if reach.is_unknown:
                return reach
            marks = {
                name: value
                for name, value in own.items()
                if isinstance(value, exp.Literal)
                and all(isinstance(other.get(name), exp.Literal) and other[name] != value for other in others)
            }
            for trail in reach.trails:
                shared = None if marks else self._in_each(trail, [other for other in reaches if other is not reach])
                trails.append(shared or replace(trail, marks=(*trail.marks, marks)) if others else trail)
            add_pools(pools, reach.pools)
        return Reach(tuple(trails), pools)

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
