"""What a dbt project says of its nodes for people to read. It comes from manifest.json, so dbt need not start."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from msgspec import DecodeError, json

from rowcall.core.names import folded_name
from rowcall.dbt_project.artifacts import artifacts_dir
from rowcall.dbt_project.project import DbtProject


@dataclass(frozen=True)
class Documentation:
    description: str = ""
    owner: str = ""
    tags: tuple[str, ...] = ()
    path: str = ""
    code: str = ""
    """As its file has it. Compiled SQL could quote a row."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The description of each, by its name in lower case."""


def read_documentation(dbt: DbtProject) -> Mapping[str, Documentation]:
    """By the id of a node, or by `exposure.<name>`. What the last build has left no manifest for has an empty one."""
    manifest: dict[str, Any] = {}
    with suppress(OSError, DecodeError):
        manifest = json.decode((artifacts_dir(dbt) / "manifest.json").read_bytes())
    owners = {group["name"]: group.get("owner") for group in manifest.get("groups", {}).values()}
    nodes = {**manifest.get("nodes", {}), **manifest.get("sources", {})}
    nodes |= {f"exposure.{each['name']}": each for each in manifest.get("exposures", {}).values()}
    return defaultdict(Documentation, {id: _of(node, owners) for id, node in nodes.items()})


def _of(node: Mapping[str, Any], owners: Mapping[str, Any]) -> Documentation:
    config = node.get("config") or {}
    meta = {**(node.get("source_meta") or {}), **(node.get("meta") or {}), **(config.get("meta") or {})}
    owner = node.get("owner") or meta.get("owner") or owners.get(config.get("group") or "")
    return Documentation(
        description=node.get("description") or "",
        owner=_owner(owner),
        tags=tuple(node.get("tags") or ()),
        path=node.get("original_file_path") or "",
        code=node.get("raw_code") or "",
        columns={folded_name(name): each.get("description") or "" for name, each in node.get("columns", {}).items()},
    )


def _owner(given: object) -> str:
    """dbt's own has a name and addresses. One under `meta` is usually a text."""
    if isinstance(given, dict):
        return _owner([given.get("name"), given.get("email")])
    return ", ".join(filter(None, map(_owner, given))) if isinstance(given, list) else str(given or "")
