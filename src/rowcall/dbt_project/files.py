"""The files of a dbt project that dbt reads, found without starting it."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from rowcall.core.errors import SettingsError

_LOCK_FILE = "package-lock.yml"
PACKAGE_FILES = ("packages.yml", "dependencies.yml", _LOCK_FILE)
VARIABLES_FILE = "vars.yml"
_ROOT_FILES = ("dbt_project.yml", VARIABLES_FILE, *PACKAGE_FILES, "selectors.yml", "catalogs.yml", ".dbtignore")
_CODE = {".sql", ".py", ".yml", ".yaml", ".md", ".jinja", ".jinja2", ".j2"}
_PATHS = {
    "model-paths": ("models", _CODE),
    "macro-paths": ("macros", _CODE),
    "snapshot-paths": ("snapshots", _CODE),
    "analysis-paths": ("analyses", _CODE),
    "function-paths": ("functions", _CODE),
    "seed-paths": ("seeds", {*_CODE, ".csv"}),
    "test-paths": ("tests", {*_CODE, ".csv"}),
    "docs-paths": (None, {".md"}),
}
_OLD_NAMES = {"model-paths": "source-paths", "seed-paths": "data-paths"}


@dataclass(frozen=True)
class DbtFolder:
    """A project's or a package's."""

    path: Path
    variables: Mapping[str, Any]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The settings of dbt_project.yml, with their Jinja unrendered."""
        return read_mapping(self.path / "dbt_project.yml")

    def setting(self, name: str, default: str) -> str:
        return str(render(self.settings.get(name) or default, self.variables))

    def paths(self, name: str) -> list[Path]:
        """The folders of a setting such as `model-paths`."""
        default = [folder for folder in _PATHS[name][:1] if folder]
        given = self.settings.get(name, self.settings.get(_OLD_NAMES.get(name, name), default))
        return [self.path / str(render(path, self.variables)) for path in given] if isinstance(given, list) else []

    def read_folders(self) -> list[Path]:
        return [path for name in _PATHS for path in self.paths(name)]

    @property
    def packages_dir(self) -> Path:
        return self.path / self.setting("packages-install-path", "dbt_packages")

    def installed_packages(self) -> list["DbtFolder"]:
        return [DbtFolder(file.parent, self.variables) for file in sorted(self.packages_dir.glob("*/dbt_project.yml"))]

    def files(self) -> Iterator[Path]:
        """Its own, and not its packages'."""
        yield from filter(Path.is_file, (self.path / name for name in _ROOT_FILES))
        for name, (_, suffixes) in _PATHS.items():
            for folder in self.paths(name):
                yield from (path for path in _walk(folder) if path.suffix.lower() in suffixes)

    def may_read(self, path: Path) -> bool:
        """Whether a file would count for its `digest`, if it were there."""
        folders = (folder for name in _PATHS if path.suffix.lower() in _PATHS[name][1] for folder in self.paths(name))
        return path in (self.path / name for name in _ROOT_FILES if name != _LOCK_FILE) or any(
            map(path.is_relative_to, folders)
        )

    def digest(self) -> str:
        """Of its own files. dbt writes the packages' lock file by itself, so that is left out."""
        return files_digest(self.path, (path for path in self.files() if path.name != _LOCK_FILE))

    def last_touched(self) -> float:
        """When one of its files was last written, copied, added or removed, in seconds since 1970."""
        folders = (Path(parent) for folder in self.read_folders() for parent, _, _ in os.walk(folder))
        return max(path.stat().st_ctime for path in (*self.files(), *folders))


def read_mapping(path: Path) -> dict[str, Any]:
    """Empty if there is no such file. The parser's own message would quote a line, which may hold a secret."""
    try:
        document = yaml.safe_load(path.read_bytes()) or {}
    except FileNotFoundError:
        return {}
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise SettingsError(f"{path} is not valid YAML{f' at line {mark.line + 1}' if mark else ''}.") from None
    if not isinstance(document, dict):
        raise SettingsError(f"{path} is not valid: it must hold names with their values.")
    return document


def render(value: Any, variables: Mapping[str, Any]) -> Any:
    """A setting's value, with its Jinja rendered as dbt would."""
    if not isinstance(value, str) or not ("{{" in value or "{%" in value):
        return value
    from dbt.config.renderer import ProfileRenderer
    from dbt_common.context import set_invocation_context
    from dbt_common.exceptions import DbtRuntimeError

    set_invocation_context(os.environ)
    try:
        return ProfileRenderer(dict(variables)).render_value(value)
    except DbtRuntimeError as error:
        raise SettingsError(f"A setting of the dbt project cannot be read: {error.msg}") from None


def files_digest(root: Path, files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        digest.update(os.fsencode(os.path.relpath(path, root)) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _walk(folder: Path) -> Iterator[Path]:
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        is_skipped = real in seen or "pyvenv.cfg" in names
        seen.add(real)
        folders[:] = [] if is_skipped else sorted(set(folders) - {".git", ".rowcall"})
        if not is_skipped:
            yield from filter(Path.is_file, (Path(parent, name) for name in sorted(names) if name[0] not in ".#~"))
