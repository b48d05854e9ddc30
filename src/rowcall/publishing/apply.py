"""Applies a plan. Nothing else writes versions, published tables or the checksums of either.

1. It creates the new versions. Nothing names them yet, so after a kill they are only pruned.
2. It commits its intent: which version each table is to have, and that those tables are not intact until they do.
3. It writes the tables. Each write is safe to repeat, and after a kill the next build does.
4. It commits the outcome: the tables' new checksums, and the old entry of each address that could not be written.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

from rowcall.core import progress
from rowcall.core.attention import Attention
from rowcall.core.errors import RowcallError, contained
from rowcall.core.names import VERSION_SCHEMA
from rowcall.core.relation import Relation
from rowcall.ledger.checksums import RecordedChecksum, write_checksums
from rowcall.ledger.publications import Address, Version
from rowcall.ledger.state import tick
from rowcall.publishing.checksums import Checksums
from rowcall.publishing.plan import AnyVersion, ChangeByHand, NewVersion, Plan
from rowcall.publishing.promotion import promote
from rowcall.publishing.state import State
from rowcall.publishing.versions import create_version, edit_version, placement, prune_versions
from rowcall.warehouse.interface import Session

Statements = Callable[[], object]
"""Writes something of the caller's own, inside a transaction."""
_TAKE_OVER = "To go on from a table as you have made it, run `rowcall build --take-over` right after the change."


@dataclass
class Outcome:
    written: list[Relation] = field(default_factory=list)
    """The addresses whose tables were replaced."""
    errors: dict[Relation, RowcallError] = field(default_factory=dict)
    """The addresses that could not be published or unpublished, and the tables that could not be edited."""
    warnings: list[Attention] = field(default_factory=list)
    """One for each change by hand that was overwritten."""


def apply(
    db: Session,
    state: State,
    plan: Plan,
    *,
    schemas: Mapping[str, str] | None = None,
    with_intent: Statements | None = None,
    with_outcome: Statements | None = None,
) -> Outcome:
    """Any error that is not in the outcome is raised, and `state` must then be read anew.

    `schemas` says what each schema of working copies stands for, for the versions of views that were built there.
    `with_intent` and `with_outcome` share the two commits.
    """
    if steps := str(plan):
        progress.terminal_log.info(steps)
    applier = _Applier(db, state, plan, schemas or {})
    with db.side_by_side(), db.same_definitions(but_for=VERSION_SCHEMA):
        applier.create_versions()
    applier.enter_intent()
    if applier.outdated or plan.restore or plan.edit or plan.unpublish or plan.drop or plan.drop_copies:
        applier.commit(with_intent)
        applier.write_tables()
        with_intent = None
    applier.enter_outcome()
    applier.commit(with_intent, with_outcome)
    if plan.prune:
        prune_versions(db, state)
    return applier.outcome


def confirm_intact(db: Session) -> bool:
    """Whether every table has its recorded checksum. One that had to be read to tell is not read the next time."""
    checksums = Checksums.of(db)
    with db.same_definitions():
        are_intact = all(map(checksums.is_intact, list(checksums.records)))
    write_checksums(db, "own", checksums.records.values())
    return are_intact


