"""Traces the rows that a user names: back from a model, or forward from a seed or a source's table."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from sqlglot import exp

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.names import SYNCED, SYSTEM_COLUMNS, snake_case
from rowcall.core.relation import Relation
from rowcall.core.wording import counted, listed
from rowcall.ledger.tables import read_table
from rowcall.lineage.trace.backward import trace_back
from rowcall.lineage.trace.forward import trace_forward
from rowcall.lineage.trace.result import Visit
from rowcall.lineage.trace.row_sets import Rows
from rowcall.lineage.trace.search import Condition, End, all_of, search
from rowcall.lineage.trace.tracer import Tracer
from rowcall.operations.trace.kept_out import KeptOut
from rowcall.operations.trace.model_steps import ModelSteps
from rowcall.operations.trace.raw_rows import origin_steps
from rowcall.operations.trace.request import InvalidValue, Values, column_named, condition, find_table
from rowcall.operations.trace.steps import Step, Trace
from rowcall.raw.history import stored_history
from rowcall.sources.kinds import AnySource, open_source, origin_of
from rowcall.warehouse.interface import Session

_KEEP_THE_VALUE = (exp.Column, exp.Identifier, exp.Paren, exp.Cast, exp.DataType, exp.DataTypeParam, exp.Trim)


def trace_rows(db: Session, project: Project, name: str, values: Values) -> Trace:
    """Gives the steps in the order in which they are followed. It writes only scratch tables of the session's own."""
    if not values:
        raise SettingsError("Name the rows, as `--where COLUMN=VALUE`.")
    db.read_as_dbt()
    db.enter_dbt_schema()
    with ExitStack() as stack:
        run = _Run(Tracer(db, project, stack), project)
        table = find_table(project, run.graph, name)
        is_model = table in run.graph.entries and run.graph.is_made_by_sql(table)
        steps = run.back(table, values) if is_model else run.forward(table, values)
        return Trace(steps, list(dict.fromkeys(run.notes)))


