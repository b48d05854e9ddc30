"""Runs one SELECT on sources whose traced rows are marked, and finds the join or the filter that loses them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from rowcall.lineage.reading import Unreadable
from rowcall.lineage.trace.block import UNGROUPED, Block, filters, own_nodes
from rowcall.lineage.trace.chance import TIE, Cause, peer_keys, tie_sql
from rowcall.lineage.trace.row_sets import ID, OWN_PREFIX, RowSet
from rowcall.lineage.trace.tracer import Tracer

MARK = f"{OWN_PREFIX}mark"
"""1 for a traced row, and 0 for any other."""


@dataclass(frozen=True)
class Marked:
    everything: str
    """What follows FROM to read all rows of a table or a subquery, with their MARK."""
    traced: RowSet


class MarkedBlock:
    def __init__(self, tracer: Tracer, block: Block, inputs: Mapping[str, Marked]) -> None:
        """`inputs` are the sources that have traced rows, by their aliases. With none, every row counts as traced."""
        self._tracer, self._scratch, self.block, self._inputs = tracer, tracer.scratch, block, inputs
        self._everything = {alias: marked.everything for alias, marked in inputs.items()}
        self._is_distinct = bool(block.select.args.get("distinct"))
        marks = [f"coalesce({self.block.identifier(alias)}.{MARK}, 0)" for alias in inputs] or ["1"]
        self._mark = f"greatest({', '.join(marks)})" if marks[1:] else marks[0]
        if block.keys is not None or self._is_distinct:
            self._mark = f"coalesce(max({self._mark}), 0)"
        if any(join.method == "ASOF" and join.this.alias_or_name in inputs for join in block.joins):
            raise Unreadable("the rows are on the right side of an ASOF JOIN")

    def run(self) -> Marked:
        block, outputs = self.block, self.block.named_outputs()
        columns = ", ".join(map(self.block.identifier, block.outputs))
        if block.keys is None and not self._is_distinct and not block.windows(block.parts):
            traced = " union all ".join(self._of_traced(outputs))
        else:
            traced = f"select {columns} from ({self._marked(outputs, self._narrowing)}) as r where {MARK} = 1"
        # Describing it has the warehouse refuse an aggregate that was taken for a function of one row.
        return Marked(self._scratch.describe(f"({self._marked(outputs)})").sql, self._scratch.store(traced))

    def _marked(self, outputs: Sequence[str], narrowing: str = "true", kept: Mapping[str, int] | None = None) -> str:
        block = self.block
        sql = block.query([*outputs, f"{self._mark} as {MARK}"], self._everything, narrowing=narrowing, kept=kept)
        return sql + (f" group by {', '.join(map(block.text, block.outputs.values()))}" if self._is_distinct else "")

    def _of_traced(self, outputs: Sequence[str]) -> Iterator[str]:
        """Gives queries for the joined rows that have a traced part. Each reads only the traced rows of one source."""
        earlier: dict[str, str] = {}
        for alias, marked in self._inputs.items():
            tests = [
                f"{self.block.identifier(alias)}.{ID} is not null",
                *(f"coalesce({self.block.identifier(a)}.{MARK}, 0) = 0" for a in earlier),
            ]
            rows = earlier | {alias: marked.traced.sql}
            yield self.block.query(outputs, rows, narrowing=" and ".join(tests), kept=UNGROUPED)
            earlier[alias] = marked.everything

    @cached_property
    def _narrowing(self) -> str:
        """A condition that leaves out whole groups and partitions, and none that has a traced row."""
        block = self.block
        spans = [window.args.get("partition_by") or [] for window in block.windows(block.parts)]
        spans += [list(block.outputs.values())] if self._is_distinct else [] if block.keys is None else [block.keys]
        shared = [key for key in spans[0] if all(key in span for span in spans)] if spans else []
        return "true" if block.has_subtotals else self._like_traced(shared)

    def _like_traced(self, keys: Sequence[exp.Expr]) -> str:
        """Gives a condition that every row meets which agrees with a traced row in these values."""
        block = self.block
        steady = (key for key in keys if not self._tracer.chance.behind(key, block.select))
        if not (self._inputs and (named := {f"key_{place}": block.text(key) for place, key in enumerate(steady)})):
            return "true"
        found = " union all ".join(self._of_traced([f"{key} as {name}" for name, key in named.items()]))
        return self._scratch.store(f"select distinct * from ({found}) as r").narrowing(named)

    def losses(self, left: int) -> Iterator[tuple[exp.Expr, int, str | None]]:
        """Gives each clause that loses traced rows, their number, and their source unless they are joined or grouped.

        `left` is the number of traced rows in the result.
        """
        block = self.block
        for alias, marked in self._inputs.items():
            stages: list[tuple[exp.Expr, dict[str, int]]]
            stages = [(join, {"joins": count, "where": 0}) for count, join in enumerate(block.joins, 1)]
            stages = stages[next((at for at, j in enumerate(block.joins) if j.this.alias_or_name == alias), 0) :]
            stages += [(each, {"where": count}) for count, each in enumerate(filters(block.select, "where"), 1)]
            survivors, rows = [f"count(distinct {self.block.identifier(alias)}.{ID})"], {alias: marked.traced.sql}
            counts = [(clause, block.query(survivors, rows, kept=UNGROUPED | kept)) for clause, kept in stages]
            yield from ((clause, count, alias) for clause, count in self._drops(marked.traced.count, counts))
        having, qualify = (filters(block.select, clause) for clause in ("having", "qualify"))
        stages = [(each, {"having": count, "qualify": 0}) for count, each in enumerate(having, 1)]
        stages += [(each, {"qualify": count}) for count, each in enumerate(qualify, 1)]
        unnesting = [
            node for part in block.outputs.values() for node in own_nodes(part) if isinstance(node, exp.Explode)
        ]
        if stages and (before := self._scratch.db.value(self._count({"having": 0, "qualify": 0}))):
            counts = [(clause, self._count(kept)) for clause, kept in stages]
            counts[-1] = counts[-1] if unnesting else (counts[-1][0], f"select {left}")
            yield from ((clause, count, None) for clause, count in self._drops(before, counts))
        if unnesting and not left and (count := self._scratch.db.value(self._count({}))):
            yield unnesting[0], int(count), None

    def _count(self, kept: Mapping[str, int]) -> str:
        return f"select coalesce(sum({MARK}), 0) from ({self._marked([], self._narrowing, kept)}) as r"

    def _drops(self, before: int, counts: Sequence[tuple[exp.Expr, str]]) -> Iterator[tuple[exp.Expr, int]]:
        """`counts` are queries for how many rows are left after each clause. Only the last is run if none is lost."""
        last = self._scratch.db.value(counts[-1][1]) if counts else before
        for clause, query in counts:
            if before == last:
                return
            after = last if query is counts[-1][1] else self._scratch.db.value(query)
            if after < before:
                yield clause, int(before - after)
            before = after

    def has_tie(self, cause: Cause) -> bool:
        """Whether one of its windows may give a traced row another value than it did in the build."""
        block, window = self.block, cause.node
        if isinstance(window.this, exp.RowNumber) and block.keys is None and not self._has_peer(window):
            return False
        telling = map(block.text, block.columns_read(block.outputs.values()) if block.keys is None else block.keys)
        tie = tie_sql(block, window, cause.cutoff, [*telling, *[self._mark] * bool(self._inputs)])
        keys = {f"key_{place}": block.text(key) for place, key in enumerate(window.args.get("partition_by") or ())}
        outputs = [f"{tie} as tie", *(f"{key} as {name}" for name, key in keys.items())]
        rows = f"({self._marked(outputs, self._narrowing, {'qualify': 0})}) as r"
        if isinstance(window.this, exp.RowNumber):
            return bool(self._scratch.db.rows(f"select 1 from {rows} where {MARK} = 1 and tie = {TIE} limit 1"))
        grouping = f"group by {', '.join(keys)}" if keys else ""
        query = f"select count(*) from {rows} {grouping} having max({MARK}) = 1 and max(tie) = {TIE} limit 1"
        return bool(self._scratch.db.rows(query))

    def _has_peer(self, window: exp.Expr) -> bool:
        """Whether a traced row ties with any other. Unlike its rank, that is found without sorting all rows."""
        keys = peer_keys(window)
        rows = self.block.query(["1"], self._everything, narrowing=self._like_traced(keys), kept=UNGROUPED)
        grouping = f"group by {', '.join(map(self.block.text, keys))}" if keys else ""
        return bool(self._scratch.db.rows(f"{rows} {grouping} having count(*) > 1 and max({self._mark}) = 1 limit 1"))
