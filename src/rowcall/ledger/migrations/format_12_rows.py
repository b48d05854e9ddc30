"""Gives every stored table its new checksum, and finds what the old one has let go wrong.

Format 11 knew rows by the warehouse's `hash()`. On DuckDB that is equal for ordinary, different rows. So a version
that is a view of a log could lack rows or repeat them, a table that was restored from one kept that damage, and a
change could go unnoticed. The logs hold values, so most versions can be read again as they were meant.
"""

import re
from dataclasses import replace

from rowcall.core import progress
from rowcall.core.digest import digest
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.ledger.audit import DRIFT_REQUEST, read_models
from rowcall.ledger.builds import read_nodes
from rowcall.ledger.checksums import RecordedChecksum, read_checksums, write_checksums
from rowcall.ledger.commands import record_command
from rowcall.ledger.notices import MAY_LACK_ROWS, UPGRADE, set_notice
from rowcall.ledger.publications import PublicationLedger, Version
from rowcall.ledger.state import set_state, utc_now
from rowcall.warehouse.dialect import Columns
from rowcall.warehouse.interface import WarehouseError, WholeSession

_LARGE = 100_000
"""From so many rows on, versions were logs."""
_PLAIN = re.compile(
    r"BOOLEAN|U?(TINY|SMALL|BIG)INT|U?INTEGER|DECIMAL\((\d|1[0-8]),\d+\)|DATE|TIME|TIMESTAMP( WITH TIME ZONE|_\w+)?"
    r"|UUID|BLOB|JSON|ENUM\(.*\)"
)


def check_by_value(db: WholeSession, ledger: PublicationLedger) -> None:
    """Call it in a transaction. The readers' file and the Delta tables then differ, and so are written anew."""
    check = _Check(db, ledger)
    if db.capabilities.exact_copies:
        check.repair_versions(db)
    check.record_version_checksums()
    write_checksums(
        db, "own", [check.with_new_checksum(relation, checksum) for relation, checksum in check.checksums.items()]
    )
    check.republish_unnoticed_changes()
    check.report()
    ledger.save(db)
    db.execute("update rowcall.stamps set write_mark = null where kind <> 'own'")
    db.execute("update rowcall.lakehouse set mark = null")
    set_state(db, "settled", "")


