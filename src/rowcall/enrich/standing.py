"""Decides whether models may read an enrichment's answers, and brings its table up to date. It asks no model."""

from dataclasses import dataclass, replace
from functools import cached_property

from rowcall.config.enrich import Enrichment
from rowcall.config.project import Project
from rowcall.core.digest import digest
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.core.wording import counted, listed
from rowcall.enrich.answers import Answers
from rowcall.enrich.cached_thoughts import strip_cached_thoughts
from rowcall.enrich.inputs import Inputs
from rowcall.enrich.table import write_table
from rowcall.enrich.version import Version
from rowcall.ledger.enrichments import Assessment, EnrichmentState, Score, Tally, read_enrichment, write_enrichment
from rowcall.ledger.state import tick
from rowcall.ledger.tables import changed_at, mark_changed
from rowcall.warehouse.interface import Session


def judge(settings: Enrichment, tally: Tally, scores: tuple[Score, ...], *, are_labels_asked: bool) -> Assessment:
    """A low score is final once all labelled inputs have been asked about, however many others are left."""
    asked, least = tally.answered + tally.failed, settings.min_accuracy
    found = Assessment("held", "", tally, scores)
    if least is not None and are_labels_asked and (asked or tally.waiting):
        if not scores:
            return replace(found, reason=f"no row of {settings.labels} labels a row of {settings.input}")
        if low := [str(score) for score in scores if score.accuracy < least]:
            return replace(found, reason=f"its answers score below min_accuracy, {least:.1%}: {listed(low)}")
    if tally.waiting:
        return replace(found, standing="waiting", reason=f"{counted(tally.waiting, 'input')} to ask about")
    if tally.failed and tally.failed / asked > settings.max_unanswered:
        most = f"max_unanswered, {settings.max_unanswered:.1%}"
        return replace(found, reason=f"{tally.failed:,} of its {counted(asked, 'input')} failed, which is above {most}")
    return replace(found, standing="ready")


@dataclass
class Standing:
    """Only good while `db` holds its lock. Whatever reads the input raises NotReady while that cannot be read."""

    db: Session
    project: Project
    stored: EnrichmentState

    @classmethod
    def of(cls, db: Session, project: Project, name: str) -> "Standing":
        return cls(db, project, read_enrichment(db, name))

    @cached_property
    def version(self) -> Version:
        return Version.of(self.project, self.stored)

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.db, self.project)

    @cached_property
    def answers(self) -> Answers:
        return Answers(self.db, self.version, self.inputs.of(self.stored.name))

    @property
    def is_up_to_date(self) -> bool:
        """Tells, without reading the input, that nothing has changed since the table was last written."""
        is_watched = all(table.changed_at for table in self.answers.tables.values())
        return is_watched and self.stored.settled == self._situation()

    @property
    def is_edited(self) -> bool:
        """Whether the settings make other answers, or another table of them, than it has."""
        stored = self.stored
        if not stored.version:
            return not self.db.landing.columns(self._table)
        return (stored.version, stored.table_shape) != (self.version.id, self.version.shape)

    def prepare(self) -> None:
        """Repairs what an earlier release has cached, before the first use of it."""
        if not self.stored.version:
            strip_cached_thoughts(self.answers)

    def is_inaccurate(self) -> bool:
        """Call it once the labelled rows have been asked about."""
        scores, least = self.answers.scores(), self.version.settings.min_accuracy or 0
        return not scores or any(score.accuracy < least for score in scores)

    def assess(self) -> Assessment:
        answers = self.answers
        answers.rows.require_key()
        tally = answers.tally()
        are_labels_asked = not (tally.waiting and answers.labels and answers.tally(answers.is_labelled).waiting)
        return judge(self.version.settings, tally, answers.scores(), are_labels_asked=are_labels_asked)

    def update_table(self) -> bool:
        """Gives whether models have anything new to act on. Runs DDL.

        The table gets another version's answers only when those are ready, and then all at once.
        """
        db, stored, version, table = self.db.landing, self.stored, self.version, self._table
        self.prepare()
        found, last = self.assess(), stored.last_assessment
        is_first = not stored.version and not db.rows(f"select 1 from {db.name(table)} limit 1")
        may_grow = stored.version == version.id or (is_first and version.settings.min_accuracy is None)
        is_news = (found.standing, found.reason) != (last.standing, last.reason)
        has_changed = is_news and (found.standing == "held" or (found.standing == "ready" and bool(stored.assessment)))
        after = replace(stored, assessment=found.text)

        def save() -> None:
            if has_changed:
                mark_changed(db, table, tick(db))
            self.save(after, settled=self._situation())

        if found.standing == "ready" or (may_grow and found.tally.answered):
            after = replace(after, shape=version.shape.text)
            if found.tally.answered:
                after = replace(after, version=version.id, provider=version.provider, model=version.model)
            is_new_vector = bool(version.settings.embed) and stored.version != after.version
            return write_table(self.answers, anew=is_new_vector, with_rows=save) or has_changed
        with db.transaction():
            save()
        return has_changed

    def save(self, state: EnrichmentState | None = None, **changes: object) -> None:
        state = replace(state or self.stored, **changes)  # type: ignore[arg-type]
        if state != self.stored:
            write_enrichment(self.db, state)
            self.stored = state

    @property
    def _table(self) -> Relation:
        return Relation(ENRICHED, self.stored.name)

    def _situation(self) -> str:
        settings, tables = self.version.settings, self.answers.tables.values()
        return digest(
            [self.version.id, settings.key, settings.answer_columns, settings.max_unanswered, settings.min_accuracy],
            [settings.input, settings.overrides, settings.labels],
            [(str(table.relation), table.changed_at) for table in tables],
            changed_at(self.db, self._table),
        )
