"""Follows rows of a model back to the rows that they were made from.

Each SELECT is run with the columns of its sources beside its outputs, and the traced rows are found in that by their
values. Rows of a source that agree in every column that the SELECT reads fare alike, so those columns identify them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from sqlglot import exp

from rowcall.core.relation import Relation
from rowcall.lineage.reading import Unreadable
from rowcall.lineage.trace.block import UNGROUPED, Block, filters, members
from rowcall.lineage.trace.chance import IDENTICAL_TIE, TIE, goes_by_position, tie_sql
from rowcall.lineage.trace.result import OBSTACLES, Visit, reason_of
from rowcall.lineage.trace.row_sets import ID, OWN_PREFIX, Rows, RowSet, among
from rowcall.lineage.trace.stored import still_given
from rowcall.lineage.trace.tracer import Tracer
from rowcall.lineage.tree import relation_of, sources

_PRESENT, _WANTED = (OWN_PREFIX + name for name in ("present", "wanted"))
_DIFFERS = "its SQL does not give the same rows each time that it runs"
Cutoffs = Mapping[int, int | None]
"""By the id of a window that a later filter reads: how many of its first rows that keeps, if it is such a filter."""


def trace_back(tracer: Tracer, start: Relation, rows: Rows, names: Collection[str]) -> Iterator[Visit]:
    """Gives each table that the rows come from, after all that read it. The columns `names` alone select the rows."""
    graph, order = tracer.graph, tracer.graph.upstream([start])
    wanted: dict[Relation, list[RowSet]] = defaultdict(list)
    table: Relation | None = start
    while table:
        if sets := wanted.pop(table, None):
            rows = among(tracer.rows_of(table), tracer.scratch.merged(sets))
            names = sorted({name for each in sets for name in each.columns})
        yield (visit := Visit(table, tracer.scratch.count(rows.sql), rows))
        model = _Model(tracer, visit)
        try:
            if visit.count and graph.is_made_by_sql(table):
                model.follow(rows, names)
            models = {parent for parent, _ in model.found if graph.is_made_by_sql(parent)}
            if models and not models <= set(order[: order.index(table)]):
                raise Unreadable("it reads a model that may in turn be made from it")
        except OBSTACLES as obstacle:
            visit.not_followed = reason_of(obstacle)
        else:
            for parent, found in model.found:
                wanted[parent].append(found)
            yield from (Visit(parent, None, not_followed=why) for parent, why in model.asides.items())
        table = max(wanted, key=lambda each: order.index(each) if each in order else -1, default=None)


class _Model:
    """Follows the rows of one visit to the model's inputs."""

    def __init__(self, tracer: Tracer, visit: Visit) -> None:
        self.tracer, self.scratch, self.visit, self.table = tracer, tracer.scratch, visit, visit.table
        self.found: list[tuple[Relation, RowSet]] = []
        self.asides: dict[Relation, str] = {}

    def follow(self, rows: Rows, names: Collection[str]) -> None:
        tracer = self.tracer
        query = tracer.graph.query(self.table)
        members(query)
        tracer.chance.require_repeatable(self.table)
        kinds = tracer.chance_in(self.table)
        if not tracer.graph.is_live(self.table):
            wanted, self.visit.not_followed = still_given(tracer, self.table, rows)
        elif unsure := [name for name in names if name not in kinds or "volatile" in kinds[name]]:
            raise Unreadable(f"its SQL does not tell which rows have a certain {unsure[0]}")
        else:
            wanted = self.scratch.distinct(rows, names, tracer.sums_in(self.table))
        self._source(query, wanted, {})

    def _source(self, source: exp.Expr, wanted: RowSet, cutoffs: Cutoffs) -> None:
        if not wanted.count:
            return
        if table := self.tracer.graph.table_of(source):
            self.found.append((table, wanted))
            return
        selects = members(source)
        names = [name.lower() for name in selects[0].named_selects]
        ids = [self._select(self.tracer.blocks.of(select), names, wanted, cutoffs) for select in selects]
        if self.scratch.count(f"({' union all '.join(ids)})", f"count(distinct {_WANTED})") < wanted.count:
            raise Unreadable(_DIFFERS)

    def _select(self, block: Block, names: Sequence[str], wanted: RowSet, cutoffs: Cutoffs) -> str:
        """Follows the wanted rows that one SELECT gives, and returns a query for their ids."""
        by_place = dict(zip(names, block.outputs.values(), strict=True))
        outputs = {column.sql: by_place[name] for name, column in wanted.columns.items()}
        cutoffs = dict(cutoffs)
        for cause in self.tracer.chance.deciding_in(block.select):
            is_the_only = cutoffs.get(id(cause.node), cause.cutoff) == cause.cutoff
            cutoffs[id(cause.node)] = cause.cutoff if is_the_only else None
        if block.has_subtotals:
            raise Unreadable("it has ROLLUP, CUBE or GROUPING SETS")
        carried: Sequence[exp.Expr] = block.columns_read(outputs.values()) if block.keys is None else block.keys
        windows = filter(goes_by_position, block.windows([*outputs.values(), *filters(block.select, "qualify")]))
        ties = {
            window: tie_sql(block, window, cutoffs.get(id(window)), [*map(block.text, carried)]) for window in windows
        }
        found = self._run(block, outputs, carried, wanted, list(ties.values()), is_last=block.keys is None)
        ids = f"select {_WANTED} from {found.sql}"
        if found.count:
            self._judge_ties(list(ties), found)
            self._note_the_rest(block)
        if found.count and block.keys is not None:
            keys = {f"value_{place}": key for place, key in enumerate(block.keys)}
            groups = self.scratch.distinct(found, keys, self.tracer.sums(keys.items(), block.select))
            carried = block.columns_read(block.keys, ["where"])
            found = self._run(
                block, {groups.columns[n].sql: key for n, key in keys.items()}, carried, groups, [], UNGROUPED
            )
        if found.count:
            self._sources(block, carried, found, cutoffs)
        return ids

    def _sources(self, block: Block, carried: Sequence[exp.Expr], found: RowSet, cutoffs: Cutoffs) -> None:
        """Follows each source's part of the joined rows that were found."""
        for place, (alias, source) in enumerate(block.sources.items()):
            own = [(at, column) for at, column in enumerate(carried) if column.text("table") == alias]
            renamed = [f"{found.columns[f'value_{at}'].sql} as {block.identifier(column.name)}" for at, column in own]
            present = f"{OWN_PREFIX}present_{place}"
            select = f"select distinct {', '.join([*renamed, present])} from {found.sql} where {present} = 1"
            sums = self.tracer.sums(((column.name.lower(), column) for _, column in own), block.select)
            self._source(source, self.scratch.store(select, sums), cutoffs)

    def _run(
        self,
        block: Block,
        outputs: Mapping[str, exp.Expr],
        carried: Sequence[exp.Expr],
        wanted: RowSet,
        ties: Sequence[str],
        kept: Mapping[str, int] | None = None,
        *,
        is_last: bool = True,
    ) -> RowSet:
        """Keeps the `carried` values of the rows whose `outputs` are wanted. The last run tells their sources too."""
        more = {f"{OWN_PREFIX}{place}": block.text(value) for place, value in enumerate(carried)}
        kept_as = [f"r.{name} as value_{place}" for place, name in enumerate(more)]
        marks = {f"{OWN_PREFIX}tie_{place}": tie for place, tie in enumerate(ties)}
        rows = {}
        for place, (alias, source) in enumerate(block.sources.items()) if is_last else ():
            rows[alias] = f"(select *, 1 as {_PRESENT} from {self.tracer.blocks.sql(source)} as r)"
            marks[f"{OWN_PREFIX}present_{place}"] = f"{block.identifier(alias)}.{_PRESENT}"
        values = {name: block.text(value) for name, value in outputs.items()} | more | marks | {_PRESENT: "1"}
        probe = block.query([f"{value} as {name}" for name, value in values.items()], rows, kept=kept)
        columns = ", ".join([f"w.{ID} as {_WANTED}", *kept_as, *(f"r.{name}" for name in marks)])
        return self.scratch.store(
            f"select distinct {columns} from {wanted.within(self.scratch.describe(f'({probe})'))}"
        )

    def _judge_ties(self, windows: Sequence[exp.Window], found: RowSet) -> None:
        for place, window in enumerate(windows):
            worst = self.scratch.count(found.sql, f"max({OWN_PREFIX}tie_{place})")
            if worst == TIE:
                raise self.tracer.tie(window, self.table)
            if worst == IDENTICAL_TIE:
                self.visit.note(
                    f"Equal rows tie in {self.tracer.graph.written(window, self.table)}, and all are followed."
                )

    def _note_the_rest(self, block: Block) -> None:
        """Says what else the rows' values rest on."""
        name = self.tracer.graph.name(self.table)
        for table, way in (block.looked_up | block.asides).items():
            self.asides[table] = f"{name} reads it {way}"
        deciding = block.windows(filters(block.select, "qualify"))
        if any(
            not isinstance(w.this, exp.RowNumber) and w not in deciding for w in block.windows(block.outputs.values())
        ):
            self.visit.note("A window takes values from other rows too, and those are not followed.")
        if any(_is_elsewhere(source) for alias, source in sources(block.select).items() if alias not in block.sources):
            self.visit.not_followed = "it reads a file, or a table that it names without a schema"


def _is_elsewhere(source: exp.Expr) -> bool:
    """Whether a source that leads to no known table has rows from outside its own SQL."""
    own = {cte.alias for cte in source.find_all(exp.CTE)}
    unknown = (table.this for table in source.find_all(exp.Table) if not (relation_of(table) or table.name in own))
    return any(isinstance(each, exp.Identifier) or each.sql().lower().startswith("read_") for each in unknown)
