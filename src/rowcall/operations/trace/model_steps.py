"""Turns a visit of a model into steps, with what the ledger knows: whether it is built, and whether readers have it."""

from dataclasses import replace
from datetime import datetime
from functools import cached_property

from sqlglot import exp

from rowcall.core.relation import Relation
from rowcall.core.wording import counted, listed
from rowcall.ledger.audit import read_findings
from rowcall.ledger.pauses import read_pauses
from rowcall.ledger.tables import TableState, read_tables
from rowcall.lineage.reading import Unreadable
from rowcall.lineage.trace.result import Visit
from rowcall.lineage.trace.row_sets import COPIES, ID
from rowcall.lineage.trace.tracer import Tracer
from rowcall.operations.models import IN_TROUBLE, ModelStatus, read_model_statuses
from rowcall.operations.trace.steps import Status, Step
from rowcall.warehouse.interface import WarehouseError


class ModelSteps:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer, self._graph, self._db = tracer, tracer.graph, tracer.db

    def of(self, visit: Visit, asked: str | None = None) -> list[Step]:
        """Gives a step for each clause that loses rows, or else one. `asked` is the user's condition on its rows."""
        table, notes = visit.table, list(visit.notes)
        notes += [
            f"One of its paths loses {counted(each.count, 'row')} at `{each.clause}`." for each in visit.path_losses
        ]
        status: Status = "present" if visit.count else "lost" if visit.losses else "not found"
        if visit.absent or not self._graph.is_built(table):
            lacking, why = self._why_lacking(table)
            status = status if visit.count else lacking
            notes += [f"It lacks {counted(visit.absent, 'row')} that its SQL gives now."] * bool(visit.absent) + [why]
        elif (visit.losses or (asked and visit.count)) and (stale := self.staleness(table)):
            notes.append(stale)
        standing, published = self._standing(table), None
        if standing and standing.address and standing.state != "published" and (visit.rows or asked):
            published = self._published(visit, standing, asked)
            if published != visit.count:
                status = "held back" if visit.count else status
                have = "may not have them" if published is None else f"have {counted(published, 'such row')}"
                notes += [f"Readers of {standing.address} {have}.", self._pause(standing) or _explained(standing)]
        if visit.not_followed or visit.count is None:
            status = "not followed"
        if visit.not_followed:
            notes.insert(0, f"This cannot be followed: {visit.not_followed}.")
            notes += [_explained(standing)] if standing and standing.state in ("failed", "skipped") else []
        note = " ".join(dict.fromkeys(notes)) or None
        step = Step(self._graph.name(table), visit.count, status=status, note=note, published_rows=published)
        return [replace(step, lost_at=loss.clause, lost_rows=loss.count) for loss in visit.losses] or [step]

    def staleness(self, table: Relation) -> str | None:
        """Says so if a table was built before a source that it rests on last changed."""
        model = self._graph.entries.get(table)
        state = self._graph.states.get(model.node_id) if model else None
        if not (state and state.built_at) or self._graph.is_live(table):
            return None
        changes = ((source, self._sources.get(source)) for source in state.sources)
        later = [str(source) for source, own in changes if own and own.changed_at and own.changed_at > state.built_at]
        return f"It was built before {listed(later)} last changed." if later else None

    def surely_lacks(self, table: Relation, loaded_at: datetime | None) -> bool:
        """Whether rows that a model's SQL gives and its table lacks are not there with other values, as in an old sum.

        `loaded_at` is when the first of the traced rows got its present values.
        """
        model, standing = self._graph.entries.get(table), self._standing(table)
        if not model or not (state := self._graph.states.get(model.node_id)) or not state.built_at:
            return True
        if loaded_at and state.built_at < loaded_at:
            return True
        is_undone = standing is not None and standing.state in IN_TROUBLE
        is_row_wise = not self._graph.query(table).find(exp.AggFunc, exp.Window)
        return self._graph.models.is_stateful(model) and is_row_wise and (is_undone or not self.staleness(table))

    def _why_lacking(self, table: Relation) -> tuple[Status, str]:
        model, standing = self._graph.entries.get(table), self._standing(table)
        if not model:
            return "not built", "The language model has not answered yet."
        if standing and standing.state != "published" and (pause := self._pause(standing)):
            return "held back", pause
        if standing and standing.state in (*IN_TROUBLE, "waiting"):
            return "not built" if standing.state == "waiting" else "held back", _explained(standing)
        if not self._graph.is_built(table):
            return "not built", "`rowcall build` builds it."
        if stale := self.staleness(table):
            return "not built", stale
        if self._graph.models.is_stateful(model):
            return "missing", "Its incremental runs skipped the rows, or did not update them."
        return "missing", "A hook or a person may have changed its table."

    def _published(self, visit: Visit, standing: ModelStatus, asked: str | None) -> int | None:
        """Counts the rows at the model's address."""
        if not (standing.has_readers and standing.address):
            return 0
        tracer, scratch = self._tracer, self._tracer.scratch
        try:
            published = tracer.rows_of(Relation.parse(standing.address))
            if asked or not visit.rows:
                return scratch.count(published.where(asked or "false").sql)
            shared = [name for name in tracer.comparable(visit.table, published) if name in visit.rows.columns]
            wanted = scratch.distinct(visit.rows, shared, tracer.sums_in(visit.table))
            each = f"(select least(count(*), max(w.{COPIES})) as n from {wanted.within(published)} group by w.{ID})"
            return scratch.count(each, "sum(n)")
        except (WarehouseError, Unreadable):
            return None

    def _pause(self, standing: ModelStatus) -> str | None:
        """Describes the pause of the model or of its pipeline, such as that after a rollback."""
        own = {("model", standing.name), ("pipeline", standing.pipeline)}
        return next((str(pause) for pause in read_pauses(self._db) if (pause.kind, pause.name) in own), None)

    def _standing(self, table: Relation) -> ModelStatus | None:
        return self._statuses.get(self._graph.entries[table].node_id) if table in self._graph.entries else None

    @cached_property
    def _statuses(self) -> dict[str, ModelStatus]:
        return {model.id: model for model in read_model_statuses(self._db, read_findings(self._db))[0]}

    @cached_property
    def _sources(self) -> dict[Relation, TableState]:
        return read_tables(self._db)


def _explained(standing: ModelStatus) -> str:
    reason = (standing.reason or "").removeprefix("waiting ").rstrip(".")
    words = {"failed": "Its build failed", "skipped": "Its build was skipped", "waiting": "It is waiting"}
    return f"{words.get(standing.state, 'It is held back')}{' ' if reason.startswith('for ') else ': '}{reason}."