class _Check:
    def __init__(self, db: WholeSession, ledger: PublicationLedger) -> None:
        self._db, self._ledger = db, ledger
        self.checksums = {Relation.parse(name): checksum for name, checksum in read_checksums(db, "own").items()}
        self._catalog = db.catalog({relation.database for relation in self.checksums} - {""})
        self._parts = db.version_storage()
        self._old = {
            id: version
            for id, version in ledger.versions.items()
            if version.rows and {version.rows, *self._parts.get(version.rows, ())} <= self._catalog.keys()
        }
        """The versions that have rows, as format 11 recorded them."""
        self._now: dict[Relation, tuple[int, str] | None] = {}
        self._misread: set[int] = set()
        self._damaged: set[int] = set()
        self._repaired: list[str] = []

    def repair_versions(self, db: WholeSession) -> None:
        shared = {id: v.rows for id, v in self._old.items() if v.rows and v.rows in self._parts}
        as_read = {id: db.checksum(db.name(rows)) for id, rows in shared.items()}
        db.redefine_versions()
        for id, version in self._old.items():
            assert version.rows
            found = self._look(version.rows)
            if id in shared and found != as_read[id]:
                self._misread.add(id)
            if (
                not found
                or found[0] != version.row_count
                or (id in shared and self._old_checksum(shared[id]) != version.checksum)
            ):
                self._misread.add(id)
                self._rescue(version)
        repaired = sorted({self._old[id].name for id in self._misread - self._damaged})
        self._repaired += [f"kept versions of {name}" for name in repaired]

    def _rescue(self, version: Version) -> None:
        """An address may still have the rows of a version that cannot be read again. If not, no rollback goes there."""
        ledger = self._ledger
        holders = [at for at, e in ledger.addresses.items() if e.version_id == version.id and self._is_as_left(at)]
        if holders:  # Also if it is damaged too: readers then keep what they have.
            ledger.versions[version.id] = self._copied(version, holders[0])
        if not (holders and self.checksums[holders[0]].checksum == version.checksum):
            self._damaged.add(version.id)
            ledger.publications = [each for each in ledger.publications if version.id not in each.version_ids.values()]

    def _copied(self, version: Version, table: Relation) -> Version:
        assert version.rows
        copy = replace(version.rows, name=f"{table.name[:200]}_{self._ledger.next_number(self._db, 'version')}")
        self._db.execute(f"create or replace table {self._db.name(copy)} as from {self._db.name(table)}")
        found = self._now[copy] = self._look(table)
        assert found
        return replace(version, kept_as=str(copy), row_count=found[0], checksum=found[1])

    def record_version_checksums(self) -> None:
        ledger = self._ledger
        for version in [ledger.versions[id] for id in self._old]:
            if version.rows and (found := self._look(version.rows)):
                ledger.versions[version.id] = replace(version, row_count=found[0], checksum=found[1])
        for address, entry in ledger.addresses.items():
            if entry.version_id in self._old and entry.version_id:
                ledger.addresses[address] = entry.holding(ledger.versions[entry.version_id])

    def with_new_checksum(self, table: Relation, checksum: RecordedChecksum) -> RecordedChecksum:
        """One that keeps its old checksum counts as changed by hand. One that is left open is restored by a build."""
        ledger, entry = self._ledger, self._catalog.get(table)
        if not (entry and not entry.is_view and checksum.checksum and (found := self._look(table))):
            return checksum
        closed = replace(checksum, checksum=found[1], change_token=entry.change_token, is_open=False)
        address = ledger.addresses.get(table)
        own = (
            v
            for v in ledger.versions.values()
            if v.baseline_of == str(table) or (address and v.id == address.version_id)
        )
        version = next(own, None)
        if version and version.checksum == found[1]:
            return closed
        if not self._is_as_left(table):
            return replace(checksum, change_token=None)
        if not (version and version.id in self._old and self._db.capabilities.exact_copies):
            return closed
        if not address and (checksum.checksum == self._old[version.id].checksum or version.id in self._damaged):
            # It has a change that the hash did not show. Readers get that only through the gate.
            ledger.versions[version.id] = replace(version, baseline_of=None)
            later = replace(self._copied(version, table), id=ledger.next_number(self._db, "version"), kept_at=utc_now())
            ledger.versions[later.id] = later
            return closed
        self._repaired.append(str(table))
        return replace(checksum, checksum=None, change_token=None, is_open=True)

    def republish_unnoticed_changes(self) -> None:
        ledger, states = self._ledger, read_nodes(self._db)
        for address, entry in ledger.addresses.items():
            is_published = entry.node_id in states and states[entry.node_id].built_at == entry.built_at
            if is_published and entry.version_id in self._old and entry.version_id and entry.working_copy:
                found = self._look(Relation.parse(entry.working_copy))
                if found and found[1] != ledger.versions[entry.version_id].checksum:
                    ledger.addresses[address] = replace(entry, built_at=None)

    def report(self) -> None:
        """The versions that show a loss may be gone. So each large incremental model is compared with its sources."""
        db, large, suspects = self._db, [], []
        for model in read_models(db).values():
            own = [version for version in self._old.values() if version.name == model.relation]
            is_large = any((version.row_count or 0) >= _LARGE for version in own)
            if model.materialized == "incremental" and db.capabilities.exact_copies and is_large:
                large.append(model.node_id)
            if self._was_misread(own) or self._may_have_been_misread(own):
                suspects.append(model.name)
                advice = f"`rowcall build --select {model.name} --full-refresh` restores what its sources still give"
                if model.kind == "snapshot":
                    advice = f"Only a backup has them: insert them into {model.relation} with `rowcall query --write`"
                set_notice(
                    db,
                    MAY_LACK_ROWS + model.node_id,
                    f"{model.name} may have lost rows under Rowcall 0.2.0, which took different rows to be the same. "
                    f"{advice}. `rowcall build --take-over` goes on from it as it stands.",
                )
        if large:
            set_state(db, DRIFT_REQUEST, " ".join(large))
        lines = [f"The upgrade repaired {', '.join(self._repaired)}."] if self._repaired else []
        if damaged := sorted({self._old[id].name for id in self._damaged}):
            lines.append(f"Some versions of {listed(damaged)} were beyond repair, and their publications are gone.")
        lines += [f"The upgrade found that {', '.join(suspects)} may have lost rows."] if suspects else []
        if lines:
            set_notice(db, UPGRADE, " ".join(lines))
            record_command(db, "upgrade to format 12", " ".join(lines))

    def _was_misread(self, versions: list[Version]) -> bool:
        """A model that was restored from a misread version, and then built, has begun another log."""
        logs = {version.id: self._parts.get(version.rows) for version in versions if version.rows}
        last = next((version.id for version in versions if version.baseline_of), None)
        return last is not None and any(
            id in self._damaged or not logs[id] or logs[id] != logs[last] for id in self._misread & logs.keys()
        )

    def _may_have_been_misread(self, versions: list[Version]) -> bool:
        """Whether a build failed before the versions that are left, and the hash takes two of its rows as one."""
        db, last = self._db, next((version for version in versions if version.baseline_of), None)
        if not (db.capabilities.exact_copies and last and last.rows and (last.row_count or 0) >= _LARGE):
            return False
        failed = "select count(*) from rowcall.builds where failures > 0 and started_at < ?"
        if not db.value(failed, [min(version.kept_at for version in versions)]):
            return False
        columns = db.query_types(rows := db.name(last.rows))
        distinct = f"count(distinct {_old_hash(db, columns)}) < count(distinct {db.row_digest(columns)})"
        return bool(db.value(f"select {distinct} from {rows}"))

    def _is_as_left(self, table: Relation) -> bool:
        checksum, entry = self.checksums.get(table), self._catalog.get(table)
        if not (checksum and checksum.checksum and entry):
            return False
        if self._db.capabilities.exact_copies:
            return self._old_checksum(table) == checksum.checksum
        return not checksum.is_open and bool(entry.change_token) and entry.change_token == checksum.change_token

    def _look(self, relation: Relation) -> tuple[int, str] | None:
        """None if it cannot be read."""
        if relation in self._catalog and relation not in self._now:
            progress.say(f"Checking {relation}")
            try:
                self._now[relation] = self._db.checksum(self._db.name(relation))
            except WarehouseError:  # Such as a view of a source that is gone.
                self._now[relation] = None
        return self._now.get(relation)

    def _old_checksum(self, relation: Relation) -> str:
        db = self._db
        columns = db.query_types(db.name(relation))
        [(count, total)] = db.rows(f"select count(*), sum({_old_hash(db, columns)}) from {db.name(relation)}")
        return digest(list(columns.items()), count, total)


def _old_hash(db: WholeSession, columns: Columns) -> str:
    return f"hash(hash({', '.join(_hashed_then(db.quote(name), kind) for name, kind in columns.items())}))"


def _hashed_then(column: str, kind: str) -> str:
    if _PLAIN.fullmatch(kind):
        return column
    if kind == "VARCHAR":
        return f'{column} collate "binary"'
    if re.fullmatch(r"HUGEINT|DECIMAL\(\d+,\d+\)", kind):
        return f"{column}, {column} < 0"
    if kind in ("FLOAT", "DOUBLE"):
        return f"{column}, {column} = 0 and signbit({column})"
    if "TIMESTAMP WITH TIME ZONE" in kind:
        return f"{column}, create_sort_key({column}, 'asc nulls last')"
    return f'{column}, {column}::varchar collate "binary"'
