"""Plans the ledger's entries for the addresses that the project's models claim."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from rowcall.core.names import RESERVED_SCHEMAS, raw_schema
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Graph
from rowcall.ledger.publications import Address
from rowcall.ledger.tables import TableState
from rowcall.publishing.plan import Plan
from rowcall.publishing.state import State


@dataclass(frozen=True)
class Claims:
    plan: Plan
    refusals: Mapping[str, str]
    """By node: why Rowcall will not write to its address."""
    leaving: list[Relation]
    """The marts that have left their pipeline's folder. They are dropped with its next publication."""


def claim_addresses(
    graph: Graph, state: State, raw_tables: Mapping[Relation, TableState], keys: Mapping[str, list[list[str]]]
) -> Claims:
    """`keys` tell the rows of each node apart. An address that no model claims any more is left behind."""
    known, refusals, plan, leaving = state.ledger.addresses, _refusals(graph, state, raw_tables), Plan(), []
    claimed, built = graph.addresses, graph.built
    folders = {address.schema for address, node in claimed.items() if address != node.home}
    for address, entry in known.items():
        if address in claimed:
            continue
        if address not in state.catalog or address in built:
            plan.forget.append(address)
            continue
        plan.entries[address] = replace(entry, node_id=None, held_reason=None, held_rows=None, ungated=None)
        in_a_layer = (entry.working_copy or "").partition(".")[0] in ("", *RESERVED_SCHEMAS)
        if in_a_layer and entry.pipeline == address.schema and address.schema in folders:
            leaving.append(address)
    for node in (node for node in graph.published if node.id not in refusals):
        for address in node.addresses:
            entry = known.get(address) or Address(str(address), "")
            plan.entries[address] = replace(
                entry,
                pipeline=str(node.pipeline),
                node_id=node.id,
                working_copy=str(node.relation),
                ungated=node.ungated,
                is_alone=node.is_published_alone,
                row_keys=json.dumps(keys[node.id]),
                version_id=None if node.promotion == "dbt" else entry.version_id,
            )
    return Claims(plan, refusals, leaving)


def _refusals(graph: Graph, state: State, raw_tables: Mapping[Relation, TableState]) -> dict[str, str]:
    refusals, owners = {}, dict(graph.built)
    for node in graph.published:
        for address in node.addresses:
            schema, is_folder = address.schema, address != node.home
            is_free = schema not in RESERVED_SCHEMAS and not schema.startswith(raw_schema(""))
            if is_folder and not (is_free and re.fullmatch(r"[^\W\d][\w-]*", schema)):
                why = f"{schema} cannot be the name of a published schema. Rename its folder in dbt/models/marts"
            elif address in raw_tables:
                why = f"{address} belongs to the source {raw_tables[address].source}. Rename the model"
            elif owners.setdefault(address, node) != node:
                why = f"{owners[address].name} and {node.name} would both be {address}. Rename one"
            elif is_folder and address in state.catalog and address not in state.ledger.addresses:
                why = f"{address} exists, and Rowcall did not create it. Rename it, or the mart"
            else:
                continue
            refusals[node.id] = why
    return refusals
