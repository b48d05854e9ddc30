"""Reads the graph from dbt's manifest: each node's parents, its code, and whether time alone makes it due."""

import hashlib
import io
import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rowcall.config.project import Project
from rowcall.core.digest import digest
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.names import folded_name
from rowcall.core.relation import Relation
from rowcall.dbt_project.files import VARIABLES_FILE, read_mapping
from rowcall.dbt_project.graph import STORED, TESTS, Graph, Node, SnapshotSettings, reach
from rowcall.dbt_project.layout import lay_out
from rowcall.dbt_project.macros import Macros
from rowcall.dbt_project.observations import Undeclared
from rowcall.dbt_project.profile import DbtProfile
from rowcall.dbt_project.project import DbtProject, environment_names
from rowcall.dbt_project.rebuilding import may_take_several_builds, rebuild_every

if TYPE_CHECKING:
    from dbt.contracts.graph.manifest import Manifest

_KINDS = ("source", *STORED, "function", *TESTS)
_VAR = re.compile(r"\bvar\s*\(")
_META = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted")


def parse_graph(
    project: Project, dbt: DbtProject, profile: DbtProfile, database: str, undeclared: Mapping[str, Undeclared]
) -> Graph:
    """Has dbt parse the project. `database` is the target's own."""
    dbt.write_profile(project, profile)
    dbt.install_packages()
    return read_graph(project, dbt.manifest, pipeline_members(project, dbt), database, undeclared)


def read_graph(
    project: Project,
    manifest: "Manifest",
    members: Mapping[str, Collection[str]],
    database: str,
    undeclared: Mapping[str, Undeclared],
) -> Graph:
    """`members` are those of the pipelines that selectors name. `database` is the target's own.

    Each relation that a node was seen to read, by `undeclared`, becomes one of its sources.
    """
    everything: dict[str, Any] = {**manifest.sources, **manifest.nodes, **manifest.functions, **manifest.unit_tests}
    found = {id: node for id, node in everything.items() if node.resource_type in _KINDS and node.config.enabled}
    reader = _Reader(project, manifest, Macros(manifest), database)
    nodes = {id: reader.node(node, found, undeclared.get(id, Undeclared())) for id, node in found.items()}
    for id in sorted(undeclared.keys() & nodes.keys()):
        _add_observed_sources(nodes, nodes[id], undeclared[id], getattr(found[id], "raw_code", ""))
    logs = {table for each in undeclared.values() for table in each.writes}
    nodes |= {id: replace(n, is_log=True) for id, n in nodes.items() if n.kind == "model" and n.home in logs}
    _link_sources(nodes)
    try:
        order = list(TopologicalSorter({id: node.parents for id, node in nodes.items()}).static_order())
    except CycleError as error:
        raise RowcallError(f"The dbt models form a cycle: {' -> '.join(error.args[1])}") from None
    return lay_out(Graph(nodes[id] for id in order), manifest, members, has_layers=project.has_rowcall_layout)


