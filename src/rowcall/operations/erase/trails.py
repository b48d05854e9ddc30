"""Follows the rows of one raw table forwards through the models' SQL, to tell what each stored table has of them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from rowcall.audit.reading import SURPRISES, Unreadable, parse, resolve
from rowcall.audit.tree import branches, conjuncts, definitions, free_columns, relation_of, sources
from rowcall.config.project import Project
from rowcall.core.names import ENRICHED, ROW_ID, SYSTEM_COLUMNS
from rowcall.enrich.task import input_columns
from rowcall.ledger.audit import ModelEntry
from rowcall.raw.history import stored_history
from rowcall.warehouse.interface import Relation, Session

_KEEP_VALUES_APART = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Paren, exp.Cast, exp.DataType, exp.DataTypeParam, exp.Trim),
    *(exp.Lower, exp.Upper, exp.Coalesce, exp.Nullif, exp.Concat, exp.ConcatWs, exp.DPipe, exp.MD5, exp.SHA2),
)
_CANNOT_BE_REPEATED = (exp.Anonymous, exp.Rand, exp.Uuid, exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp)
_SPANNING = (exp.AggFunc, exp.Window, exp.Filter, exp.WithinGroup, exp.Query)
_ONLY_COUNT = (
    *(exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Sum, exp.Avg, exp.Stddev, exp.StddevPop, exp.StddevSamp),
    *(exp.Variance, exp.VariancePop, exp.LogicalAnd, exp.LogicalOr, exp.Rank, exp.DenseRank, exp.Ntile),
)
_PICK_ONE = (exp.Min, exp.Max, exp.AnyValue, exp.First, exp.Last, exp.ArgMax, exp.ArgMin, exp.Mode)
_PICK_A_NEIGHBOUR = (exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue)


@dataclass(frozen=True)
class Trail:
    """One way by which a raw row becomes a row of a table, or a part of one."""

    values: Mapping[str, exp.Expr]
    """Columns that equal an expression over the raw row. One that is not `held` is another table's, equal by a join."""
    held: frozenset[str]
    """The columns whose value comes from the raw row, wholly or in part."""
    is_optional: bool = False
    """It came by an outer join, so the row is somebody else's, and would be there without it."""
    marks: tuple[Mapping[str, exp.Expr], ...] = ()
    """For each union on the way, the constant columns that tell its branch from the others."""
    origin: "tuple[Relation, Trail] | None" = None
    """The last stored table on the way in which the row has an identifier."""
    copies: Mapping[str, str] = field(default_factory=dict)
    """The held columns that are that table's, such as a surrogate key, with their names there."""

    def identifiers(self, keys: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
        """The sets of columns that stand for one of these sets of raw columns, in whatever state the row was."""
        found: list[tuple[str, ...]] = []
        for key in keys if all(self.marks) else ():
            parts = {
                name: used
                for name, value in self.values.items()
                if (used := raw_columns(value)) <= set(key)
                and all(isinstance(node, _KEEP_VALUES_APART) for node in value.walk())
            }
            whole: list[tuple[str, ...]] = [(name,) for name, used in parts.items() if used == set(key)]
            found += whole or ([tuple(parts)] if key and set().union(*parts.values()) == set(key) else [])
        return list(dict.fromkeys(found))


@dataclass(frozen=True)
class Pool:
    """A column that takes values from many raw rows, as `max` and `string_agg` do."""

    value: exp.Expr | None = None
    """What it picks or lists, over a raw row. None if that cannot be told."""
    is_list: bool = False


@dataclass(frozen=True)
class Reach:
    """What a table or a subquery has of the raw table. False if nothing."""

    trails: tuple[Trail, ...] = ()
    pools: Mapping[str, Pool] = field(default_factory=dict)
    is_unknown: bool = False
    """It is made from the raw table, by something else than SQL that can be read."""

    def __bool__(self) -> bool:
        return bool(self.trails or self.pools or self.is_unknown)

    @property
    def columns(self) -> set[str]:
        return {*self.pools, *(name for trail in self.trails for name in trail.held)}


def followed_columns(columns: Collection[str]) -> list[str]:
    """When and from where a row was loaded says nothing of a person, and does not tell it from later rows."""
    return [name for name in columns if name == ROW_ID or name not in SYSTEM_COLUMNS]


def raw_columns(value: exp.Expr) -> set[str]:
    return {column.name for column in value.find_all(exp.Column)}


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
        reaches = [_Select(select, self).project(outputs[id(select)]) for select in selects]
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
            _add_pools(pools, reach.pools)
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


class _Select:
    """What the sources of one SELECT have of the raw table. Their columns go by `alias.name`."""

    def __init__(self, select: exp.Select, trails: Trails) -> None:
        self._select, self._keys, self._of_source = select, trails.keys, trails._of_source
        self._trails: list[Trail] = []
        self._pools: dict[str, Pool] = {}
        self._unknown: set[str] = set()
        self._unnested: dict[str, set[str]] = {}
        """The columns that each function in FROM is given."""
        laterals = {lateral.alias_or_name: lateral for lateral in select.args.get("laterals") or ()}
        for alias, source in (sources(select) | laterals).items():
            reach = self._of_source(source)
            self._unnested[alias] = set() if branches(source) else set(map(_place, free_columns(source)))
            self._unknown |= {alias} if reach.is_unknown else set()
            self._pools |= {f"{alias}.{name}": pool for name, pool in reach.pools.items()}
            self._trails += [self._joined(alias, trail) for trail in reach.trails]

    def _joined(self, alias: str, trail: Trail) -> Trail:
        joins, order = self._select.args.get("joins") or [], list(sources(self._select))
        place = order.index(alias)
        is_outer = place > 0 and joins[place - 1].side in ("LEFT", "FULL")
        values = {f"{alias}.{name}": value for name, value in trail.values.items()}
        holding = [join for at, join in enumerate(joins, 1) if not join.side or (at == place and join.side == "LEFT")]
        for clause in (*(join.args.get("on") for join in holding), self._select.args.get("where")):
            for equal in (part for part in conjuncts(clause) if isinstance(part, exp.EQ)):
                for one, other in ((equal.left, equal.right), (equal.right, equal.left)):
                    if isinstance(one, exp.Column) and (value := _over_raw_row(other, values)):
                        values.setdefault(_place(one), value)
        return Trail(
            values,
            frozenset(f"{alias}.{name}" for name in trail.held),
            trail.is_optional or is_outer or any(join.side in ("RIGHT", "FULL") for join in joins[place:]),
            tuple({f"{alias}.{name}": value for name, value in marks.items()} for marks in trail.marks),
            trail.origin,
            {f"{alias}.{name}": there for name, there in trail.copies.items()},
        )

    def project(self, outputs: Mapping[str, exp.Expr]) -> Reach:
        if (self._trails or self._pools or self._unknown) and (not outputs or self._select.is_star):
            return Reach(is_unknown=True)
        if self._unknown and len(sources(self._select)) == 1:
            return Reach(is_unknown=True)
        group = self._select.args.get("group")
        parts = {name: self._split(value, group) for name, value in outputs.items()}
        grouped_by = [] if not group else group.expressions or [outputs[n] for n, (_, s) in parts.items() if not s]
        if group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
            grouped_by = []
        pools: dict[str, Pool] = {}
        for name, (plain, spanning) in parts.items():
            for place in plain:
                if place in self._pools or place.partition(".")[0] in self._unknown:
                    is_copy = isinstance(outputs[name], exp.Column) and place in self._pools
                    _add_pools(pools, {name: self._pools[place] if is_copy else Pool()})
            if any(map(self._hides_values, spanning)):
                pools[name] = Pool()
        trails = []
        for trail in self._trails:
            held = {name for name, (plain, _) in parts.items() if plain & trail.held}
            for name, (_, spanning) in parts.items():
                for part in (part for part in spanning if self._given(part) & trail.held):
                    within = part.args.get("partition_by") or [] if isinstance(part, exp.Window) else grouped_by
                    if self._is_of_one(trail, within) and not trail.marks:
                        held.add(name)
                    elif pool := _pool(part, outputs[name], trail):
                        _add_pools(pools, {name: pool})
            values = {
                name: value
                for name, (_, spanning) in parts.items()
                if not spanning and (value := _over_raw_row(outputs[name], trail.values))
            }
            copies = {name: _place(value) for name, value in outputs.items() if isinstance(value, exp.Column)}
            marks = tuple({name: each[at] for name, at in copies.items() if at in each} for each in trail.marks)
            if held:
                there = {name: trail.copies[at] for name, at in copies.items() if at in trail.copies}
                trails.append(Trail(values, frozenset(held), trail.is_optional, marks, trail.origin, there))
        return Reach(tuple(trails), pools)

    def _split(self, value: exp.Expr, group: exp.Group | None) -> tuple[set[str], list[exp.Expr]]:
        """The columns that it reads in its own row, and its parts that read other rows."""

        def spans(node: exp.Expr) -> bool:
            may_aggregate = group and isinstance(node, exp.Anonymous) and node not in group.find_all(exp.Anonymous)
            return isinstance(node, _SPANNING) or bool(may_aggregate)

        nodes = list(value.walk(prune=spans))
        spanning = list(filter(spans, nodes))
        columns = [node for node in nodes if isinstance(node, exp.Column)]
        columns += [column for part in spanning if isinstance(part, exp.Query) for column in free_columns(part)]
        return self._places(columns), spanning

    def _places(self, columns: Sequence[exp.Column]) -> set[str]:
        return {place for column in columns for place in (_place(column), *self._unnested.get(column.table, ()))}

    def _given(self, part: exp.Expr) -> set[str]:
        """The columns whose values an aggregate or a window takes. How it filters and orders them does not count."""
        return set() if isinstance(part, exp.Query) else self._places(free_columns(_function(part)))

    def _hides_values(self, part: exp.Expr) -> bool:
        if isinstance(part, exp.Query):
            return not isinstance(part.parent, exp.Exists | exp.In) and bool(self._of_source(part))
        places = set() if isinstance(_function(part), _ONLY_COUNT) else self._given(part)
        return any(place in self._pools or place.partition(".")[0] in self._unknown for place in places)

    def _is_of_one(self, trail: Trail, within: Sequence[exp.Expr]) -> bool:
        """Whether all rows that share these values are erased together."""
        values = {str(at): value for at, each in enumerate(within) if (value := _over_raw_row(each, trail.values))}
        return bool(replace(trail, values=values).identifiers(self._keys))


def _place(column: exp.Column) -> str:
    return f"{column.table}.{column.name.lower()}"


def _over_raw_row(value: exp.Expr, values: Mapping[str, exp.Expr]) -> exp.Expr | None:
    """The same value in terms of the raw row, if it depends on nothing else."""
    columns = list(value.find_all(exp.Column))
    if not columns or value.find(*_SPANNING, *_CANNOT_BE_REPEATED) or any(_place(c) not in values for c in columns):
        return None

    def meaning(node: exp.Expr) -> exp.Expr:
        found = values[_place(node)] if isinstance(node, exp.Column) else node
        return found if found is node else found.copy() if isinstance(found, exp.Column) else exp.paren(found)

    return value.transform(meaning)


def _function(part: exp.Expr) -> exp.Expr:
    while isinstance(part, exp.Window | exp.Filter | exp.IgnoreNulls | exp.RespectNulls) or (
        isinstance(part, exp.WithinGroup) and isinstance(part.this, exp.ArrayAgg | exp.GroupConcat)
    ):
        part = part.this
    return part


def _pool(part: exp.Expr, whole: exp.Expr, trail: Trail) -> Pool | None:
    """None for a count, a sum or a rank, which holds nobody's value."""
    function = _function(part)
    if isinstance(function, _ONLY_COUNT):
        return None
    while isinstance(whole, exp.Paren | exp.Coalesce):
        whole = whole.this
    is_list = isinstance(function, exp.ArrayAgg | exp.GroupConcat)
    if whole is not part or not (is_list or isinstance(function, (*_PICK_ONE, *_PICK_A_NEIGHBOUR))):
        return Pool()
    value = function.this
    while isinstance(value, exp.Order | exp.Distinct):
        value = value.this if isinstance(value, exp.Order) else value.expressions[0]
    return Pool(_over_raw_row(value, trail.values), is_list)


def _add_pools(pools: dict[str, Pool], more: Mapping[str, Pool]) -> None:
    for name, pool in more.items():
        pools[name] = pool if pools.get(name, pool) == pool else Pool()
