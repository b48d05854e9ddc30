"""Finds and reads `rowcall.yml`. A mistake is reported by its place, never by its value."""

import os
import re
from pathlib import Path
from typing import Any

from dotenv import load_dotenv
from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import YAMLError

from rowcall.config.dbt import DbtSettings
from rowcall.config.project import Project, ProjectFile
from rowcall.config.secret_blocks import export_secrets
from rowcall.core.errors import SettingsError
from rowcall.core.names import LAYERS

FILE_NAME = "rowcall.yml"
SECRETS_FILE = Path(".rowcall", "secrets.env")
"""Where `rowcall init --dbt` and `rowcall add` keep an adopted project's."""
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_Place = tuple[str, ...]
_OPTIONAL = (("llm",), ("sources",), ("lakehouse",))


def find_root(start: Path | None = None) -> Path:
    """The nearest folder with a rowcall.yml, at or above `start`, ROWCALL_PROJECT or the current one."""
    start = (start or Path(os.environ.get("ROWCALL_PROJECT") or ".")).resolve()
    for folder in (start, *start.parents):
        if (folder / FILE_NAME).is_file():
            return folder
    raise SettingsError(f"There is no {FILE_NAME} in {start} or above it. `rowcall init DIR` makes a project.")


def read_project(target: str | None = None, start: Path | None = None, *, needs_sources: bool = True) -> Project:
    """Also puts the project's `.env` and the target's `secrets` into the environment, where the SDKs and dbt look.

    Without `needs_sources`, an unset variable of a source, a language model or a lakehouse counts as empty.
    """
    root = find_root(start)
    for file in (".env", SECRETS_FILE):
        load_dotenv(root / file, interpolate=False, encoding="utf-8-sig")
    document = _parse(root / FILE_NAME)
    name = _target_name(document, target or os.environ.get("ROWCALL_TARGET"))
    first = _target_name(document, None)
    blocks = own.get("secrets") if isinstance(own := document["targets"][name], dict) else None
    export_secrets(name, blocks, needs_server=needs_sources)
    _override_sources(document, name)
    unset: dict[_Place, str] = {}
    document = _substitute(document, (), unset)
    if not needs_sources:
        unset = {p: v for p, v in unset.items() if p[0] != "sources" and p[2:3] not in _OPTIONAL}
    if missing := [
        f"{'.'.join(place)}: {variable} is not set. Set it in the environment or .env, "
        f"or give a default: ${{{variable}:-value}}"
        for place, variable in unset.items()
        if place[:1] != ("targets",) or place[1:2] == (name,)
    ]:
        raise _error(missing)
    # Another target is checked too, unless it needs variables that this machine lacks.
    for place in unset:
        document["targets"].pop(place[1], None)
    try:
        settings = ProjectFile.model_validate(document)
    except ValidationError as error:
        raise _error([_describe(problem) for problem in error.errors()]) from None
    chosen = settings.targets[name]
    default = {"min_interval": chosen.warehouse.default_min_interval}
    sources = {n: s.model_copy(update=default) if s.min_interval is None else s for n, s in settings.sources.items()}
    warehouse = chosen.warehouse
    if not settings.dbt.has_rowcall_layout and "schema_name" not in warehouse.model_fields_set:
        if not warehouse.dbt_default_schema:
            raise _error([f"targets.{name}.warehouse.schema: this setting is required, as in a dbt profile"])
        warehouse = warehouse.model_copy(update={"schema_name": warehouse.dbt_default_schema})
    project = Project(
        root=root,
        target=name,
        warehouse=warehouse,
        llm=chosen.llm,
        sources=sources,
        enrichments=settings.enrichments,
        is_default_target=name == first,
        dbt=settings.dbt,
        pipelines=settings.pipelines,
        keep_publications=chosen.keep_publications,
        keep_daily=chosen.keep_daily,
        audit=settings.audit,
        lakehouse=chosen.lakehouse if chosen.lakehouse and chosen.lakehouse.url else None,
    )
    loaded = (name for name, source in sources.items() if source.is_loaded_by_rowcall and project.has_rowcall_layout)
    if in_a_layer := [name for name in loaded if set(project.raw_schemas(name)) & set(LAYERS)]:
        raise _error([f"sources.{name}.schema: dbt builds there, and could replace a raw table" for name in in_a_layer])
    for enrichment in project.enrichments:
        try:
            project.llm_of(enrichment)
        except ValidationError as error:
            raise _error(
                [f"enrichments.{enrichment}.llm: {_describe(each).lstrip(': ')}" for each in error.errors()]
            ) from None
    return project


def has_rowcall_layout(root: Path) -> bool:
    """As `Project.has_rowcall_layout`, on a machine that lacks the project's variables."""
    given = _substitute(_parse(root / FILE_NAME).get("dbt") or {}, (), {})
    try:
        return DbtSettings.model_validate(given).has_rowcall_layout
    except ValidationError as error:
        raise _error([f"dbt.{_describe(problem)}" for problem in error.errors()]) from None


def _parse(path: Path) -> dict[str, Any]:
    try:
        document = YAML(typ="safe").load(path)
    except YAMLError as error:
        # The parser's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        if isinstance(error, DuplicateKeyError):
            raise _error([f"{place}this key appears twice"]) from None
        raise _error([f"{place}not valid YAML. Check the indentation; quote values that hold * {{ or :"]) from None
    if not isinstance(document, dict) or not isinstance(document.get("targets"), dict) or not document["targets"]:
        raise _error(["targets: name at least one, such as `local: {warehouse: {type: duckdb}}`"])
    return document


def _target_name(document: dict[str, Any], wanted: str | None) -> str:
    names = list(document["targets"])
    if wanted and wanted not in names:
        raise SettingsError(f"{FILE_NAME} has no target {wanted!r}. Its targets: {', '.join(map(str, names))}.")
    return wanted or names[0]


def _override_sources(document: dict[str, Any], target: str) -> None:
    settings, sources = document["targets"][target], document.get("sources") or {}
    overrides = settings.get("sources") if isinstance(settings, dict) else None
    if isinstance(overrides, dict) and isinstance(sources, dict):
        if unknown := [name for name in overrides if name not in sources]:
            raise _error([f"targets.{target}.sources.{name}: there is no such source" for name in unknown])
        document["sources"] = _merged(sources, overrides)


def _merged(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: _merged(base.get(key), value) for key, value in override.items()}


def _substitute(value: Any, place: _Place, unset: dict[_Place, str]) -> Any:
    if isinstance(value, dict):
        return {str(key): _substitute(item, (*place, str(key)), unset) for key, item in value.items()}
    if isinstance(value, list):
        return [_substitute(item, place, unset) for item in value]

    def look_up(match: re.Match[str]) -> str:
        variable, default = match.groups()
        if variable not in os.environ and default is None:
            unset[place] = variable
        return os.environ.get(variable) or default or ""

    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value


def _describe(problem: ErrorDetails) -> str:
    parts = [str(part) for part in problem["loc"] if not str(part).startswith(("<", "["))]
    if parts[:1] == ["targets"] and parts[2:3] == ["warehouse"]:
        del parts[3:4]  # pydantic adds the warehouse's type to the place
    plain = {"extra_forbidden": "unknown setting", "missing": "this setting is required"}
    return f"{'.'.join(parts)}: {plain.get(problem['type']) or problem['msg'].removeprefix('Value error, ')}"


def _error(problems: list[str]) -> SettingsError:
    return SettingsError("\n".join(f"{FILE_NAME}: {problem}" for problem in problems))
