"""The text of the dbt files for new raw tables: their source, and a tested staging view for each table."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from rowcall.config.project import Project
from rowcall.core.errors import SettingsError
from rowcall.core.names import snowflake_column, stored_name
from rowcall.dbt_project.project import DbtProject
from rowcall.scaffold.declared import Declared
from rowcall.scaffold.yaml_text import to_yaml, with_items
from rowcall.sources.proposal import TableProposal
from rowcall.warehouse.local import local_session

_RESERVED_ON_SNOWFLAKE = """
    account alter between by connect connection current current_date current_time current_timestamp current_user
    database delete drop exists following grant gscluster increment insert issue localtime localtimestamp minus of
    organization regexp revoke rlike row rows sample schema set start trigger try_cast update values view whenever
"""


def dbt_files(
    project: Project, source: str, schema: str, tables: list[TableProposal], declared: Declared
) -> dict[Path, str]:
    """The whole text of each file that is new or is added to. `schema` is the source's first.

    A table that a model already reads gets no staging model.
    """
    dbt = DbtProject.of(project).files
    folder = (dbt.paths("model-paths") or [dbt.path / "models"])[0] / "staging" / source
    files: dict[Path, str] = {}
    known = {table.relation: table for table in declared.tables}
    for table in tables:
        if not (found := known.get(table.relation)):
            name = _dbt_source(source, table.relation.schema, schema, declared)
            if any(other.name.lower() == table.relation.name for other in declared.of_source(name.lower())):
                continue  # Its `identifier` names another table, of which the user is told.
            _declare(files, folder, name, table, declared)
        elif found.readers:
            continue
        dbt_source, dbt_table = (found.source, found.name) if found else (name, table.relation.name)
        model = f"stg_{dbt_source}__{dbt_table}".lower()
        if model in declared.models or (folder / f"{model}.sql").exists():
            raise SettingsError(f"The dbt project has a model {model} already. Choose another name, or remove it.")
        own = [] if table.key else list(table.system_key)
        columns = [*map(_selected, table.columns), *own, "_fivetran_synced"]
        files[folder / f"{model}.sql"] = (
            "select\n" + ",\n".join(f"    {column}" for column in columns) + "\n"
            f"from {{{{ source('{dbt_source}', '{dbt_table}') }}}}\nwhere not _fivetran_deleted\n"
        )
        key = list(map(_staged, table.key)) or own
        properties = _model(model, table, key)
        # Only Rowcall's layout has the generic test of a key, and that quotes no name.
        if len(key) > 1 and (not project.has_rowcall_layout or not all(map(_is_plain, key))):
            del properties["data_tests"]
            for tests in dbt.paths("test-paths")[:1]:
                files.setdefault(tests / source / f"{model}_has_a_unique_key.sql", _key_test(model, key))
        _add_to(files, folder / "_models.yml", ("models",), properties)
    return files


def _dbt_source(source: str, schema: str, first: str, declared: Declared) -> str:
    """The name of the dbt source for a schema. Each further schema of a Postgres source needs one of its own."""
    name = source if schema == first else f"{source}_{schema.removeprefix(f'{first}_')}"
    there = [t.source for t in declared.tables if (t.relation.schema, t.relation.database) == (schema, "")]
    if ours := [other for other in there if other.lower() in (source, name)]:
        return ours[0]
    return f"{name}_{schema}" if declared.of_source(name) else name


def _declare(files: dict[Path, str], folder: Path, source: str, table: TableProposal, declared: Declared) -> None:
    """Enters a table in its dbt source. dbt lets a second file add to one that a package defines."""
    path = next((each.file for each in declared.tables if each.source == source and each.file), folder / "_sources.yml")
    text = files.get(path) or (path.read_bytes().decode("utf-8-sig") if path.exists() else "")
    if any(each.get("name") == source for each in (yaml.safe_load(text) or {}).get("sources") or ()):
        _add_to(files, path, ("sources", source, "tables"), _source_table(table))
    else:
        whole = {"name": source, "schema": table.relation.schema, "config": {"loaded_at_field": "_fivetran_synced"}}
        _add_to(files, path, ("sources",), whole | {"tables": [_source_table(table)]})


def _add_to(files: dict[Path, str], path: Path, place: tuple[str, ...], item: dict[str, Any]) -> None:
    if path in files or path.exists():
        files[path] = with_items(files.get(path) or path.read_bytes().decode("utf-8-sig"), place, [item], str(path))
    else:
        files[path] = to_yaml({place[0]: [item]})


def _key_test(model: str, key: list[str]) -> str:
    columns = ", ".join(map(_identifier, key))
    empty = "".join(f" or {_identifier(column)} is null" for column in key)
    return f"select {columns}\nfrom {{{{ ref('{model}') }}}}\ngroup by {columns}\nhaving count(*) > 1{empty}\n"


def _source_table(table: TableProposal) -> dict[str, Any]:
    """It lists the columns that rowcall.yml does not, so that `rowcall sandbox --empty` knows them all."""
    name, typed = table.relation.name, table.settings.get("columns", {})
    entry: dict[str, Any] = {"name": name}
    if not _is_plain(name):
        entry |= {"identifier": stored_name(name), "quoting": {"identifier": True}}
    columns = [{"name": column, "data_type": kind} for column, kind in table.columns.items() if column not in typed]
    return entry | ({"columns": columns} if columns else {})


def _model(name: str, table: TableProposal, key: list[str]) -> dict[str, Any]:
    grain = f", one for each {' and '.join(table.key)}" if table.key else ""
    model = {"name": name, "description": f"The live rows of {table.relation}{grain}."}
    if len(key) == 1:
        column: dict[str, Any] = {"name": key[0]} if _is_plain(key[0]) else {"name": stored_name(key[0]), "quote": True}
        return model | {"columns": [{**column, "data_tests": ["unique", "not_null"]}]}
    return model | {"data_tests": [{"unique_key": {"arguments": {"columns": key}}}]}


def _selected(column: str) -> str:
    """Where Snowflake must store a column under another name, the view gives it one name on every warehouse."""
    if snowflake_column(column) == column:
        return _identifier(column)
    on_snowflake, elsewhere = _identifier(snowflake_column(column)), _identifier(column)
    choice = f"{{% if target.type == 'snowflake' %}}{on_snowflake}{{% else %}}{elsewhere}{{% endif %}}"
    return f"{choice} as {_identifier(_staged(column))}"


def _staged(column: str) -> str:
    """Its name in the staging view. `current_date` gives `current_date_`."""
    return snowflake_column(column).removesuffix("_")


def _identifier(name: str) -> str:
    """Quoted only where it must be, and then by dbt, in the one spelling that finds it on every warehouse."""
    return name if _is_plain(name) else f"{{{{ adapter.quote({stored_name(name)!r}) }}}}"


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch(r"[a-z_][a-z0-9_]*", name)) and name not in _reserved()


@cache
def _reserved() -> set[str]:
    with local_session() as db:
        words = db.rows(
            "select keyword_name from duckdb_keywords() where keyword_category in ('reserved', 'type_function')"
        )
    return {word for (word,) in words} | set(_RESERVED_ON_SNOWFLAKE.split())
