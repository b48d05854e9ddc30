"""Follows the rows of a raw table through one SELECT: its joins, groups, windows and outputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from rowcall.lineage.rows import RowPath, TableLineage
from rowcall.lineage.tree import branches, conjuncts, free_columns, relation_of, sources

_CANNOT_BE_REPEATED = (exp.Anonymous, exp.Rand, exp.Uuid, exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp)
_SPANNING = (exp.AggFunc, exp.Window, exp.Filter, exp.WithinGroup, exp.Query)
_ONLY_COUNT = (
    *(exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Sum, exp.Avg, exp.Stddev, exp.StddevPop, exp.StddevSamp),
    *(exp.Variance, exp.VariancePop, exp.LogicalAnd, exp.LogicalOr, exp.Rank, exp.DenseRank, exp.Ntile),
)


class SelectLineage:
    """What the sources of one SELECT have of the raw table. Their columns go by `alias.name`."""

    def __init__(
        self, select: exp.Select, keys: Sequence[Sequence[str]], of_source: Callable[[exp.Expr], TableLineage | None]
    ) -> None:
        self._select, self._keys, self._of_source = select, keys, of_source
        laterals = {lateral.alias_or_name: lateral for lateral in select.args.get("laterals") or ()}
        every = sources(select) | laterals
        self._reached = {alias: lineage for alias, source in every.items() if (lineage := of_source(source))}
        self._unnested = {alias: set(map(_place, free_columns(s))) for alias, s in every.items() if not branches(s)}
        """The columns that each function in FROM is given."""
        reached = self._reached.items()
        self._paths = [self._joined(alias, path) for alias, lineage in reached for path in lineage.paths]
        self._mixed = {f"{alias}.{name}" for alias, lineage in reached for name in lineage.mixed}
        self._totals = {f"{alias}.{name}" for alias, lineage in reached for name in lineage.totals}
        self._unknown = {alias for alias, lineage in reached if lineage.is_unknown}

    def _is_outer(self, alias: str) -> bool:
        """Whether the SELECT keeps rows that have no partner in that source."""
        joins, order = self._select.args.get("joins") or [], list(sources(self._select))
        place = order.index(alias) if alias in order else len(order)
        is_left = 0 < place <= len(joins) and joins[place - 1].side in ("LEFT", "FULL")
        return is_left or any(join.side in ("RIGHT", "FULL") for join in joins[place:])

    def _joined(self, alias: str, path: RowPath) -> RowPath:
        joins, place = self._select.args.get("joins") or [], list(sources(self._select)).index(alias)
        values = {f"{alias}.{name}": value for name, value in path.values.items()}
        holding = [join for at, join in enumerate(joins, 1) if not join.side or (at == place and join.side == "LEFT")]
        for clause in (*(join.args.get("on") for join in holding), self._select.args.get("where")):
            for equal in (part for part in conjuncts(clause) if isinstance(part, exp.EQ)):
                for one, other in ((equal.left, equal.right), (equal.right, equal.left)):
                    if isinstance(one, exp.Column) and (value := _over_raw_row(other, values)):
                        values.setdefault(_place(one), value)
        return RowPath(
            values,
            frozenset(f"{alias}.{name}" for name in path.held),
            path.is_optional or self._is_outer(alias),
            tuple({f"{alias}.{name}": value for name, value in marks.items()} for marks in path.marks),
        )

    def _is_joined(self) -> bool:
        """Whether other rows need a partner among the raw rows, by an inner join or by a subquery in WHERE."""
        tables = [alias for alias, s in sources(self._select).items() if relation_of(s) or branches(s)]
        inner = {alias for alias in tables if not self._is_outer(alias)}
        where = self._select.args.get("where")
        return (
            any(lineage.is_joined for lineage in self._reached.values())
            or (len(inner) > 1 and not inner.isdisjoint(self._reached))
            or any(map(self._of_source, where.find_all(exp.Table) if where else ()))
        )

    def project(self, outputs: Mapping[str, exp.Expr]) -> TableLineage:
        """Call it for a SELECT that reads the raw table, in FROM or in a subquery."""
        is_hidden = not outputs or self._select.is_star or (self._unknown and len(sources(self._select)) == 1)
        if is_hidden:
            return TableLineage(is_unknown=True, is_joined=self._is_joined())
        group = self._select.args.get("group")
        parts = {name: self._split(value, group) for name, value in outputs.items()}
        grouped_by = [] if not group else group.expressions or [outputs[n] for n, (_, s) in parts.items() if not s]
        if group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
            grouped_by = []
        mixed, totals = set(), set()
        held = [{name for name, (plain, _) in parts.items() if plain & path.held} for path in self._paths]
        for name, (plain, spanning) in parts.items():
            if self._has_mixed(plain) or any(map(self._hides_values, spanning)):
                mixed.add(name)
            if plain & self._totals:
                totals.add(name)
            for part in spanning:
                within = part.args.get("partition_by") or [] if isinstance(part, exp.Window) else grouped_by
                are_of_one = [self._is_of_one(path, within) for path in self._paths]
                if not (are_of_one and all(are_of_one)) or self._given(part) & self._totals:
                    totals.add(name)
                for path, own, is_of_one in zip(self._paths, held, are_of_one, strict=True):
                    if self._given(part) & path.held and (is_of_one or not isinstance(_function(part), _ONLY_COUNT)):
                        (own if is_of_one else mixed).add(name)
        plain_outputs = {name: outputs[name] for name, (_, spanning) in parts.items() if not spanning}
        paths = [_projected(t, plain_outputs, own) for t, own in zip(self._paths, held, strict=True) if own]
        return TableLineage(tuple(paths), frozenset(mixed), frozenset(totals), self._is_joined())

    def _split(self, value: exp.Expr, group: exp.Group | None) -> tuple[set[str], list[exp.Expr]]:
        """The columns that it reads in its own row, and its parts that read other rows."""

        def spans(node: exp.Expr) -> bool:
            may_aggregate = group and isinstance(node, exp.Anonymous) and node not in group.find_all(exp.Anonymous)
            return isinstance(node, _SPANNING) or bool(may_aggregate)

        nodes = list(value.walk(prune=spans))
        spanning = list(filter(spans, nodes))
        columns = [node for node in nodes if isinstance(node, exp.Column)]
        columns += [column for part in spanning if isinstance(part, exp.Query) for column in free_columns(part)]
        # A subquery of other tables alone, such as the latest day in a calendar, is a constant here.
        return self._places(columns), [
            part for part in spanning if not isinstance(part, exp.Query) or self._of_source(part)
        ]

    def _places(self, columns: Sequence[exp.Column]) -> set[str]:
        return {place for column in columns for place in (_place(column), *self._unnested.get(column.table, ()))}

    def _given(self, part: exp.Expr) -> set[str]:
        """The columns whose values an aggregate or a window takes. How it filters and orders them does not count."""
        return set() if isinstance(part, exp.Query) else self._places(free_columns(_function(part)))

    def _has_mixed(self, places: set[str]) -> bool:
        return any(place in self._mixed or place.partition(".")[0] in self._unknown for place in places)

    def _hides_values(self, part: exp.Expr) -> bool:
        if isinstance(part, exp.Query):
            lineage = None if isinstance(part.parent, exp.Exists | exp.In) else self._of_source(part)
            return bool(lineage and lineage.has_values)
        return not isinstance(_function(part), _ONLY_COUNT) and self._has_mixed(self._given(part))

    def _is_of_one(self, path: RowPath, within: Sequence[exp.Expr]) -> bool:
        """Whether all rows that share these values are erased together."""
        values = {str(at): value for at, each in enumerate(within) if (value := _over_raw_row(each, path.values))}
        return not path.marks and bool(replace(path, values=values).identifiers(self._keys))


def _projected(path: RowPath, outputs: Mapping[str, exp.Expr], held: set[str]) -> RowPath:
    values = {name: value for name, output in outputs.items() if (value := _over_raw_row(output, path.values))}
    copies = {name: _place(output) for name, output in outputs.items() if isinstance(output, exp.Column)}
    marks = tuple({name: each[at] for name, at in copies.items() if at in each} for each in path.marks)
    return RowPath(values, frozenset(held), path.is_optional, marks)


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
