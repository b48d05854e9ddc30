"""Turns a dbt project's profile into the targets of rowcall.yml, with every secret in a variable."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rowcall.config.profile import Place, is_secret, map_values, variable_name
from rowcall.config.warehouse import DatabricksSettings, DuckDBSettings, SnowflakeSettings, WarehouseSettings
from rowcall.core.errors import SettingsError
from rowcall.core.wording import listed
from rowcall.dbt_project.files import DbtFolder, read_mapping, render

_KINDS: dict[str, type[WarehouseSettings]] = {
    "duckdb": DuckDBSettings,
    "snowflake": SnowflakeSettings,
    "databricks": DatabricksSettings,
}
_REQUIRED = {"snowflake": ("database", "schema"), "databricks": ("catalog", "schema")}
_ONLY_ROWCALLS = {"credentials", "folder", "lease_timeout", "network_timeout", "profile", "schema_name"}
_PATHS = ("path", "private_key_path")
_PASSWORDS = ("password", "private_key_passphrase", "secret", "client_secret", "token")
"""YAML reads one that is all digits as a number."""
_ENV_VAR = re.compile(
    r"""\{\{\s*env_var\(\s*(['"])(?P<name>\w+)\1\s*(?:,\s*(?:(['"])(?P<text>[^'"}\\]*)\3|(?P<number>\d+))\s*)?\)"""
    r"\s*(?:\|\s*(?:as_text|string|(?P<typed>as_number|as_bool|as_native|int))\s*)*\}\}"
)


@dataclass
class Adoption:
    targets: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The default comes first."""
    secrets: dict[str, str] = field(default_factory=dict)
    """Variables that the targets name, and that must stay out of git."""
    notes: list[str] = field(default_factory=list)


def find_profiles(project: Path, given: Path | None) -> Path:
    """Where dbt would look when run in the project, and then in the folder that the command was typed in."""
    named = given or _option("PROFILES_DIR")
    folders = [Path(named).expanduser()] if named else [project, Path.cwd(), Path.home() / ".dbt"]
    if found := next((path for folder in folders if (path := folder / "profiles.yml").is_file()), None):
        return found
    where = " or ".join(dict.fromkeys(str(folder.resolve()) for folder in folders))
    raise SettingsError(f"There is no profiles.yml in {where}. Name its folder with `--profiles-dir`.")


def read_targets(project: DbtFolder, profiles: Path, root: Path, default: str | None) -> Adoption:
    """`root` is where rowcall.yml will be. An output that Rowcall cannot use is left out, unless it is the default."""
    name = _option("PROFILE") or project.setting("profile", "")
    profile = read_mapping(profiles).get(name)
    if not isinstance(profile, dict) or not isinstance(profile.get("outputs"), dict):
        raise SettingsError(f"{profiles} has no profile {name!r} with `outputs`. Check `profile` in dbt_project.yml.")
    outputs = {str(target): output for target, output in profile["outputs"].items()}
    default = default or _option("TARGET") or str(render(profile.get("target", "default"), {}))
    if default not in outputs:
        raise SettingsError(f"The profile {name} has no output {default!r}. Give `--target`: {listed([*outputs])}.")
    adoption = Adoption()
    for target in dict.fromkeys([default, *outputs]):
        converter = _Converter(target, project.path, root)
        try:
            adoption.targets[target] = {"warehouse": converter.warehouse(outputs[target])}
        except SettingsError as error:
            if target == default:
                other = " `--target` chooses another output." if len(outputs) > 1 else ""
                raise SettingsError(f"The output {target} of {profiles} cannot be used: {error}{other}") from None
            adoption.notes.append(f"The output {target} is left out: {error}")
        else:
            adoption.secrets |= converter.secrets
            adoption.notes += converter.notes
    adoption.notes += _shared_databases(adoption.targets)
    return adoption


def _option(name: str) -> str | None:
    return os.environ.get(f"DBT_ENGINE_{name}") or os.environ.get(f"DBT_{name}")


def _shared_databases(targets: dict[str, dict[str, Any]]) -> list[str]:
    users = defaultdict(list)
    for name, target in targets.items():
        users[
            tuple(
                str(target["warehouse"].get(key)).lower() for key in ("path", "account", "database", "host", "catalog")
            )
        ].append(name)
    return [
        f"The targets {listed(names)} have the same database, which holds one ledger. Rowcall builds one of them "
        "there: run it on production only, or give each a database of its own."
        for names in users.values()
        if len(names) > 1
    ]


