"""Follows the rows of a raw table through one SELECT: its joins, groups, windows and outputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from rowcall.audit.tree import branches, conjuncts, free_columns, sources
from rowcall.operations.erase.reach import Pool, Reach, Trail, add_pools

_CANNOT_BE_REPEATED = (exp.Anonymous, exp.Rand, exp.Uuid, exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp)
_SPANNING = (exp.AggFunc, exp.Window, exp.Filter, exp.WithinGroup, exp.Query)
_ONLY_COUNT = (
    *(exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Sum, exp.Avg, exp.Stddev, exp.StddevPop, exp.StddevSamp),
    *(exp.Variance, exp.VariancePop, exp.LogicalAnd, exp.LogicalOr, exp.Rank, exp.DenseRank, exp.Ntile),
)
_PICK_ONE = (exp.Min, exp.Max, exp.AnyValue, exp.First, exp.Last, exp.ArgMax, exp.ArgMin, exp.Mode)
_PICK_A_NEIGHBOUR = (exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue)


class SelectReach:
    """What the sources of one SELECT have of the raw table. Their columns go by `alias.name`."""

    def __init__(
        self, select: exp.Select, keys: Sequence[Sequence[str]], of_source: Callable[[exp.Expr], Reach]
    ) -> None:
        self._select, self._keys, self._of_source = select, keys, of_source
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
                    add_pools(pools, {name: self._pools[place] if is_copy else Pool()})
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
                        add_pools(pools, {name: pool})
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
