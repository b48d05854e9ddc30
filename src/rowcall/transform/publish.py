"""The gate: keeps a version of what has passed its checks, and gives it to readers."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from rowcall.core.attention import Attention
from rowcall.core.errors import RowcallError, TransientError
from rowcall.core.names import RESERVED_SCHEMAS, raw_schema
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.builds import NodeState
from rowcall.ledger.pauses import paused
from rowcall.ledger.publications import Address, Version
from rowcall.ledger.tables import read_tables
from rowcall.transform.holds import Hold, own_holds, with_views
from rowcall.transform.promotion import deliver, reason_of
from rowcall.transform.undo import changed_by_hand
from rowcall.transform.versions import Versions
from rowcall.warehouse.damage import WarehouseDamaged
from rowcall.warehouse.interface import Session


class Gate:
    def __init__(self, db: Session, graph: Graph, versions: Versions, keys: Mapping[str, list[list[str]]]) -> None:
        """`keys` are those of each node that has an address."""
        self.db, self.graph, self.versions, self.seals = db, graph, versions, versions.seals
        self.nodes = [node for node in graph.nodes.values() if node.addresses]
        self.holds: dict[str, Hold] = {}
        self.warnings: list[Attention] = []
        self.delivered: list[Relation] = []
        self.dropped: list[Relation] = []
        self.changed: set[str] = set()
        """The nodes whose working copy is not what readers have."""
        self._kept: dict[str, Version] = {}
        self._refusals = self._find_refusals()
        self._dropped: list[Relation] = []
        self._enter_addresses(keys)

    def mend(self) -> list[Attention]:
        """Finishes a publication that was cut off, and gives readers back what was changed or dropped by hand."""
        addresses = {a: node for node in self.nodes for a in node.addresses if self.versions.at(a)}
        wrong = {address: node for address, node in addresses.items() if not self.seals.is_intact(address)}
        alike = [a for a in wrong if not self.seals.is_open(a) and self.versions.is_held_by(a, self.versions.at(a))]
        self.seals.close(alike)
        if not (wrong := {address: node for address, node in wrong.items() if address not in alike}):
            return []
        self.warnings += [changed_by_hand(n, a, self.versions) for a, n in wrong.items() if not self.seals.is_open(a)]
        errors, prefix = (
            deliver(self.db, self.versions, dict(self.versions.addresses), wrong),
            "could not be put back: ",
        )
        return [
            Attention(
                "error",
                wrong[address].kind,
                wrong[address].name,
                f"{address} {prefix}{why}",
                f"{address} {prefix}{why.detail}",
            )
            for address, why in errors.items()
        ]

    def decide(
        self,
        states: Mapping[str, NodeState],
        doubts: Mapping[str, Sequence[str]],
        waiting: Collection[str],
        hooks: Mapping[str, Sequence[str]],
        exceptions: Mapping[str, Mapping[str, Sequence[str]]],
    ) -> None:
        """`hooks` has an entry for each node that was just built: the post-hooks that wait for its publication.

        `exceptions` are the doubts that count for a pipeline in place of `doubts`.
        """
        self.changed = {node.id for node in self.nodes if not self._is_current(node, states[node.id])}
        shown = {
            node.id: entry.read_ids or [parent.id for parent in self.graph.inputs(node)]
            for node in self.nodes
            for entry in self._entries(node)
            if (found := self.seals.catalog.get(entry.relation))
            and (found.is_view or node.promotion == "dbt")
            and node.materialized != "external"
        }
        own = own_holds(self.graph, doubts, waiting, self._refusals, paused(self.db, "pipeline"))
        for pipeline, remaining in exceptions.items():
            its = own_holds(self.graph, remaining, waiting, self._refusals, ())
            own = {id: hold for id, hold in own.items() if self.graph.nodes[id].pipeline != pipeline}
            own |= {id: hold for id, hold in its.items() if self.graph.nodes[id].pipeline == pipeline}
        self.holds = with_views(self.graph, own, self.changed, shown)
        for node in self.nodes:
            if node.id in hooks:
                self._update(node, hooks=None)
                for entry in self._entries(node)[:1] if hooks[node.id] else ():
                    self.versions.addresses[entry.relation] = replace(entry, hooks=json.dumps(hooks[node.id]))
            hold, is_stored = self.holds.get(node.id), node.relation in self.seals.catalog
            rows = None
            if hold and node.relation and node.id in self.changed and is_stored and states[node.id].is_good:
                rows = self.seals.look(node.relation)[0]
            self._update(node, held_reason=listed(hold.reasons) if hold else None, held_rows=rows)

    def accept(self, node: Node, *, anew: bool) -> Version:
        """Keeps its working copy, once in a build."""
        if node.id not in self._kept:
            self._kept[node.id] = self.versions.keep_built(node, may_be_the_last=not anew)
            if node.is_stateful and node.relation:
                self.versions.set_baseline(node.relation, self._kept[node.id])
        return self._kept[node.id]

    def publish(self, states: Mapping[str, NodeState], anew: Collection[str]) -> None:
        """`anew` are the nodes that are copied even if their rows are the same."""
        addresses, seals = self.versions.addresses, self.seals
        for unit in self.graph.units():
            try:
                for node in self._passing(unit):
                    self.accept(node, anew=node.id in anew)
            except (TransientError, WarehouseDamaged):
                raise
            except RowcallError as error:
                self.hold(unit, reason_of(error))
        before, outdated = dict(addresses), []
        for node in self._passing(self.nodes):
            version = self._kept[node.id]
            for address in node.addresses:
                if address in seals.catalog and not self.versions.at(address) and not seals.is_open(address):
                    self.warnings.append(changed_by_hand(node, address, self.versions))
                if addresses[address].version_id != version.id or not seals.is_intact(address):
                    outdated.append(address)
            self.mark_published(node, states[node.id], version)
        held = {node.pipeline for node in self.nodes if node.id in self.holds and not node.is_published_alone}
        dropped = [address for address in self._dropped if addresses[address].pipeline not in held]
        errors = deliver(self.db, self.versions, before, outdated, dropped)
        for node in self.nodes:
            if failed := [address for address in node.addresses if address in errors]:
                self.hold([node], errors[failed[0]])
        self.delivered = [address for address in outdated if address not in errors]
        self.dropped = [address for address in dropped if address not in addresses]

    def can_be_kept(self, node: Node) -> bool:
        """A materialization of the user's own may make something that is neither a table nor a view."""
        return node.promotion != "dbt" and node.relation in self.seals.catalog

    def for_dbt(self) -> list[Node]:
        """Those that have passed, and that dbt must now build at their addresses."""
        passed = (node for node in self.nodes if node.id in self.changed and node.id not in self.holds)
        return [node for node in passed if not self.can_be_kept(node)]

    def mark_published(self, node: Node, state: NodeState, version: Version | None = None) -> None:
        reads = ",".join(parent.id for parent in self.graph.inputs(node)) if node.promotion != "copy" else None
        for entry in self._entries(node):
            entry = replace(entry.holding(version), built_at=state.built_at, is_adopted=False, reads=reads)
            self.versions.addresses[entry.relation] = entry

    def hold(self, nodes: Sequence[Node], reason: str) -> None:
        for node in nodes:
            self.holds[node.id] = Hold((reason,))
            self._update(node, held_reason=str(reason))

    def run_hooks(self) -> list[Attention]:
        """The post-hooks that waited for a publication. One that fails is tried again by the next build."""
        errors = []
        for node in self.nodes:
            left = [sql for entry in self._entries(node) for sql in json.loads(entry.hooks or "[]")]
            while left and node.id not in self.holds:
                try:
                    self.db.ddl(left[0])
                except (TransientError, WarehouseDamaged):
                    raise
                except RowcallError as error:
                    prefix = "it is published, but a post-hook then failed: "
                    errors.append(
                        Attention("error", node.kind, node.name, f"{prefix}{error}", f"{prefix}{error.detail}")
                    )
                    break
                entry, left = self._entries(node)[0], left[1:]
                self.versions.addresses[entry.relation] = replace(entry, hooks=json.dumps(left) if left else None)
                self.versions.save()
        return errors

    def _passing(self, nodes: Sequence[Node]) -> list[Node]:
        return [n for n in nodes if n.id in self.changed and n.id not in self.holds and self.can_be_kept(n)]

    def _is_current(self, node: Node, state: NodeState) -> bool:
        entries = self._entries(node)
        if not (state.is_good and len(entries) == len(node.addresses)):
            return False
        if not self.can_be_kept(node):
            is_there = node.relation not in self.seals.catalog or node.address in self.seals.catalog
        else:
            is_there = all(self.versions.at(a) and self.seals.is_intact(a) for a in node.addresses)
        return is_there and all(entry.built_at == state.built_at for entry in entries)

    def _entries(self, node: Node) -> list[Address]:
        entries = (self.versions.addresses.get(address) for address in node.addresses)
        return [entry for entry in entries if entry and entry.node_id == node.id]

    def _update(self, node: Node, **changes: object) -> None:
        for entry in self._entries(node):
            self.versions.addresses[entry.relation] = replace(entry, **changes)  # type: ignore[arg-type]

    def _find_refusals(self) -> dict[str, str]:
        """The nodes whose address Rowcall will not write to."""
        raw_tables, refusals, owners = read_tables(self.db), {}, self.graph.built
        for node in self.nodes:
            for address in node.addresses:
                schema, is_folder = address.schema, address != node.home
                is_free = schema not in RESERVED_SCHEMAS and not schema.startswith(raw_schema(""))
                if is_folder and not (is_free and re.fullmatch(r"[^\W\d][\w-]*", schema)):
                    why = f"{schema} cannot be the name of a published schema. Rename its folder in dbt/models/marts"
                elif address in raw_tables:
                    why = f"{address} belongs to the source {raw_tables[address].source}. Rename the model"
                elif owners.setdefault(address, node) != node:
                    why = f"{owners[address].name} and {node.name} would both be {address}. Rename one"
                elif is_folder and address in self.seals.catalog and address not in self.versions.addresses:
                    why = f"{address} exists, and Rowcall did not create it. Rename it, or the mart"
                else:
                    continue
                refusals[node.id] = why
        return refusals

    def _enter_addresses(self, keys: Mapping[str, list[list[str]]]) -> None:
        """A mart that has left its folder is dropped with its pipeline's next publication. Any other is left behind."""
        addresses = self.versions.addresses
        ours = {address: node for node in self.nodes if node.id not in self._refusals for address in node.addresses}
        folders = {address.schema for node in self.nodes for address in node.addresses if address != node.home}
        wanted = {address for node in self.nodes for address in node.addresses}
        for address, entry in list(addresses.items()):
            if address in wanted:
                continue
            addresses[address] = replace(entry, node_id=None, held_reason=None, held_rows=None, ungated=None)
            in_a_layer = (entry.working_copy or "").partition(".")[0] in ("", *RESERVED_SCHEMAS)
            if address not in self.seals.catalog or address in self.graph.built:
                del addresses[address]
            elif in_a_layer and entry.pipeline == address.schema and address.schema in folders:
                self._dropped.append(address)
        for address, node in ours.items():
            entry = addresses.get(address) or Address(str(address), "")
            addresses[address] = replace(
                entry,
                pipeline=str(node.pipeline),
                node_id=node.id,
                working_copy=str(node.relation),
                ungated=node.ungated,
                is_alone=node.is_published_alone,
                row_keys=json.dumps(keys[node.id]),
                version_id=None if node.promotion == "dbt" else entry.version_id,
            )
