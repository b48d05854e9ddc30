"""Which tables of the warehouse belong in the lakehouse, and which of them have changed since they were written."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal

from rowcall.config.lakehouse import LakehouseSettings
from rowcall.core.digest import digest
from rowcall.core.names import ENRICHED, HISTORY_SUFFIX
from rowcall.core.relation import Relation
from rowcall.lakehouse.names import folder_of
from rowcall.ledger.audit import read_models
from rowcall.ledger.lakehouse import DeltaEntry, read_entries, requested_purge
from rowcall.ledger.publications import Address, read_addresses
from rowcall.ledger.tables import external_tables, read_tables
from rowcall.publishing.checksums import Checksums
from rowcall.warehouse.interface import Session


@dataclass(frozen=True)
class Table:
    entry: DeltaEntry
    """As the ledger has it, or a new one."""
    kind: Literal["raw", "built", "released", "gone"]
    """One that Rowcall has let go of is followed for as long as the warehouse has it, so that erasing reaches it."""
    needs_purge: bool
    mark: str = ""
    """It changes when the rows may have."""
    rests_on: tuple[Relation, ...] = ()
    """What must be as Rowcall left it: of a built table itself, and of a view also all that it shows."""
    may_be_protected: bool = False
    """Whether the user has asked for it even if a policy protects it."""

    @property
    def is_withheld(self) -> bool:
        """Whether a policy has kept it out of the lakehouse."""
        return bool(self.entry.mark and not self.entry.files)

    @property
    def relation(self) -> Relation:
        return Relation.parse(self.entry.relation)

    @property
    def is_due(self) -> bool:
        return self.mark != self.entry.mark or self.needs_purge or bool(self.entry.problem)


@dataclass
class Scan:
    """It reads the ledger and the catalog, and no table until `obstacle` is asked."""

    purge: str | None
    _addresses: dict[Relation, Address]
    _checksums: Checksums
    tables: dict[Relation, Table] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    """The addresses for whose rows no publication vouches."""

    @classmethod
    def of(cls, db: Session, settings: LakehouseSettings) -> "Scan":
        url = settings.url or ""
        entries = {Relation.parse(entry.relation): entry for entry in read_entries(db) if entry.url == url}
        if db.capabilities.separate_landing:  # What dbt builds there is in Delta already.
            scan = cls(requested_purge(db), {}, Checksums.of(db.landing))
        else:
            scan = cls(requested_purge(db), read_addresses(db), Checksums.of(db, {t.database for t in entries}))
        scan._find_tables(db, url, entries)
        for relation, table in list(scan.tables.items()):
            if _is_named(relation, settings.exclude):
                scan.tables[relation] = Table(table.entry, "gone", table.needs_purge)
                if relation not in entries:
                    del scan.tables[relation]
            elif table.mark and _is_named(relation, settings.include_protected):
                scan.tables[relation] = replace(table, mark=digest(table.mark, "named"), may_be_protected=True)
        scan.left_out = [name for name in scan.left_out if not _is_named(Relation.parse(name), settings.exclude)]
        return scan

    def _find_tables(self, db: Session, url: str, entries: dict[Relation, DeltaEntry]) -> None:
        catalog, sources, is_landing = self._checksums.catalog, read_tables(db), db.capabilities.separate_landing
        models = () if is_landing else read_models(db).values()
        raw = {table for table in sources.keys() - external_tables(db) if is_landing or table.schema != ENRICHED}
        snapshots = {model.table for model in models if model.kind == "snapshot" and not model.pipeline}
        built: dict[Relation, tuple[Relation, ...]]
        built = {
            table: (table,) for table in snapshots if table and (self._checksums.recorded(table) or table in entries)
        }
        built |= {address: shown for address in self._addresses if (shown := self._shown_by(address))}
        unbuilt = {at for at, entry in self._addresses.items() if not (entry.version_id or entry.built_at)}
        built |= {address: (address,) for address in unbuilt & entries.keys()}  # As after a repair.
        left_behind = {address for address, entry in self._addresses.items() if not entry.node_id}
        built = {table: shown for table, shown in built.items() if table not in left_behind}
        others = {*sources, *(self._addresses.keys() - left_behind), *(m.table for m in models if m.kind != "source")}
        self.left_out = sorted(map(str, (self._addresses.keys() & catalog.keys()) - built.keys() - left_behind))
        taken = {entry.folder for entry in entries.values()}
        for table in sorted({*(raw & catalog.keys()), *built, *entries}, key=_plain_names_first):
            if not (entry := entries.get(table)):
                taken.add(folder := folder_of(table, taken))
                entry = DeltaEntry(f"{url}/{folder}", url, folder, str(table))
            change_token = catalog[table].change_token if table in catalog else None
            gone = Table(entry, "gone", needs_purge=entry.purged != self.purge)
            if table in raw:
                self.tables[table] = replace(gone, kind="raw", mark=digest(sources[table].changed_at, change_token))
            elif table in built:
                mark = digest(*map(self._state_of, built[table]))
                self.tables[table] = replace(gone, kind="built", mark=mark, rests_on=built[table])
            elif table in catalog and table not in others and not catalog[table].is_view:
                written = (table,) if self._checksums.is_open(table) else ()
                self.tables[table] = replace(gone, kind="released", mark=digest(change_token), rests_on=written)
            else:
                self.tables[table] = gone

    def obstacle(self, table: Table) -> str | None:
        """Why its rows must not go out now: a build was cut off, say, and has left rows that no check has seen."""
        if table.relation not in self._checksums.catalog:
            return f"{table.relation} is missing from the warehouse"
        unsound = next((each for each in table.rests_on if not self._checksums.is_intact(each)), None)
        return f"{unsound} is not as the last build left it" if unsound else None

    def _state_of(self, relation: Relation) -> object:
        """A view's checksum covers only its text, and one that reads the clock has other rows at each build."""
        entry, checksum = self._addresses.get(relation), self._checksums.recorded(relation)
        return (checksum, entry.built_at) if entry and entry.row_count is None else checksum

    def _shown_by(self, address: Relation) -> tuple[Relation, ...]:
        """The address and, for a view, all that it shows. Empty unless each is a version that has passed the gate."""
        entry = self._addresses[address]
        if not entry.version_id or entry.ungated:
            return ()
        if entry.row_count is not None:
            return (address,)
        shown = [address]
        for parent in entry.read_ids:
            homes = [at for at, other in self._addresses.items() if other.node_id == parent]
            if not (homes and all(below := list(map(self._shown_by, homes)))):
                return ()
            shown += [each for some in below for each in some]
        return () if entry.is_adopted else tuple(dict.fromkeys(shown))


def _is_named(table: Relation, patterns: Iterable[str]) -> bool:
    names = str(table), str(table).removesuffix(HISTORY_SUFFIX)
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _plain_names_first(table: Relation) -> tuple[bool, Relation]:
    return folder_of(table, ()) != f"{table.schema}/{table.name}", table
