"""Adds a source to a project, or tables to a source. Nothing is written until all of it is known."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rowcall.config.base import RawSchema
from rowcall.config.project import Project
from rowcall.config.read import FILE_NAME
from rowcall.core.errors import SettingsError
from rowcall.core.names import DELETED, raw_schema
from rowcall.core.wording import listed
from rowcall.scaffold.declared import Declared, read_declared
from rowcall.scaffold.models import dbt_files
from rowcall.scaffold.secrets import keep_secrets
from rowcall.scaffold.yaml_text import with_items, with_source
from rowcall.sources.kinds import kind_of_url, open_source
from rowcall.sources.proposal import Proposal, TableProposal

_NAME = re.compile(r"[a-z][a-z0-9_]*")


@dataclass(frozen=True)
class Addition:
    proposal: Proposal
    files: list[Path]
    """Of the dbt project: those that were written or added to."""
    is_new_source: bool


def add_source(
    project: Project,
    name: str,
    url: str | None = None,
    credentials: str | None = None,
    schema: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Addition:
    """A url written as `${VAR}` stays that way. A source that exists gets the tables that it lacks.

    `settings` are the user's own, for the source and for each new table.
    """
    if not _NAME.fullmatch(name):
        raise SettingsError("A source's name has lower-case letters, digits and _, and starts with a letter.")
    variable = re.fullmatch(r"\$\{(\w+)\}", url or "")
    if variable and not (url := os.environ.get(variable[1], "")):
        raise SettingsError(f"{variable[1]} is not set, in the environment or in .env.")
    settings_file = project.root / FILE_NAME
    text = settings_file.read_bytes().decode("utf-8-sig")
    if is_new := name not in project.sources:
        if not url:
            raise SettingsError(f"{FILE_NAME} has no source {name} yet. Give its URL.")
        kind, place = kind_of_url(url), (project, name, url, credentials)
        proposal = kind.propose_with(*place, settings) if settings else kind.propose(*place)
        if variable:
            proposal = replace(proposal, settings=proposal.settings | {"url": variable[0]}, secrets={})
        declared = read_declared(project, [name, raw_schema(name), *map(re.escape, filter(None, [schema]))])
        proposal = _as_declared(name, _in_schema(name, proposal, schema, declared), declared)
        given = proposal.settings.get("schema")
        text = with_source(text, name, proposal.settings | {"tables": _table_settings(proposal)})
    else:
        source = open_source(project, name)
        if credentials or schema or (url and not source.is_at(url)):
            raise SettingsError(
                f"{FILE_NAME} has a source {name} already. Choose another name, or give the name alone to add the "
                "tables that it lacks."
            )
        proposal = source.propose_more_with(settings) if settings else source.propose_more()
        given = source.settings.schema_name
        declared = read_declared(project, [name, *project.raw_schemas(name)])
        proposal = _as_declared(name, proposal, declared, taken={table.name for table in source.declared_tables})
        if not source.lists_its_tables:  # It takes each table by itself, so only dbt can lack one.
            known = {table.relation for table in declared.tables}
            proposal = Proposal({}, [table for table in proposal.tables if table.relation not in known])
        elif proposal.tables:
            text = with_items(text, ("sources", name, "tables"), _table_settings(proposal), FILE_NAME)
    files = dbt_files(project, name, _first_schema(name, given), proposal.tables, declared)

    if proposal.secrets:
        keep_secrets(project.root, proposal.secrets, is_adopted=not project.has_rowcall_layout)
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
    settings_file.write_bytes(text.encode())
    return Addition(replace(proposal, notes=proposal.notes + _notes(name, proposal, declared)), list(files), is_new)


def _first_schema(name: str, setting: str | dict[str, str] | None) -> str:
    """That of the dbt source which has the source's own name. `setting` is its `schema`."""
    return next(iter(setting.values())) if isinstance(setting, dict) and setting else str(setting or raw_schema(name))


def _table_settings(proposal: Proposal) -> dict[str, Any]:
    return {table.name: table.settings for table in proposal.tables}


def _in_schema(name: str, proposal: Proposal, schema: str | None, declared: Declared) -> Proposal:
    """Puts the tables into the schema that was asked for, or else into that of the dbt source of the same name."""
    theirs = declared.of_source(name)[:1]
    if theirs and (place := theirs[0].relation).database:
        raise SettingsError(
            f"The dbt source {name} is in the database {place.database}, and Rowcall loads into the target's own. "
            "Take `database` out of that source, or choose another name."
        )
    if theirs and schema and schema.lower() != place.schema:
        raise SettingsError(f"The dbt source {name} reads the schema {place.schema}. Leave `--schema` out.")
    default = raw_schema(name)
    try:
        wanted: str = TypeAdapter(RawSchema).validate_python(place.schema if theirs else schema or default)
    except ValidationError as error:
        raise SettingsError(f"The source's schema: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None
    schemas = {table.relation.schema: wanted + table.relation.schema.removeprefix(default) for table in proposal.tables}
    setting: object = wanted
    if len(schemas) == 1 and default not in schemas and (theirs or schema):  # One Postgres schema, and not `public`.
        schemas, setting = dict.fromkeys(schemas, wanted), {proposal.tables[0].name.partition(".")[0]: wanted}
    elif wanted == default:
        return proposal
    tables = [replace(t, relation=replace(t.relation, schema=schemas[t.relation.schema])) for t in proposal.tables]
    return replace(proposal, settings=proposal.settings | {"schema": setting}, tables=tables)


def _as_declared(name: str, proposal: Proposal, declared: Declared, taken: set[str] | None = None) -> Proposal:
    """Gives a table of files the `identifier` under which the dbt source knows it. `taken` are the source's names."""
    identifiers = {table.name.lower(): table.relation.name for table in declared.of_source(name)}
    names = {table.relation.name for table in proposal.tables} | (taken or set())

    def renamed(table: TableProposal) -> TableProposal:
        wanted = identifiers.get(table.relation.name, table.relation.name)
        if wanted in names or not (table.has_any_name and _NAME.fullmatch(wanted)):
            return table
        return replace(table, name=wanted, relation=replace(table.relation, name=wanted))

    return replace(proposal, tables=list(map(renamed, proposal.tables)))


def _notes(name: str, proposal: Proposal, declared: Declared) -> list[str]:
    relations, notes = {table.relation for table in proposal.tables}, []
    if readers := sorted({m for t in declared.tables if t.relation in relations for m in t.readers_of_deleted_rows}):
        notes.append(
            f"A deleted row stays, marked. Unless a later model does, add `where not {DELETED}` to {listed(readers)}."
        )
    names = {relation.name for relation in relations}
    alike = [table for table in declared.tables if table.name in names and table.relation not in relations]
    for source in sorted({table.source for table in alike}):
        tables = listed([str(table.relation) for table in alike if table.source == source])
        advice = "Change its `identifier`" if source.lower() == name else "Give this source that `schema`"
        notes.append(f"The dbt source {source} reads {tables}, which this does not load. {advice} if it should.")
    return notes