class _Converter:
    def __init__(self, target: str, project: Path, root: Path) -> None:
        self._target, self._project, self._root = target, project, root
        self.secrets: dict[str, str] = {}
        self.notes: list[str] = []

    def warehouse(self, output: Any) -> dict[str, Any]:
        kind = str(render(output.get("type"), {})) if isinstance(output, dict) else None
        if kind not in _KINDS:
            raise SettingsError(f"its type is {kind}, and Rowcall works with DuckDB, Snowflake and Databricks.")
        given = {"threads": 1} | {str(key): value for key, value in output.items() if value not in (None, "")}
        if kind == "duckdb":
            given = self._on_a_file({"schema": "main"} | given)
        if kind == "databricks" and "database" in given:  # It is another name for the catalog.
            given["catalog"] = given.pop("database")
        if missing := [name for name in _REQUIRED.get(kind, ()) if name not in given]:
            raise SettingsError(f"it has no {missing[0]}.")
        own = [name for name in ("schema", *_KINDS[kind].model_fields) if name in given and name not in _ONLY_ROWCALLS]
        settings = {"type": kind} | {name: self._value((name,), given[name], True) for name in own if name != "type"}
        if others := {name: value for name, value in given.items() if name not in own}:
            settings["profile"] = map_values(others, lambda place, value: self._value(place, value, False))
        self._start_paths_at_the_project(settings)
        self._check(_KINDS[kind], settings)
        return settings

    def _on_a_file(self, output: dict[str, Any]) -> dict[str, Any]:
        path = str(output.get("path", ":memory:"))
        if not _ENV_VAR.search(path) or all(m["name"] in os.environ or _default(m) for m in _ENV_VAR.finditer(path)):
            path = str(render(path, {}))
        if path.startswith(":memory:") or not path:
            raise SettingsError("its database is in memory, where nothing can be published. Give it a `path`.")
        if re.match(r"\w\w+:", path) or output.get("is_ducklake") or output.get("remote"):
            raise SettingsError("its database is no DuckDB file on this machine, which Rowcall needs for its ledger.")
        is_implied = output.get("database") == Path(path).stem
        return {name: value for name, value in output.items() if name != "database" or not is_implied}

    def _value(self, place: Place, value: Any, has_type: bool) -> Any:
        """`has_type`: Rowcall knows the setting, and so reads a variable's text as a number if it is one."""
        if not isinstance(value, str):
            return self._hidden(place, str(value)) if type(value) is int and place[-1] in _PASSWORDS else value
        calls, rest = list(_ENV_VAR.finditer(value)), _ENV_VAR.sub("\0", value)
        is_plain = not re.search(r"\{[{%#]|\$\{", rest) and (has_type or not any(call["typed"] for call in calls))
        if is_plain and not (rest.strip("\0") and is_secret(place, rest)):
            return _ENV_VAR.sub(lambda call: self._reference(place, call, value), value)
        rendered = render(value, {})
        if rendered != value:
            self.notes.append(f"{'.'.join(place)} of {self._target} was worked out once, and now stays as it is.")
        is_hidden = isinstance(rendered, str) and (
            is_secret(place, rendered) or "DBT_ENV_SECRET" in value or "${" in rendered
        )
        return self._hidden(place, rendered) if is_hidden else rendered

    def _reference(self, place: Place, call: re.Match[str], value: str) -> str:
        default = _default(call)
        if default and is_secret(place, _ENV_VAR.sub(lambda each: _default(each) or "\0", value)):
            self.secrets[call["name"]] = default  # The environment still overrules it.
            return f"${{{call['name']}}}"
        return f"${{{call['name']}{'' if default is None else f':-{default}'}}}"

    def _hidden(self, place: Place, value: str) -> str:
        variable = variable_name("ROWCALL", self._target, *place)
        self.secrets[variable] = value
        return f"${{{variable}}}"

    def _start_paths_at_the_project(self, settings: dict[str, Any]) -> None:
        """A profile's relative paths start at the dbt project, and those of rowcall.yml at its own folder."""
        for name in _PATHS:
            path = str(settings.get(name, "/"))
            if self._project != self._root and not path.startswith(("/", "~")):
                if "${" in path:  # It may turn out absolute.
                    settings["folder"] = relative_path(self._project, self._root)
                else:
                    settings[name] = relative_path(self._project / path, self._root)

    def _check(self, kind: type[WarehouseSettings], settings: dict[str, Any]) -> None:
        """What a variable holds is checked when the target is used."""
        try:
            kind.model_validate(settings)
        except ValidationError as error:
            for problem in error.errors():
                place = ".".join(map(str, problem["loc"]))
                if "${" not in str(settings.get(place) if place else settings):
                    message = problem["msg"].removeprefix("Value error, ")
                    raise SettingsError(f"{place}: {message}.".removeprefix(": ")) from None


def _default(call: re.Match[str]) -> str | None:
    return call["number"] or call["text"]


def relative_path(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()
