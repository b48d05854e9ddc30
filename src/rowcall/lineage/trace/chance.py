"""Finds what may differ when a model's SQL is run again: the clock, random values, and the order of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from sqlglot import exp

from rowcall.core.relation import Relation
from rowcall.lineage.reading import Unreadable
from rowcall.lineage.trace.block import FILTERS, Block, filters, own_nodes
from rowcall.lineage.trace.graph import Graph
from rowcall.lineage.tree import conjuncts, walk_back

Kind = Literal["clock", "volatile", "unordered", "window", "sum"]
"""`unordered` takes a group's rows as they come. A `window` depends on their order only where they tie. A `sum` of
floats differs in its last digits."""

_CLOCKS = (
    *(exp.CurrentDate, exp.CurrentDatetime, exp.CurrentTime, exp.CurrentTimestamp, exp.CurrentTimestampLTZ),
    *(exp.Localtime, exp.Localtimestamp, exp.UtcDate, exp.UtcTime, exp.UtcTimestamp),
)
_VOLATILE = (
    *(exp.Rand, exp.Randn, exp.Randstr, exp.Uniform, exp.Normal, exp.Uuid, exp.NextValueFor),
    *(exp.Seq1, exp.Seq2, exp.Seq4, exp.Seq8, exp.CurrentUser, exp.CurrentRole),
)
_UNORDERED = (
    *(exp.AnyValue, exp.First, exp.Last, exp.ArgMin, exp.ArgMax, exp.Mode, exp.ApproxQuantile),
    *(exp.ArrayAgg, exp.ArrayUniqueAgg, exp.GroupConcat, exp.JSONArrayAgg),
)
_BY_POSITION = (exp.RowNumber, exp.Ntile, exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue, *_UNORDERED)
_BY_NAME: dict[str, Kind] = {
    **dict.fromkeys(("now", "get_current_timestamp", "get_current_time", "transaction_timestamp"), "clock"),
    **dict.fromkeys(("nextval", "currval", "gen_random_uuid", "uuidv4", "uuidv7", "getvariable"), "volatile"),
    **dict.fromkeys(("arbitrary", "json_group_array", "reservoir_quantile"), "unordered"),
}
IDENTICAL_TIE, TIE = 1, 2


@dataclass(frozen=True)
class Cause:
    node: exp.Expr
    kind: Kind
    cutoff: int | None = None
    """For a `row_number()` of which only the first so many are kept."""


@dataclass
class Chance:
    graph: Graph
    _is_users: dict[str, bool] = field(default_factory=dict)
    _deciding: dict[int, list[Cause]] = field(default_factory=dict)

    def behind(self, value: exp.Expr, select: exp.Select) -> list[Cause]:
        """Gives all of chance that a value is computed from, also in the views that the model reads."""
        hops = walk_back(value, select, query_of=self._view)
        return [Cause(node, kind) for hop in hops for node in hop.expression.walk() if (kind := self._kind(node))]

    def passes(self, value: exp.Expr, select: exp.Select) -> set[int]:
        """Gives the ids of the SELECTs that a value comes through."""
        return {id(each) for hop in walk_back(value, select, query_of=self._view) for each in hop.selects}

    def deciding(self, node: exp.Expr) -> list[Cause]:
        """Gives all of chance that decides which rows a query has, also in its subqueries and its views."""
        if id(node) not in self._deciding:
            self._deciding[id(node)] = []
            found = [Cause(sample, "volatile") for sample in node.find_all(exp.TableSample)]
            found += [cause for select in node.find_all(exp.Select) for cause in self.deciding_in(select)]
            views = filter(None, map(self._view, dict.fromkeys(self.graph.tables_in(node))))
            self._deciding[id(node)] = found + [cause for view in views for cause in self.deciding(view)]
        return self._deciding[id(node)]

    def deciding_in(self, select: exp.Select) -> Iterator[Cause]:
        """Gives what the conditions and the groups of this one SELECT rest on."""
        joining = [part for join in select.args.get("joins") or () for part in conjuncts(join.args.get("on"))]
        for condition in (*joining, *(each for clause in FILTERS for each in filters(select, clause))):
            for cause in self.behind(condition, select):
                yield Cause(cause.node, cause.kind, self._cutoff(condition, select, cause.node))
        if group := select.args.get("group"):
            yield from (cause for cause in self.behind(group, select) if cause.kind != "unordered")
        if select.args.get("limit") and not select.args.get("order") and select.args.get("from_"):
            is_asked_for_any = isinstance(select.parent, exp.Exists)
            yield from [] if is_asked_for_any else [Cause(select.args["limit"], "unordered")]

    def require_repeatable(self, table: Relation) -> None:
        """Raises unless the model's SQL, run now, keeps the rows that it kept for readers. Ties are judged by rows."""
        for cause in self.deciding(self.graph.query(table)):
            if cause.kind in ("volatile", "unordered") or (cause.kind == "clock" and self._has_moved(cause, table)):
                what = "a sample" if isinstance(cause.node, exp.TableSample) else self.graph.written(cause.node, table)
                raise Unreadable(f"which rows it has depends on {what}, which may not give the same again")

    def _has_moved(self, clock: Cause, table: Relation) -> bool:
        """Whether the clock gives another value now than the one that readers' rows were chosen by."""
        is_same_day = isinstance(clock.node, exp.CurrentDate) and not clock.node.this and self.graph.is_of_today(table)
        return not (self.graph.is_live(table) or is_same_day)

    def _view(self, table: Relation) -> exp.Query | None:
        return self.graph.query(table) if self.graph.is_live(table) else None

    def _cutoff(self, condition: exp.Expr, select: exp.Select, window: exp.Expr) -> int | None:
        if not (isinstance(condition, exp.EQ | exp.LT | exp.LTE) and condition.right.is_int):
            return None
        values = [hop.expression.unnest() for hop in walk_back(condition.left, select, query_of=self._view)]
        first = next((value for value in values if not isinstance(value, exp.Column)), None)
        limit = int(condition.right.name) - isinstance(condition, exp.LT)
        is_cutoff = first is window and isinstance(window.this, exp.RowNumber)
        return limit if is_cutoff and (limit == 1 or not isinstance(condition, exp.EQ)) else None

    def _kind(self, node: exp.Expr) -> Kind | None:
        if isinstance(node, exp.Window):
            return "window" if goes_by_position(node) else None
        if isinstance(node, _CLOCKS):
            return "clock"
        if isinstance(node, _VOLATILE):
            return "volatile"
        if isinstance(node, _UNORDERED):
            is_ordered = node.find(exp.Order) or isinstance(node.parent, exp.WithinGroup | exp.Window)
            return None if is_ordered else "unordered"
        if isinstance(node, exp.AnonymousAggFunc):
            return _BY_NAME.get(node.name.lower(), "sum")
        if isinstance(node, exp.Anonymous):
            name = node.name.lower()
            if name not in self._is_users:
                self._is_users[name] = bool(self.graph.models.db.user_functions([name]))
            return "volatile" if self._is_users[name] else _BY_NAME.get(name)
        return "sum" if isinstance(node, exp.AggFunc) and not isinstance(node, exp.Count | exp.Min | exp.Max) else None


