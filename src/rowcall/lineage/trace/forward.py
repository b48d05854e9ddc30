"""Follows rows forward, to each model that has them or loses them.

A mark goes with the traced rows through each SELECT: a joined row has it if one of its parts does, and a group if one
of its members does. The marked result is then looked for in the model's table by its values.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.lineage.reading import Unreadable
from rowcall.lineage.trace.block import members
from rowcall.lineage.trace.marked import MARK, Marked, MarkedBlock
from rowcall.lineage.trace.result import OBSTACLES, Loss, Visit, reason_of
from rowcall.lineage.trace.stored import find_stored
from rowcall.lineage.trace.tracer import Tracer
from rowcall.lineage.tree import relation_of


@dataclass
class _State:
    marked: dict[Relation, Marked]
    """The tables that have traced rows."""
    unsure: set[Relation] = field(default_factory=set)
    """Those that may have traced rows which are not marked."""
    blocks: dict[str, MarkedBlock] = field(default_factory=dict)
    """The SELECTs that traced rows have come to, by their SQL."""


def trace_forward(
    tracer: Tracer, starts: Mapping[Relation, str], tables: Iterable[Relation], surely_lacks: Callable[[Relation], bool]
) -> Iterator[Visit]:
    """Gives each of `tables` that is reached by the rows which meet the conditions of `starts`. Inputs stand first.

    A table may lack a row that its SQL gives, and yet hold an older form of it. `surely_lacks` rules that out.
    """
    state = _State({})
    for start, condition in starts.items():
        rows = tracer.graph.sql(start)
        everything = f"(select *, case when {condition} then 1 else 0 end as {MARK} from {rows} as r)"
        state.marked[start] = Marked(everything, tracer.scratch.store(f"select * from {rows} as r where {condition}"))
    for table in tables:
        inputs = tracer.graph.inputs(table)
        if table in starts or inputs.isdisjoint({*state.marked, *state.unsure}):
            continue
        visit = Visit(table, None)
        try:
            if not inputs.isdisjoint(state.marked):
                _Model(tracer, state, visit).follow()
        except OBSTACLES as obstacle:
            visit = Visit(table, None, not_followed=reason_of(obstacle))
        if above := sorted(map(tracer.graph.name, inputs & state.unsure)):
            visit.not_followed = visit.not_followed or f"it is downstream of {listed(above)}"
        if visit.absent and not surely_lacks(table):
            visit.not_followed = visit.not_followed or "it may hold the rows with the values of an earlier build"
        if visit.not_followed:
            state.unsure.add(table)
            visit.count = visit.count or None
        if visit.count is not None or visit.not_followed or visit.notes:
            yield visit


class _Model:
    """Follows the traced rows of a model's inputs through its SQL."""

    def __init__(self, tracer: Tracer, state: _State, visit: Visit) -> None:
        self.tracer, self.scratch, self.graph = tracer, tracer.scratch, tracer.graph
        self.state, self.visit, self.table = state, visit, visit.table
        self._known: dict[str, Marked | None] = {}
        self._losses: dict[Loss, bool] = {}
        """Each with whether the rows had no other path into the model."""
        self._is_reached = False

    def follow(self) -> None:
        """Fills in the visit. Its count stays None if no traced row comes to the model by a FROM clause."""
        graph, visit = self.graph, self.visit
        if not graph.is_built(self.table):
            visit.count = 0
            return
        query = graph.query(self.table)
        named = {*graph.tables_in(query), *map(relation_of, query.find_all(exp.Table))}
        if hidden := sorted((graph.inputs(self.table) & self.state.marked.keys()) - named):
            visit.not_followed = f"it depends on {graph.name(hidden[0])} in a way that its SQL does not show"
        if not self._paths(query):
            return
        self.tracer.chance.require_repeatable(self.table)
        found = self._source(query)
        if not self._is_reached:
            return
        if not (found or self._losses):
            raise Unreadable("the rows vanish at no filter or join")
        for loss, is_only_path in self._losses.items():
            (visit.losses if is_only_path or not found else visit.path_losses).append(loss)
        if found and not graph.is_live(self.table):
            computed, found = found.traced, find_stored(self.tracer, self.table, found.traced)
            visit.absent = max(computed.count - (found.traced.count if found else 0), 0)
        visit.count, visit.rows = (found.traced.count, found.traced) if found else (0, None)
        if found:
            self.state.marked[self.table] = found

    def _paths(self, node: exp.Expr) -> int:
        """Counts the places at which this SQL reads a table that has traced rows."""
        return sum(table in self.state.marked for table in self.graph.tables_in(node))

    def _source(self, source: exp.Expr) -> Marked | None:
        """Gives None where no traced row is left."""
        if table := self.graph.table_of(source):
            return self.state.marked.get(table)
        selects = members(source) if self._paths(source) else []
        parts = [self._select(select) for select in selects]
        if len(parts) == 1 or not any(parts):
            return parts[0] if parts else None
        every, traced = [], []  # Each has all branches, which together settle the union's types.
        for block, part in zip(map(self.tracer.blocks.of, selects), parts, strict=True):
            columns = ", ".join(map(block.identifier, block.outputs))
            unmarked = f"(select *, 0 as {MARK} from ({block.sql}) as r)"
            every.append(f"select {columns}, {MARK} from {part.everything if part else unmarked} as r")
            traced.append(f"select {columns} from " + (part.traced.sql if part else f"{unmarked} as r where false"))
        return Marked(f"({' union all '.join(every)})", self.scratch.store(" union all ".join(traced)))

    def _select(self, select: exp.Select) -> Marked | None:
        if not self._paths(select):
            return None
        block = self.tracer.blocks.of(select)
        if block.sql not in self._known:
            for table in self.state.marked.keys() & block.asides:
                self.visit.not_followed = f"it reads {self.graph.name(table)} {block.asides[table]}"
            for table in self.state.marked.keys() & block.looked_up:
                self.visit.note(f"A condition reads {self.graph.name(table)} to choose rows, which is not followed.")
            inputs = {alias: found for alias, source in block.sources.items() if (found := self._source(source))}
            self._known[block.sql] = self._through(MarkedBlock(self.tracer, block, inputs)) if inputs else None
        return self._known[block.sql]

    def _through(self, marked: MarkedBlock) -> Marked | None:
        block, chance, known = marked.block, self.tracer.chance, self.state.blocks
        known[block.sql], self._is_reached = marked, True
        for cause in (cause for cause in chance.deciding_in(block.select) if cause.kind == "window"):
            owner = known.get(self.tracer.blocks.of(_select_of(cause.node)).sql)
            if owner and owner.has_tie(cause):
                raise self.tracer.tie(cause.node, self.table)
        result = marked.run()
        for clause, count, alias in marked.losses(result.traced.count):
            self._require_sure_partners(marked, clause)
            loss = Loss(self.graph.written(clause, self.table), count)
            paths = self._paths(block.sources[alias] if alias else block.select)
            self._losses[loss] = paths == self._paths(self.graph.query(self.table))
        return result if result.traced.count else None

    def _require_sure_partners(self, marked: MarkedBlock, clause: exp.Expr) -> None:
        """Raises if the rows may have been lost only since a tie among other rows went otherwise in the build."""
        chance, select = self.tracer.chance, marked.block.select
        passed = chance.passes(clause.args.get("on", clause), select)
        for cause in (cause for cause in chance.deciding(select) if cause.kind == "window"):
            if id(owner := _select_of(cause.node)) in passed or isinstance(clause, exp.Join):
                block = self.tracer.blocks.of(owner)
                if block.sql not in self.state.blocks and MarkedBlock(self.tracer, block, {}).has_tie(cause):
                    raise self.tracer.tie(cause.node, self.table)


def _select_of(window: exp.Expr) -> exp.Select:
    select = window.parent_select
    assert select
    return select