@dataclass
class _Reader:
    project: Project
    manifest: "Manifest"
    macros: Macros
    database: str

    def node(self, node: Any, others: Collection[str], undeclared: Undeclared) -> Node:
        kind, home = str(node.resource_type), _home(node, self.database)
        materialized = getattr(node.config, "materialized", None)
        options = (node.config.meta or {}).get("rowcall") or {}
        key = getattr(node.config, "unique_key", None) or ()
        version = f".v{node.version}" if kind == "model" and node.version and not node.is_latest_version else ""
        called, named = ("", "") if kind == "source" else (self.macros.called(node), self.macros.named(node))
        config = node.config.to_dict()
        text = f"{getattr(node, 'raw_code', '')}{called}{named}{config}{getattr(node, 'test_metadata', '')}"
        reads_variables = bool(_VAR.search(text))
        unobservable = undeclared.unobservable
        if kind in STORED and self.macros.is_own_materialization(materialized):
            unobservable = "Rowcall cannot tell what its materialization reads"
        sql = [getattr(node, "raw_code", ""), called + named, getattr(node, "test_metadata", "")]
        sql += [config.get(name) for name in ("where", "pre-hook", "post-hook", "incremental_predicates")]
        period, reason = rebuild_every(node, options.get("rebuild_every"), "\n".join(map(str, sql)), unobservable)
        return Node(
            id=node.unique_id,
            name=f"{node.source_name}.{node.name}" if kind == "source" else node.name + version,
            kind=kind,
            parents=tuple(dict.fromkeys(id for id in node.depends_on_nodes if id in others)),
            code=self._code(node, called + named, config, text, reads_variables=reads_variables),
            declarations=_declarations(node) if kind in STORED else "",
            home=home,
            sql_name=node.relation_name if home else "",
            relation=home,
            materialized=materialized,
            unique_key=tuple([key] if isinstance(key, str) else key),
            attached_to=getattr(node, "attached_node", None),
            refresh_on_edit=kind == "seed" or (materialized == "incremental" and bool(options.get("refresh_on_edit"))),
            can_be_refreshed=getattr(node.config, "full_refresh", None) is not False,
            snapshot=_snapshot_settings(node.config) if kind == "snapshot" else None,
            rebuild_every=period,
            rebuild_reason=reason,
            context="" if kind == "source" else self._context(self.macros.words(node), text),
            may_take_several_builds=may_take_several_builds(node, called + named),
            reads_variables=reads_variables,
            compute=config.get("snowflake_warehouse"),
            event_time=config.get("event_time"),
            batch_size=config.get("batch_size") if config.get("incremental_strategy") == "microbatch" else None,
            reads_itself=undeclared.reads_itself and materialized == "table",
        )

    def _code(self, node: Any, macros: str, config: object, text: str, *, reads_variables: bool) -> str:
        if node.resource_type == "source":
            return digest(node.relation_name)
        # dbt's own checksum of a large seed is only its path.
        seed = Path(node.root_path, node.original_file_path).read_bytes() if node.resource_type == "seed" else b""
        return digest(
            [getattr(node, "raw_code", None), macros, config, getattr(node, "relation_name", None)],
            node.checksum if node.resource_type == "unit_test" else hashlib.sha256(seed).hexdigest(),
            self._variables if reads_variables else None,
            {name: value for name, value in self.manifest.env_vars.items() if name in text},
        )

    def _context(self, words: Collection[str], text: str) -> str:
        """Through `context` Jinja can run any macro, and through `graph` it can read the whole project."""
        return digest(
            self._any_macro if "context" in words else self._for_every_node,
            self._project_digest if "graph" in words else None,
            _environment(text),
        )

    @cached_property
    def _for_every_node(self) -> str:
        return self._with_settings(self.macros.for_every_node())

    @cached_property
    def _any_macro(self) -> str:
        return self._with_settings(self.macros.for_every_node() + self.macros.all())

    def _with_settings(self, text: str) -> str:
        return digest(text, self._variables if _VAR.search(text) else None, _environment(text))

    @cached_property
    def _project_digest(self) -> str:
        return DbtProject.of(self.project).digest()

    @cached_property
    def _variables(self) -> object:
        dbt = DbtProject.of(self.project)
        given = [each for each in (self.project.dbt_vars, read_mapping(dbt.folder / VARIABLES_FILE)) if each]
        own = dbt.settings.get("vars") or {}
        return [own, *given] if given else own


def _environment(text: str) -> dict[str, str | None]:
    return {name: os.environ.get(name) for name in sorted(environment_names(text))}


def _add_observed_sources(nodes: dict[str, Node], reader: Node, undeclared: Undeclared, raw_code: str) -> None:
    """After an edit, only those that its code still names count, so that one that fails cannot hold it up."""
    spellings = {node.home: node.sql_name for node in nodes.values() if node.kind == "source" and node.is_named}
    reads = {
        f"source.rowcall.observed.{read.relation}": read
        for read in undeclared.reads
        if undeclared.code == reader.code or read.relation.name in raw_code.lower()
    }
    for id, read in reads.items():
        table, sql = read.relation, spellings.get(read.relation, read.sql)
        source = Node(id, str(table), "source", (), code=digest(sql), home=table, sql_name=sql, relation=table)
        nodes[id] = replace(source, is_observed=True)
    consulted = frozenset(id for id, read in reads.items() if not read.is_queried)
    nodes[reader.id] = replace(reader, parents=(*reader.parents, *reads), consulted=consulted)


def _snapshot_settings(config: Any) -> SnapshotSettings:
    names = config.snapshot_meta_column_names
    return SnapshotSettings(
        is_dated_by_its_runs=config.strategy == "check" and not config.updated_at,
        updated_at=config.updated_at,
        check_cols=None if config.check_cols == "all" else tuple(config.check_cols or ()),
        valid_to_current=config.dbt_valid_to_current,
        meta_columns=tuple((name, folded_name(str(getattr(names, name, None) or name))) for name in _META),
        asks_to_be_transient=bool(config.get("transient")),
    )


def _home(node: Any, database: str) -> Relation | None:
    if node.resource_type not in ("source", *STORED) or getattr(node.config, "materialized", None) == "ephemeral":
        return None
    other = folded_name(str(node.database or database))
    names = (folded_name(name) for name in (node.schema, node.identifier))
    return Relation(next(names), next(names), "" if other == database else other)


def _link_sources(nodes: dict[str, Node]) -> None:
    """A source that names a seed's or model's table is that node's child, unless the node is made from it."""
    makers = {node.home: node.id for node in nodes.values() if node.home and node.kind != "source"}
    for source in [node for node in nodes.values() if node.kind == "source" and node.home in makers]:
        if source.home and source.id not in reach([makers[source.home]], lambda id: nodes[id].parents):
            nodes[source.id] = replace(source, parents=(makers[source.home],))


def _declarations(node: Any) -> str:
    has_contract = node.config.contract.enforced
    if not (has_contract or any((node.config.persist_docs or {}).values())):
        return ""
    columns = [(c.name, c.description, c.data_type, c.constraints) for c in node.columns.values()]
    return digest(node.description, columns, getattr(node, "constraints", None))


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