def goes_by_position(window: exp.Window) -> bool:
    """Whether the window can give rows that tie in its order different values."""
    spec = window.args.get("spec")
    is_whole = spec and str(spec.args.get("start")).upper() == str(spec.args.get("end")).upper() == "UNBOUNDED"
    counts_rows = spec and spec.text("kind").upper() == "ROWS" and not is_whole
    return bool(counts_rows) or any(isinstance(node, _BY_POSITION) for node in own_nodes(window.this))


def peer_keys(window: exp.Expr) -> list[exp.Expr]:
    """Gives the values in which rows agree that tie in the window's order."""
    ordering = (each.this for each in order.expressions) if (order := window.args.get("order")) else ()
    return [*(window.args.get("partition_by") or ()), *(value for value in ordering if not value.is_int)]


def tie_sql(block: Block, window: exp.Expr, cutoff: int | None, telling: Sequence[str]) -> str:
    """Gives SQL for whether a row ties in the window's order where that matters: TIE, IDENTICAL_TIE or else 0.

    In an IDENTICAL_TIE, the rows agree in all the `telling` values too.
    """
    keys, order = [block.text(key) for key in window.args.get("partition_by") or ()], window.args.get("order")
    peers = list(map(block.text, peer_keys(window)))

    def partition(values: Sequence[str]) -> str:
        return f"partition by {', '.join(dict.fromkeys(values))}" if values else ""

    count, matters = f"count(*) over ({partition(peers)})", "true"
    if cutoff is not None:
        rank = f"rank() over ({partition(keys)} {block.text(order) if order else 'order by 1'})"
        matters = f"{rank} <= {cutoff} and {rank} + {count} > {cutoff + 1}"
    is_identical = f"count(*) over ({partition([*peers, *telling])}) = {count}"
    kind = f"case when {is_identical} then {IDENTICAL_TIE} else {TIE} end"
    return f"case when {count} > 1 and {matters} then {kind} else 0 end"