@dataclass
class _Applier:
    db: Session
    state: State
    plan: Plan
    schemas: Mapping[str, str]
    outcome: Outcome = field(default_factory=Outcome)
    created: dict[NewVersion, Version] = field(default_factory=dict)
    outdated: dict[Relation, str | None] = field(default_factory=dict)
    """The addresses to write, each with the checksum that was on record for it, unless its version is edited."""
    old_entries: dict[Relation, Address] = field(default_factory=dict)
    exact_copies: set[Relation] = field(default_factory=set)
    """The tables to edit that equal their versions, and so do again after the same edit."""

    def create_versions(self) -> None:
        """If an address's version cannot be created, nothing that is published together with it is published."""
        plan, errors = self.plan, self.outcome.errors
        for needed in (*plan.set_aside, *plan.baselines.values()):
            if isinstance(needed, NewVersion):
                self._version(needed)
        for address, (entry, version) in plan.publish.items():
            failures: list[RowcallError] = []
            if address not in errors:
                with nullcontext() if address in plan.accept else contained(failures.append):
                    self._version(version)
            if failures:
                errors |= dict.fromkeys(self._published_with(entry), failures[0])
        self.outcome.warnings = [self._warning(each) for each in plan.changed_by_hand if each.relation not in errors]

    def enter_intent(self) -> None:
        plan, ledger, checksums = self.plan, self.state.ledger, self.state.checksums
        ledger.addresses |= plan.entries
        self.old_entries = dict(ledger.addresses)
        if self.db.capabilities.exact_copies:
            held = {table: version for table in plan.edit if (version := ledger.version_for(table))}
            equal = (table for table, version in held.items() if version.checksum == checksums.recorded(table))
            self.exact_copies = set(filter(checksums.is_intact, equal))
        for copy, baseline in plan.baselines.items():
            ledger.set_baseline(copy, self._version(baseline) if baseline else None)
        for address in (address for address in plan.publish if address not in self.outcome.errors):
            entry, version = plan.publish[address].entry, self._version(plan.publish[address].version)
            has_it = (last := ledger.at(address)) and last.id == version.id and checksums.is_intact(address)
            if address in plan.edit:
                self.outdated[address] = None
            elif not (has_it or address in plan.accept):
                # A warehouse with exact copies proves its writes, so it may go by a checksum that is out of date.
                is_known = self.db.capabilities.exact_copies or checksums.is_intact(address)
                self.outdated[address] = checksums.recorded(address) if is_known else None
            ledger.addresses[address] = entry.holding(version)
        ledger.discard(plan.discard_versions, plan.discard_publications)
        self._record(plan.accept)
        self._open(dict.fromkeys((*self.outdated, *plan.restore, *plan.invalidate)))

    def write_tables(self) -> None:
        db, state, plan, errors = self.db, self.state, self.plan, self.outcome.errors
        done = self._edit()
        if db.capabilities.separate_landing:
            for table in sorted(db.landing.relations() & {*plan.drop, *plan.drop_copies}):
                db.landing.ddl(f"drop table {db.landing.name(table)}")
        if dropped := [table for table in plan.drop if table in state.catalog]:
            db.publish([], dropped, together=False)
        self._restore([table for table in plan.restore if table not in plan.edit], plan.drop_copies)
        outdated = {address: checksum for address, checksum in self.outdated.items() if address not in done}
        leaving = [address for address in plan.unpublish if address not in errors]
        errors |= promote(db, state.ledger, outdated, leaving, alone=plan.edit)
        for table in (table for table in plan.restore if table in plan.edit and table not in done):
            with contained(partial(errors.__setitem__, table)):
                self._restore([table])
        state.checksums.refresh(db)

    def enter_outcome(self) -> None:
        plan, ledger, checksums, errors = self.plan, self.state.ledger, self.state.checksums, self.outcome.errors
        failed = {at: checksum for at, checksum in self.outdated.items() if at in errors and at not in plan.edit}
        for address in (*failed, *plan.forget, *(address for address in plan.unpublish if address not in errors)):
            del ledger.addresses[address]
        ledger.addresses |= {address: self.old_entries[address] for address in failed if address in self.old_entries}
        self._open(failed)
        self.outcome.written = [address for address in self.outdated if address not in errors]
        written = [*self.outcome.written, *(table for table in plan.restore if table not in errors)]
        for table in written:  # A copy has its origin's checksum.
            if (version := ledger.version_for(table)) and version.rows:
                checksums.measured[table] = version.row_count, version.checksum
        self._record(written)
        self._open({table: checksums.recorded(table) for table in plan.hand_to_dbt})
        for table in plan.untrack:
            del checksums.records[table]
        for pipeline, version_ids in ledger.unrecorded().items() if plan.causes else ():
            if pipeline in plan.causes:
                ledger.add_publication(self.db, pipeline, version_ids, plan.causes[pipeline])

    def commit(self, *statements: Statements | None) -> None:
        db, ledger, checksums = self.db, self.state.ledger, self.state.checksums
        if not (any(statements) or ledger.has_changes or checksums.records != checksums.saved):
            return
        with db.transaction():
            for run in filter(None, statements):
                run()
            # An edited copy is later than what `with_intent` took out, so that it does not count as holding that.
            for id in (version.id for new, version in self.created.items() if new.edit):
                ledger.versions[id] = replace(ledger.versions[id], kept_at=tick(db))
            ledger.save(db)
            if checksums.records != checksums.saved:
                write_checksums(db, "own", checksums.records.values())
        checksums.saved = dict(checksums.records)

    def _version(self, version: AnyVersion) -> Version:
        if isinstance(version, Version):
            return version
        if version not in self.created:
            made = self.created[version] = create_version(self.db, self.state, version, self.schemas)
            self.state.ledger.versions.setdefault(made.id, made)
        return self.created[version]

    def _published_with(self, entry: Address) -> list[Relation]:
        others = [each.entry for each in self.plan.publish.values()]
        if entry.is_alone:
            return [other.relation for other in others if other.node_id == entry.node_id]
        others += [self.state.ledger.addresses[address] for address in self.plan.unpublish]
        return [other.relation for other in others if other.pipeline == entry.pipeline and not other.is_alone]

    def _warning(self, change: ChangeByHand) -> Attention:
        parts = [
            change.description,
            f"What it held is in {self._version(change.set_aside).kept_as}." if change.set_aside else "",
            _TAKE_OVER if change.node.is_stateful else "",
        ]
        return Attention("warning", change.node.kind, change.node.name, " ".join(filter(None, parts)))

    def _edit(self) -> set[Relation]:
        """Edits versions and plain tables, and then the exact copies of those versions. Gives all that it edited."""
        db, ledger, edits = self.db, self.state.ledger, self.plan.edit
        stored, done = {version.rows for version in ledger.versions.values()}, set[Relation]()
        for table, edit in edits.items():
            if not (table in self.outdated or table in self.plan.restore or table in done):
                progress.say(f"Clearing {table}")
                with contained(partial(self.outcome.errors.__setitem__, table)):
                    if table in stored:
                        done.update(edit_version(db, self.state, table, edit))
                    else:
                        edit(table)
        for table in (table for table in edits if table in self.exact_copies):
            if (version := ledger.version_for(table)) and version.rows in done:
                with contained(lambda _: None):  # A constraint stands in the way, so it is copied like any other.
                    with db.transaction():
                        edits[table](table)
                    done.add(table)
        return done

    def _restore(self, tables: Collection[Relation], dropped: Collection[Relation] = ()) -> None:
        baselines = {table: self.state.ledger.baseline(table) for table in tables}
        placements = [placement(table, version) for table, version in baselines.items() if version]
        gone = {*dropped, *(table for table, version in baselines.items() if not version)} & self.state.catalog.keys()
        if placements or gone:
            self.db.restore(placements, sorted(gone))

    def _record(self, tables: Iterable[Relation]) -> None:
        """Takes their checksums as they are now."""
        checksums = self.state.checksums
        for table in tables:
            if entry := checksums.catalog.get(table):
                checksum = checksums.measure(table)[1]
                checksums.records[table] = RecordedChecksum("own", str(table), str(table), entry.change_token, checksum)
            else:
                checksums.records.pop(table, None)

    def _open(self, tables: Mapping[Relation, str | None]) -> None:
        """Notes that Rowcall writes to them. Each is intact only while it has the checksum that is given, if any is."""
        for table, checksum in tables.items():
            record = RecordedChecksum("own", str(table), str(table), None, checksum, is_open=True)
            self.state.checksums.records[table] = record