class _Run:
    def __init__(self, tracer: Tracer, project: Project) -> None:
        self.tracer, self.project, self.db, self.graph = tracer, project, tracer.db, tracer.graph
        self.models = ModelSteps(tracer)
        self.notes: list[str] = []

    def forward(self, table: Relation, values: Values) -> list[Step]:
        if not (stored := self.db.columns(table)):
            if table in self.graph.entries:
                return self.models.of(Visit(table, 0))
            if not self._source_of(table):
                raise RowcallError(f"{table} is not in the warehouse.")
            return self._missing_in(table, [(n if n in SYSTEM_COLUMNS else snake_case(n), text) for n, text in values])
        values = [(column_named(name, self.graph.name(table), stored), text) for name, text in values]
        try:
            asked = all_of(self._conditions(table, values), self.db.dialect)
        except InvalidValue:
            if found := self._kept_out(table, values, is_in_table=False):
                return found
            raise
        rows = self.tracer.rows_of(table).where(asked)
        if not (count := self.tracer.scratch.count(rows.sql)):
            return self._missing_in(table, values)
        steps = [*origin_steps(self.tracer, table, rows, count), *self._kept_out(table, values, is_in_table=True)]
        starts = {table: asked}
        for history, versions, count in self._versions(table, asked, values):
            starts[history] = asked
            steps += origin_steps(self.tracer, history, versions, count)
        readers = self.graph.upstream([*self.graph.entries, *self.graph.enriched])
        has_time = SYNCED in rows.columns and rows.columns[SYNCED].kind == "timestamp"
        loaded_at = self.db.value(f"select min({rows.columns[SYNCED].sql}) from {rows.sql} as r") if has_time else None
        surely_lacks = partial(self.models.surely_lacks, loaded_at=loaded_at)
        visits = list(trace_forward(self.tracer, starts, readers, surely_lacks))
        self._note_unsearched(starts, readers, visits)
        return steps + self._steps(visits)

    def back(self, table: Relation, values: Values) -> list[Step]:
        if not self.graph.is_built(table):
            return self.models.of(Visit(table, 0))
        conditions = self._conditions(table, values)
        asked = all_of(conditions, self.db.dialect)
        ends = search(self.tracer, (table,), conditions)
        if ends[0].has_rows and ends[0].path == (table,):
            first, *others = self._visits_back(ends[0])
            return self.models.of(first, asked) + self._steps(others)
        own, above = Visit(table, 0), list[Step]()
        for end in [end for end in ends if end.has_rows or end.not_followed] or ends:
            if len(end.conditions) < len(conditions):
                self.notes.append(f"{self.graph.name(end.path[-1])} was searched by {_names(end)} alone.")
            above += self._lost_after(own, end) if end.has_rows else self._never_found(own, end)
        return self.models.of(own, asked) + list(dict.fromkeys(above))

    def _versions(self, table: Relation, asked: str, values: Values) -> Iterator[tuple[Relation, Rows, int]]:
        """Gives a raw table's history, its asked rows and their number, if it has any and a model reads it."""
        history = stored_history(self.db.landing, table)
        if history and history in self.graph.upstream(self.graph.entries):
            versions = self.tracer.rows_of(history).where(asked)
            if all(name in versions.columns for name, _ in values) and (
                count := self.tracer.scratch.count(versions.sql)
            ):
                yield history, versions, count

    def _lost_after(self, own: Visit, end: End) -> list[Step]:
        """Follows the rows that a search has found to the model that lacks them, and adds to that model's visit."""
        start, between = end.path[-1], {table: Visit(table, 0) for table in end.path[1:-1]}
        asked = all_of(end.conditions, self.db.dialect)
        for visit in trace_forward(self.tracer, {start: asked}, end.path[::-1], surely_lacks=lambda _: True):
            if visit.table != own.table:
                between[visit.table] = visit
                continue
            own.losses += [loss for loss in (*visit.losses, *visit.path_losses) if loss not in own.losses]
            own.absent, own.not_followed = own.absent + visit.absent, own.not_followed or visit.not_followed
            if visit.count:
                own.note(f"It has {counted(visit.count, 'row')} from {self.graph.name(start)} with other values.")
        return self._steps(between.values()) + self._steps(self._visits_back(end))

    def _never_found(self, own: Visit, end: End) -> list[Step]:
        """Gives the steps of a search that has found no such rows."""
        last, visits = end.path[-1], [own, *(Visit(table, 0) for table in end.path[1:])]
        visits[-1].not_followed = end.not_followed or visits[-1].not_followed
        if last in self.graph.entries or self.graph.is_made_by_sql(last) or end.not_followed:
            return self._steps(visits[1:])
        values = [(name, each.text) for each in end.conditions if (name := _column_of(each))]
        if len(values) < len(end.conditions):
            self.notes.append(f"{_names(end)} is computed on the way, so only the rows in {last} were searched.")
            return self._steps(visits[1:])
        return self._steps(visits[1:-1]) + self._missing_in(last, values)

    def _visits_back(self, end: End) -> list[Visit]:
        table, names = end.path[-1], {name for each in end.conditions for name in each.names}
        rows = self.tracer.rows_of(table).where(all_of(end.conditions, self.db.dialect))
        return list(trace_back(self.tracer, table, rows, sorted(names)))

    def _steps(self, visits: Iterable[Visit]) -> list[Step]:
        steps = []
        for visit in visits:
            if visit.rows and visit.count and not self.graph.is_made_by_sql(visit.table):
                steps += origin_steps(self.tracer, visit.table, visit.rows, visit.count)
            else:
                steps += self.models.of(visit)
        return steps

    def _conditions(self, table: Relation, values: Values) -> list[Condition]:
        rows, name = self.tracer.rows_of(table), self.graph.name(table)
        named = [(column_named(given, name, rows.columns), text) for given, text in values]
        return [condition(self.db, column, text, rows.columns[column]) for column, text in named]

    def _source_of(self, table: Relation) -> AnySource | None:
        """Gives the source that Rowcall loads into the table."""
        origin = origin_of(self.project, table, read_table(self.db, table))
        source = open_source(self.project, origin.source) if origin else None
        return source if source and source.flow else None

    def _kept_out(self, table: Relation, values: Values, *, is_in_table: bool) -> list[Step]:
        if not (source := self._source_of(table)):
            return []
        return KeptOut(self.db.landing, source, table, values, self.notes).steps(is_in_table=is_in_table)

    def _missing_in(self, table: Relation, values: Values) -> list[Step]:
        note = "Rowcall knows of no such row. `rowcall plan` says what is not loaded yet."
        nothing = Step(self.graph.name(table), 0, status="not found", note=note if self._source_of(table) else None)
        return self._kept_out(table, values, is_in_table=False) or [nothing]

    def _note_unsearched(
        self, starts: Collection[Relation], readers: Sequence[Relation], visits: Sequence[Visit]
    ) -> None:
        """Names the tables that the rows do not reach now, and that may hold them from before."""
        graph, below = self.graph, set(starts)
        for table in readers:
            below |= {table} if graph.inputs(table) & below else set()
        below -= {*starts, *(visit.table for visit in visits if visit.count != 0 or not visit.losses)}
        stored = (table for table in readers if table in below and table in graph.entries and not graph.is_live(table))
        keeping = (t for t in stored if graph.models.is_stateful(graph.entries[t]) or self.models.staleness(t))
        if names := list(map(graph.name, keeping)):
            self.notes.append(f"An earlier build may have left these rows in {listed(names)}. That is not followed.")
        if not graph.entries:
            self.notes.append("No model has been built yet.")


def _names(end: End) -> str:
    return ", ".join(each.column for each in end.conditions)


def _column_of(condition: Condition) -> str | None:
    """Gives the raw column whose value a condition tests, but for a cast."""
    is_plain = all(isinstance(node, _KEEP_THE_VALUE) for node in condition.value.walk())
    return condition.names.pop() if is_plain and len(condition.names) == 1 else None
