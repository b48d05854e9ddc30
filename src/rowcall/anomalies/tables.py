"""Chooses the tables that have a profile, and the cheapest way to see what each has gained."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from rowcall.anomalies.profile import Profile, Reading
from rowcall.anomalies.reading import Arrivals, Look, read_all
from rowcall.audit.run import Audit
from rowcall.core.names import ENRICHED, SYNCED, folded_name
from rowcall.dbt_project.graph import Node
from rowcall.ledger.tables import external_tables
from rowcall.warehouse.dialect import Columns
from rowcall.warehouse.interface import WarehouseError

_TABLES_AT_ONCE = 50


@dataclass
class Tables:
    audit: Audit
    due: Collection[str]
    """The nodes that dbt has built in this build."""
    only_counted: list[Node] = field(default_factory=list)
    """Those whose columns could not be read."""

    def has_profile(self, node: Node) -> bool:
        """A view has none: what changes in it shows in the tables above it and below it. A seed's rows are code."""
        audit = self.audit
        entry = audit.existing.get(node.relation) if node.relation else None
        if node.kind != "source":
            is_table = bool(entry and not entry.is_view) and node.promotion == "copy"
            return is_table and node.kind in ("model", "snapshot") and not node.is_log
        if node.parents or not audit.graph.children[node.id] or (node.relation and node.relation.schema == ENRICHED):
            return False
        return not (entry.is_view and audit.db.capabilities.is_remote) if entry else not node.is_named

    def is_loaded(self, node: Node) -> bool:
        """Whether it is a raw table that Rowcall loads."""
        return node.kind == "source" and node.relation in self._raw_tables

    @cached_property
    def _raw_tables(self) -> Collection[object]:
        return self.audit.tables.keys() - external_tables(self.audit.db)

    def read(self, profiles: Mapping[Node, Profile]) -> dict[Node, Reading]:
        """Leaves out a table that cannot be read, which dbt or the audit reports."""
        db, readings, groups = self.audit.db, dict[Node, Reading](), defaultdict(list)
        for node, columns in self._columns(list(profiles)).items():
            groups[node.compute].append((node, self._look(node, columns, profiles[node])))
        for compute, looks in groups.items():
            with db.computing_as(compute):
                for start in range(0, len(looks), _TABLES_AT_ONCE):
                    readings |= self._read_together(dict(looks[start : start + _TABLES_AT_ONCE]))
        return readings

    def _read_together(self, looks: Mapping[Node, Look]) -> dict[Node, Reading]:
        """A table whose columns cannot be read, as under some policies, is still counted."""
        with suppress(WarehouseError):
            return dict(zip(looks, read_all(self.audit.db, list(looks.values())), strict=True))
        if len(looks) > 1:
            return {node: found for each in looks.items() for node, found in self._read_together(dict([each])).items()}
        [(node, look)] = looks.items()
        if look.only_counts:
            return {}
        if node.kind != "source" and look.arrivals:  # dbt has replaced the table, so nothing tells its changes.
            return self._read_together({node: replace(look, arrivals=None)})
        counted = self._read_together({node: replace(look, only_counts=True, arrivals=None)})
        self.only_counted += counted
        return counted

    def _columns(self, nodes: list[Node]) -> dict[Node, Columns]:
        with suppress(WarehouseError):
            return dict(zip(nodes, self.audit.db.query_types_of(list(map(self._name, nodes))), strict=True))
        return {node: found for each in nodes if nodes[1:] for node, found in self._columns([each]).items()}

    def _name(self, node: Node) -> str:
        return (
            self.audit.db.name(node.relation)
            if node.relation in self.audit.existing and node.relation
            else node.sql_name
        )

    def _look(self, node: Node, columns: Columns, profile: Profile) -> Look:
        """A large table on a remote warehouse is read whole only where its checksum needs that too."""
        db, declared, name = self.audit.db, self.audit.declared[node.id], self._name(node)
        keys = [*(part for key in declared.keys for part in key.columns), *(key for key, _ in declared.foreign_keys)]
        look = Look(db, name, columns, keys={folded_name(key) for key in (*keys, *node.unique_key)})
        if self.is_loaded(node) and (synced := look.column(SYNCED)):
            return replace(look, arrivals=Arrivals(name, synced, profile.newest, are_loads=True), words=profile.words)
        if not (node.relation and (entry := self.audit.existing.get(node.relation)) and entry.is_costly):
            return replace(look, words=profile.words) if node.kind == "source" else look
        if node.kind != "source":
            written = db.written_rows(node.relation)
            return replace(look, arrivals=Arrivals(written) if written else None, only_counts=node.id not in self.due)
        time = look.column(SYNCED) or declared.loaded_at_field
        arrivals = Arrivals(name, db.in_utc(time), profile.newest) if time else None
        return replace(look, arrivals=arrivals, only_counts=not time, words=profile.words)
