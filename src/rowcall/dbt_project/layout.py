"""Gives each node its layer, its working copy, its addresses and its pipeline."""

import re
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from rowcall.config.dbt import MAIN_PIPELINE
from rowcall.core.digest import digest
from rowcall.core.errors import SettingsError
from rowcall.core.names import LAYERS, WORK_PREFIX
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.dbt_project.graph import STORED, Graph, Node

if TYPE_CHECKING:
    from dbt.contracts.graph.manifest import Manifest

_LAYER_WORDS = {
    **dict.fromkeys(("staging", "stage", "stg", "base", "src", "sources", "bronze"), "staging"),
    **dict.fromkeys(("history", "snapshots"), "history"),
    **dict.fromkeys(("intermediate", "int", "silver"), "intermediate"),
}
CANNOT_BE_COPIED = ("external", "table_function", "materialized_view", "dynamic_table", "interactive_table")
STORAGE_SETTINGS = ("catalog_name", "table_format", "location_root")
"""These can give a table a place or a format that a copy of it would not have."""
_ONLY_IN_PLACE = ("streaming_table", "metric_view")


def lay_out(graph: Graph, manifest: "Manifest", members: Mapping[str, Collection[str]], *, has_layers: bool) -> Graph:
    """`members` are those of the pipelines that selectors name. `has_layers` is Rowcall's own layout."""
    layers, placed, settings = _layers(graph, manifest), Graph([]), _adapter_settings(manifest)
    for node in graph.nodes.values():
        node = replace(node, layer=layers[node.id])
        if node.kind == "source" and node.parents:
            node = replace(node, relation=placed.nodes[node.parents[0]].relation)
        elif node.kind == "function":
            node = replace(node, ungated="a function is replaced where it is")
        elif node.kind in STORED and node.home:
            found = manifest.nodes[node.id]
            is_own = has_layers and found.package_name == manifest.metadata.project_name
            node = _place(node, found, placed.inputs(node), _folders(found) if is_own else (), has_layers, settings)
            node = _in_pipeline(node, members)
        placed.nodes[node.id] = node
    if idle := [name for name in members if all(node.pipeline != name for node in placed.nodes.values())]:
        raise SettingsError(f"rowcall.yml: pipelines.{idle[0]}: it selects no model that is published.")
    return Graph(placed.nodes.values())


def schema_aside(prefix: str, schema: str) -> str:
    """A plain word that stands for a schema, whatever its name holds."""
    return prefix + (schema if re.fullmatch(r"[a-z0-9_]{1,200}", schema) else digest(schema))


def _adapter_settings(manifest: "Manifest") -> set[str]:
    """Names the settings of a model that the project's adapter knows. It ignores those of other adapters."""
    from dbt.adapters.factory import get_config_class_by_name

    return {field.name for field in fields(get_config_class_by_name(manifest.metadata.adapter_type))}


def _folders(found: Any) -> tuple[str, ...]:
    return PurePath(found.path).parts[:-1] if found.resource_type == "model" else ()


def _place(
    node: Node,
    found: Any,
    inputs: list[Node],
    folders: tuple[str, ...],
    has_layers: bool,
    adapter_settings: Collection[str],
) -> Node:
    """`folders` are those of a model of the project's own, in Rowcall's layout."""
    home = node.home
    assert home
    in_a_layer = has_layers and home.schema in LAYERS and not home.database
    aside = replace(home, schema=schema_aside(WORK_PREFIX, home.schema))
    if folders[:1] == ("marts",) and len(folders) > 1:
        address = Relation(folders[1].lower(), home.name)
        addresses = (address,) if in_a_layer or address == home else (address, home)
        return replace(node, relation=home if in_a_layer else aside, addresses=addresses, pipeline=address.schema)
    if in_a_layer and (node.kind != "model" or (folders and folders[0] in LAYERS[:-1])):
        return node
    if node.materialized in _ONLY_IN_PLACE:
        return replace(node, ungated=f"a {node.materialized.replace('_', ' ')}, which can only be built where it is")
    in_a_catalog = found.config.get("catalog_name") or found.config.get("table_format") == "iceberg"
    if in_a_catalog and node.is_stateful:
        return replace(node, ungated="an Iceberg table cannot be copied with its history, so it is built where it is")
    is_external = found.config.get("location_root") and "location_root" in adapter_settings
    if is_external and node.is_stateful:
        return replace(node, ungated="an external table cannot be copied with its history, so it is built where it is")
    node = replace(node, relation=aside, addresses=(home,), pipeline=MAIN_PIPELINE, is_published_alone=True)
    # As a view, it would show the working layers.
    if any(parent.kind != "source" and parent.addresses != (parent.home,) and not parent.ungated for parent in inputs):
        return node
    if in_a_catalog or (is_external and node.materialized != "view") or node.materialized in CANNOT_BE_COPIED:
        node = replace(node, promotion="dbt")
    elif node.materialized == "view":
        node = replace(node, promotion="dbt" if any(parent.promotion == "dbt" for parent in inputs) else "view")
    is_live = node.promotion != "copy" and node.materialized not in ("table", "external")
    if is_live and (shown := [parent.name for parent in inputs if parent.kind == "source" or parent.ungated]):
        return replace(node, ungated=f"a {str(node.materialized).replace('_', ' ')} that reads {listed(shown)}")
    return node


def _in_pipeline(node: Node, members: Mapping[str, Collection[str]]) -> Node:
    names = [name for name, ids in members.items() if node.id in ids and node.addresses]
    if len(names) > 1:
        raise SettingsError(
            f"rowcall.yml: pipelines: {names[0]} and {names[1]} both select {node.name}, and a model is in one "
            "pipeline. Leave it out of one with `exclude`. A pipeline need not select its ancestors."
        )
    return replace(node, pipeline=names[0], is_published_alone=False) if names else node


def _layers(graph: Graph, manifest: "Manifest") -> dict[str, str]:
    """By its folder or the start of its name. Any other model is a mart, unless it feeds an earlier layer."""
    layers: dict[str, str] = {}
    for node in reversed(graph.nodes.values()):
        if node.kind == "model":
            folders = [folder.lower() for folder in _folders(manifest.nodes[node.id])]
            words = [] if "marts" in folders[:1] else [*folders, node.name.lower().partition("_")[0]]
            below = [layers[id] for id in graph.children[node.id] if graph.nodes[id].kind in STORED]
            named = [_LAYER_WORDS[word] for word in words if word in _LAYER_WORDS]
            layers[node.id] = named[0] if named else min(["marts", *(below if words else ())], key=LAYERS.index)
        else:
            layers[node.id] = "history" if node.kind == "snapshot" else LAYERS[0]
    for node in graph.nodes.values():
        layers[node.id] = max((layers[id] for id in (node.id, *node.parents)), key=LAYERS.index)
    return layers
