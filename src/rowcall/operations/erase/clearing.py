"""Finds the rows that can be shown to be the person's, in the raw table and all that it reached, and deletes them."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError
from rowcall.core.names import VERSION_SCHEMA
from rowcall.core.relation import Relation
from rowcall.core.wording import counted, listed
from rowcall.ledger import erasures
from rowcall.ledger.audit import read_models
from rowcall.ledger.erasures import Unfinished
from rowcall.ledger.profiles import AN_ERASURE, explain_change
from rowcall.ledger.state import tick, utc_now
from rowcall.ledger.tables import mark_changed
from rowcall.lineage.forward import ForwardLineage, followed_columns
from rowcall.operations.erase.copies import Cleaning, Copies, Family
from rowcall.operations.erase.matching import Matcher
from rowcall.operations.erase.request import Request
from rowcall.operations.erase.subject import HAS_VALUE, Subject
from rowcall.operations.erase.traces import clear_samples
from rowcall.raw.erased import ErasedRecords
from rowcall.raw.history import mark_history_edited
from rowcall.sources.kinds import open_source
from rowcall.warehouse.interface import Session


def read_copies(db: Session, project: Project, subject: Subject) -> Copies:
    columns = followed_columns(subject.columns)
    return Copies.find(ForwardLineage.of(db, project, subject.table, columns, subject.keys))


@dataclass
class Clearing:
    """Only `clear` changes anything."""

    _db: Session
    _project: Project
    _request: Request
    subject: Subject
    copies: Copies
    _is_key_theirs: bool
    unsure: list[Family]
    cleanings: dict[Relation, Cleaning]
    counts: dict[str, int] = field(default_factory=dict)
    """How many rows go, by a label for where they are."""

    @classmethod
    def find(cls, db: Session, stack: ExitStack, project: Project, request: Request) -> "Clearing":
        subject = Subject.find(db.landing, stack, request)
        copies = read_copies(db, project, subject)
        if hidden := db.hiding_rows(db.protected({table for family in copies.families for table in family.tables})):
            raise RowcallError(
                f"A policy on {listed(sorted(map(str, hidden)))} may hide rows from Rowcall, so nothing was erased. "
                "Have it show everything to Rowcall; on Databricks, then set `sees_all_rows: true`."
            )
        if db.capabilities.separate_landing:  # A model's expressions must be worked out where it is built.
            matcher = Matcher.match(db, stack, Subject.find(db, stack, request), copies, copies.families)
            matcher.is_key_theirs &= Matcher.match(db.landing, stack, subject, copies, ()).is_key_theirs
        else:
            matcher = Matcher.match(db, stack, subject, copies, copies.families)
        unsure = list(matcher.unsure())
        cleanings = {table: matcher.cleaning(family, table) for family in copies.families for table in family.tables}
        to_clear = copies.to_clear(cleanings)
        cleanings = {table: cleanings[table] for table in to_clear}
        found = cls(db, project, request, subject, copies, matcher.is_key_theirs, unsure, cleanings)
        counts = {str(s): subject.count(s, "true" if found._by_key(s) else HAS_VALUE) for s in subject.stores}
        for family in copies.families:
            for table in family.tables:
                label = f"kept versions of {family.name}" if table.schema == VERSION_SCHEMA else str(table)
                counts[label] = counts.get(label, 0) + to_clear.get(table, 0)
        return replace(found, counts={label: count for label, count in counts.items() if count})

    @property
    def joined(self) -> list[str]:
        """The models that also lose other tables' rows, which an inner join finds no partner for any more."""
        return [f.name for f in self.copies.families if self.counts and f.lineage.is_joined and f.tables]

    def _by_key(self, store: Relation) -> bool:
        """Rows that theirs have overruled could come back only by an `unload`, and must not, whoever they belong to."""
        return self._is_key_theirs or store == self.subject.overruled

    def clear(self, done: list[str], left: list[str]) -> tuple[str, Unfinished]:
        """Gives the erasure as the ledger has it, with its id."""
        db, subject, table = self._db.landing, self.subject, self._request.table
        remember = subject.prepare_memory(by_key=self._is_key_theirs)
        with db.transaction():
            id = remember()
            erasure = self._begin(erasures.read_unfinished(db, table).get(id))
            erasures.set_unfinished(db, table, id, erasure)
        done += [f"Cleared {counted(count, 'row')} in {label}." for label, count in self.counts.items()]
        if not self.counts:
            done.append(f"No row of {table}, or made from it, has that {subject.column}.")
        done.append(f"Rows with that {subject.column} stay out of {table} from now on.")
        if not erasure.since:
            return id, erasure
        self.copies.clear(self.cleanings, left)
        clear_samples(self._db, read_models(db, with_tests=True), self.copies, left)
        with db.transaction():
            for store in reversed(subject.stores):
                db.execute(f"delete from {db.name(store)} where {subject.is_theirs(store, by_key=self._by_key(store))}")
            if subject.history:
                mark_history_edited(db, table)
            mark_changed(db, table, now := tick(db))
            explain_change(db, table, AN_ERASURE)
            erasures.set_unfinished(db, table, id, erasure := replace(erasure, since=now))
        return id, erasure

    def _begin(self, earlier: Unfinished | None) -> Unfinished:
        """Clears the quarantine, and notes what only the raw rows can tell, before they go."""
        db, subject, request = self._db.landing, self.subject, self._request
        earlier = earlier or Unfinished("")
        unverifiable, table = dict(earlier.unverifiable), request.table
        columns = subject.columns or open_source(self._project, request.source).declared_columns.get(table, {})
        erased = ErasedRecords(db, table, list(columns))
        if bad_rows := erasures.forget_bad_rows(db, request.source, table.name, lambda text: text in erased):
            self.counts["the quarantine"] = bad_rows
        others = {}
        if subject.has_rows and subject.key:
            is_under_key = partial(erased.has_key, subject.key, subject.key_hashes())
            others["rowcall.quarantine"] = erasures.count_bad_rows(db, request.source, table.name, is_under_key)
        if subject.history and subject.history in subject.stores and not self._is_key_theirs:
            others[str(subject.history)] = subject.count(subject.history, f"not {HAS_VALUE}")
        for name, count in others.items():
            if count:
                unverifiable[name] = (
                    f"{name} has {counted(count, 'row')} under their key with another {subject.column}, which may be "
                    f"somebody else's. If it is theirs too, erase that {subject.column} as well."
                )
        return Unfinished(
            f"`rowcall {request.command}` of {utc_now():%Y-%m-%d %H:%M} UTC did not run to its end, so their rows may "
            "be left. Run it again with the same value.",
            tick(db) if self.counts else earlier.since,
            sorted({*earlier.unsure, *(str(family.home) for family in self.unsure)}),
            unverifiable,
        )
