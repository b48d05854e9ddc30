"""What a dbt project says of its own nodes: their roles, their tested keys and the findings that they allow."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from rowcall.config.audit import Allowance
from rowcall.core.errors import RowcallError
from rowcall.core.names import folded_name
from rowcall.dbt_project.graph import reach
from rowcall.dbt_project.project import DbtProject

# Tests of a key, in dbt itself, in Rowcall's template and in the usual packages, with the argument that holds it.
_KEY_TESTS = {
    "unique": "column_name",
    "unique_key": "columns",
    "unique_combination_of_columns": "combination_of_columns",
    "expect_column_values_to_be_unique": "column_name",
    "expect_compound_columns_to_be_unique": "column_list",
}
_WRITING = re.compile(r"\b(delete|insert|update|merge|truncate)\s|\{\{\s*\w[\w.]*\s*\(", re.IGNORECASE)
"""What a macro does cannot be told."""


@dataclass(frozen=True)
class Key:
    test_id: str
    columns: tuple[str, ...]
    """Or expressions, as the test gives them."""


@dataclass(frozen=True)
class Declared:
    keys: tuple[Key, ...]
    references: frozenset[str]
    """The nodes that a relationships test ties it to, in either direction."""
    allowances: tuple[Allowance, ...]
    is_sql: bool
    is_preparation: bool
    """A staging or intermediate model of the project's own."""
    is_exposed: bool
    is_elsewhere: bool
    """A source in another database, or in files."""
    is_of_a_package: bool = False
    foreign_keys: frozenset[tuple[str, str]] = frozenset()
    """By its relationships tests: a column, and the node that it refers to."""
    unique_key: tuple[str, ...] = ()
    """By which dbt matches a snapshot's or an incremental model's new rows to its stored ones."""
    has_writing_hook: bool = False
    has_contract: bool = False
    column_types: tuple[tuple[str, str | None], ...] = ()
    """The columns that its YAML lists, each with its `data_type`."""
    loaded_at_field: str | None = None


def read_declared(dbt: DbtProject) -> Mapping[str, Declared]:
    manifest = dbt.manifest
    keys, references, foreign_keys = defaultdict(list), defaultdict(set), defaultdict(set)
    for test in manifest.nodes.values():
        if not (metadata := getattr(test, "test_metadata", None)) or not test.config.enabled:
            continue
        arguments = {**metadata.kwargs, **(metadata.kwargs.get("arguments") or {})}
        columns = arguments.get(_KEY_TESTS.get(metadata.name, ""))
        if columns and not test.config.where:
            listed = tuple(map(str, columns)) if isinstance(columns, list) else (str(columns),)
            keys[test.attached_node].append(Key(test.unique_id, listed))
        for id in test.depends_on_nodes if metadata.name.startswith("relationships") else ():
            references[id].update(test.depends_on_nodes)
            if id != test.attached_node and test.attached_node:
                foreign_keys[test.attached_node].add((folded_name(str(arguments.get("column_name"))), id))
    readers = (*manifest.exposures.values(), *manifest.semantic_models.values())
    exposed = {id for reader in readers for id in reader.depends_on_nodes}
    databases = {str(node.database).lower() for node in manifest.nodes.values()}
    return {
        id: Declared(
            keys=tuple(keys[id]),
            references=frozenset(references[id] - {id}),
            allowances=_allowances(node),
            is_sql=str(getattr(node, "language", "sql")) == "sql",
            is_preparation=node.package_name == manifest.metadata.project_name and _is_preparation(node),
            is_exposed=id in exposed,
            is_elsewhere=str(node.database).lower() not in databases or "external_location" in _meta(node),
            is_of_a_package=node.package_name != manifest.metadata.project_name,
            foreign_keys=frozenset(foreign_keys[id]),
            unique_key=_unique_key(node.config),
            has_contract=bool(getattr(getattr(node.config, "contract", None), "enforced", False)),
            column_types=tuple((folded_name(c.name), c.data_type) for c in node.columns.values()),
            loaded_at_field=getattr(node, "loaded_at_field", None),
            has_writing_hook=any(
                _WRITING.search(hook.sql)
                for kind in ("pre_hook", "post_hook")
                for hook in getattr(node.config, kind, ())
            ),
        )
        for id, node in {**manifest.sources, **manifest.nodes}.items()
    }


def declared_exposures(dbt: DbtProject) -> dict[str, list[str]]:
    """Gives the ids of the nodes that each exposure reads, itself or through metrics."""
    manifest = dbt.manifest
    between = {**manifest.metrics, **manifest.semantic_models}

    def reads(id: str) -> list[str]:
        return list(between[id].depends_on_nodes) if id in between else []

    return {
        exposure.name: sorted(reach(exposure.depends_on_nodes, reads) - between.keys())
        for exposure in manifest.exposures.values()
    }


def _meta(node: Any) -> dict[str, Any]:
    return {**getattr(node, "source_meta", {}), **node.meta, **(node.config.meta or {})}


def _allowances(node: Any) -> tuple[Allowance, ...]:
    """A check's name alone allows all of it."""
    given = (_meta(node).get("rowcall") or {}).get("allow") or []
    entries = given if isinstance(given, list) else [given]
    try:
        return tuple(Allowance.model_validate(e if isinstance(e, dict) else {"check": e}) for e in entries)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(["meta.rowcall.allow", *map(str, problem["loc"])])
        raise RowcallError(f"{node.name}: {place}: {problem['msg'].removeprefix('Value error, ')}.") from None


def _unique_key(config: Any) -> tuple[str, ...]:
    key = config.get("unique_key")
    if not key or config.get("incremental_strategy") in ("append", "microbatch", "insert_overwrite"):
        return ()
    return (key,) if isinstance(key, str) else tuple(key)


def _is_preparation(node: Any) -> bool:
    folders = set(PurePath(node.path).parts[:-1])
    is_named = re.match(r"(stg|int|base)_", node.name) and "marts" not in folders
    return node.resource_type == "model" and bool(folders & {"staging", "intermediate"} or is_named)
