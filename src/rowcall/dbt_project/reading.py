"""Reads the graph from dbt's manifest: each node's parents, its code, and whether time alone makes it due."""

import hashlib
import io
import json
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import redirect_stdout
from datetime import timedelta
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from rowcall.config.base import Duration
from rowcall.config.project import Project
from rowcall.core.digest import digest
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import STORED, TESTS, Graph, Node, SnapshotSettings, reach
from rowcall.dbt_project.layout import lay_out
from rowcall.dbt_project.profile import DbtProfile
from rowcall.dbt_project.project import DbtProject

if TYPE_CHECKING:
    from dbt.contracts.graph.manifest import Manifest

_KINDS = ("source", *STORED, "function", *TESTS)
_META = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted")
_COMMENT = re.compile(r"\{#.*?#\}|/\*.*?\*/|--[^\n]*", re.DOTALL)
_READS_THE_CLOCK = re.compile(
    r"\b(current_(date|time|timestamp|localtimestamp)|localtimestamp|run_started_at)\b"
    r"|\b(now|utcnow|today|getdate|sysdate|systimestamp|get_current_timestamp|transaction_timestamp)\s*\(",
    re.IGNORECASE,
)
_READS_FILES = re.compile(
    r"\b(read_(csv|json|ndjson|parquet|xlsx|text|blob)\w*|(parquet|delta|iceberg|postgres|sqlite)_scan)\s*\("
    r"|\b(from|join)\s+(@|'[^']*\.(csv|tsv|jsonl?|parquet|xlsx|gz)')",
    re.IGNORECASE,
)


def parse_graph(project: Project, dbt: DbtProject, profile: DbtProfile, database: str) -> Graph:
    """Has dbt parse the project. `database` is the target's own."""
    dbt.write_profile(project, profile)
    dbt.install_packages()
    return read_graph(project, dbt.manifest, pipeline_members(project, dbt), database)


def read_graph(project: Project, manifest: "Manifest", members: Mapping[str, Collection[str]], database: str) -> Graph:
    """`members` are those of the pipelines that selectors name. `database` is the target's own."""
    everything: dict[str, Any] = {**manifest.sources, **manifest.nodes, **manifest.functions, **manifest.unit_tests}
    found = {id: node for id, node in everything.items() if node.resource_type in _KINDS and node.config.enabled}
    homes = {id: _home(node, database) for id, node in found.items()}
    parents = {id: tuple(dict.fromkeys(p for p in node.depends_on_nodes if p in found)) for id, node in found.items()}
    _link_sources(found, homes, parents)
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise RowcallError(f"The dbt models form a cycle: {' -> '.join(error.args[1])}") from None

    @cache
    def macro_text(id: str) -> str:
        called = reach([id], lambda id: manifest.macros[id].depends_on.macros if id in manifest.macros else [])
        return "".join(manifest.macros[id].macro_sql for id in sorted(called) if id in manifest.macros)

    variables = DbtProject.of(project).settings.get("vars") or {}
    variables = [variables, project.dbt_vars] if project.dbt_vars else variables

    def code(node: Any) -> str:
        if node.resource_type == "source":
            return digest(node.relation_name)
        macros = "".join(map(macro_text, sorted(node.depends_on.macros)))
        config = node.config.to_dict()
        text = f"{getattr(node, 'raw_code', '')}{macros}{config}{getattr(node, 'test_metadata', '')}"
        # dbt's own checksum of a large seed is only its path.
        seed = Path(node.root_path, node.original_file_path).read_bytes() if node.resource_type == "seed" else b""
        return digest(
            [getattr(node, "raw_code", None), macros, config, getattr(node, "relation_name", None)],
            node.checksum if node.resource_type == "unit_test" else hashlib.sha256(seed).hexdigest(),
            variables if re.search(r"\bvar\s*\(", text) else None,
            {name: value for name, value in manifest.env_vars.items() if name in text},
        )

    nodes = []
    for id in order:
        node, kind = found[id], str(found[id].resource_type)
        materialized = getattr(node.config, "materialized", None)
        options = (node.config.meta or {}).get("rowcall") or {}
        key = getattr(node.config, "unique_key", None) or ()
        version = f".v{node.version}" if kind == "model" and node.version and not node.is_latest_version else ""
        nodes.append(
            Node(
                id=id,
                name=f"{node.source_name}.{node.name}" if kind == "source" else node.name + version,
                kind=kind,
                parents=parents[id],
                code=code(node),
                declarations=_declarations(node) if kind in STORED else "",
                home=homes[id],
                sql_name=node.relation_name if homes[id] else "",
                relation=homes[id],
                materialized=materialized,
                unique_key=tuple([key] if isinstance(key, str) else key),
                attached_to=getattr(node, "attached_node", None),
                refresh_on_edit=kind == "seed"
                or (materialized == "incremental" and bool(options.get("refresh_on_edit"))),
                can_be_refreshed=getattr(node.config, "full_refresh", None) is not False,
                snapshot=_snapshot_settings(node.config) if kind == "snapshot" else None,
                rebuild_every=_rebuild_every(node, options, macro_text),
            )
        )
    return lay_out(Graph(nodes), manifest, members, has_layers=project.has_rowcall_layout)


def _snapshot_settings(config: Any) -> SnapshotSettings:
    names = config.snapshot_meta_column_names
    return SnapshotSettings(
        is_dated_by_its_runs=config.strategy == "check" and not config.updated_at,
        updated_at=config.updated_at,
        check_cols=None if config.check_cols == "all" else tuple(config.check_cols or ()),
        valid_to_current=config.dbt_valid_to_current,
        meta_columns=tuple((name, str(getattr(names, name, None) or name).strip('"').lower()) for name in _META),
        asks_to_be_transient=bool(config.get("transient")),
    )


def _home(node: Any, database: str) -> Relation | None:
    if node.resource_type not in ("source", *STORED) or getattr(node.config, "materialized", None) == "ephemeral":
        return None
    other = str(node.database or database).strip('"').lower()
    names = (name.strip('"').lower() for name in (node.schema, node.identifier))
    return Relation(next(names), next(names), "" if other == database else other)


def _link_sources(
    found: dict[str, Any], homes: dict[str, Relation | None], parents: dict[str, tuple[str, ...]]
) -> None:
    """A source that names a seed's or model's table is that node's child, unless the node is made from it."""
    makers = {home: id for id, home in homes.items() if home and found[id].resource_type != "source"}
    for id, home in homes.items():
        maker = makers.get(home) if home and found[id].resource_type == "source" else None
        if maker and id not in reach([maker], parents.__getitem__):
            parents[id] = (maker,)


def _declarations(node: Any) -> str:
    has_contract = node.config.contract.enforced
    if not (has_contract or any((node.config.persist_docs or {}).values())):
        return ""
    columns = [(c.name, c.description, c.data_type, c.constraints) for c in node.columns.values()]
    return digest(node.description, columns, getattr(node, "constraints", None))


def _rebuild_every(node: Any, options: dict[str, Any], macro_text: Callable[[str], str]) -> timedelta | None:
    """What reads files by itself cannot be watched, and is built each time, as by plain dbt."""
    if (given := options.get("rebuild_every")) is not None:
        try:
            return None if given in ("never", False) else TypeAdapter(Duration).validate_python(given)
        except ValidationError:
            raise RowcallError(
                f"{node.name}: meta.rowcall.rebuild_every takes a duration, such as 1h, or never."
            ) from None
    if node.resource_type == "source" and "plugin" in {*node.source_meta, *node.meta, *(node.config.meta or ())}:
        return timedelta(0)
    if node.resource_type not in ("model", "snapshot", "test"):
        return None
    arguments = getattr(node, "test_metadata", None) or ""
    texts = [node.raw_code, str(arguments), str(node.config.get("where")), *map(macro_text, node.depends_on.macros)]
    text = _COMMENT.sub(" ", "\n".join(texts))
    if _READS_FILES.search(text) or (str(node.language) == "python" and not node.depends_on_nodes):
        return timedelta(0)
    is_timed = _READS_THE_CLOCK.search(text) or node.config.get("incremental_strategy") == "microbatch"
    return timedelta(days=1) if is_timed else None


def selected(dbt: DbtProject, select: str, exclude: str = "") -> set[str]:
    """The ids of the nodes, without the tests that dbt would add for them."""
    arguments = ["ls", "--select", select, *(["--exclude", exclude] if exclude else [])]
    options = ["--output", "json", "--output-keys", "unique_id", "--indirect-selection", "empty"]
    with redirect_stdout(io.StringIO()):  # It prints them at every log level.
        lines = dbt.invoke([*arguments, *options], dbt.manifest)
    return {json.loads(line)["unique_id"] for line in lines}


def pipeline_members(project: Project, dbt: DbtProject) -> dict[str, set[str]]:
    """Gives the ids that each of the `pipelines` in rowcall.yml selects."""
    members = {name: selected(dbt, pipeline.select, pipeline.exclude) for name, pipeline in project.pipelines.items()}
    if empty := [name for name, ids in members.items() if not ids]:
        raise SettingsError(f"rowcall.yml: pipelines.{empty[0]}: it selects nothing. Try it with `rowcall dbt ls`.")
    return members
