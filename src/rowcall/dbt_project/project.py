"""The project's dbt folder: its profile, its packages, and dbt's commands. dbt is imported only to be run."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from rowcall.config.profile import is_secret, map_values
from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.digest import digest
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.garbage_collection import preload
from rowcall.core.redact import with_detail
from rowcall.dbt_project.files import DbtFolder, files_digest
from rowcall.dbt_project.options import option_variables_ignored
from rowcall.dbt_project.packages import needs_deps, packages_digest
from rowcall.dbt_project.profile import DbtProfile
from rowcall.dbt_project.version_pointers import add_version_pointers

if TYPE_CHECKING:
    from dbt.contracts.graph.manifest import Manifest

_GENERATED = (
    "# Written by Rowcall from rowcall.yml, so that dbt also runs by hand. Change rowcall.yml, not this file.\n"
)
# While dbt parses it reads no row, so these names are the project's own.
_MISSING_NODE = re.compile(
    r"Compilation Error \w+ '[\w.]+' \([\w./ -]+\) depends on a (node|source) named '[\w.]+' which was not found"
)


@dataclass(frozen=True)
class DbtProject:
    folder: Path
    work_dir: Path
    """For the profile and dbt's artifacts. Each target has its own."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    """`dbt.vars` of rowcall.yml. They overrule those of dbt_project.yml."""
    target_digest: str = ""
    """Of the target's settings that a model can depend on."""

    @classmethod
    def of(cls, project: Project) -> "DbtProject":
        if not (project.dbt_dir / "dbt_project.yml").is_file():
            advice = "`rowcall init` makes one" if project.has_rowcall_layout else "Check `dbt.path` in rowcall.yml"
            raise SettingsError(f"There is no dbt project in {project.dbt_dir}. {advice}.")
        warehouse = project.warehouse
        plain = map_values(warehouse.profile, lambda place, value: None if is_secret(place, str(value)) else value)
        target = digest(project.target, warehouse.schema_name, plain)
        return cls(project.dbt_dir, project.state_dir / "dbt" / project.target, project.dbt_vars, target)

    @property
    def files(self) -> DbtFolder:
        return DbtFolder(self.folder, self.variables)

    @property
    def target_dir(self) -> Path:
        return self.work_dir / "target"

    @property
    def settings(self) -> dict[str, Any]:
        return self.files.settings

    @property
    def flags(self) -> list[str]:
        places = {"project-dir": self.folder, "profiles-dir": self.work_dir, "log-path": self.work_dir}
        quiet = ["--log-level", "none", "--log-level-file", "none", "--no-use-colors", "--no-write-json"]
        variables = ["--vars", yaml.safe_dump(dict(self.variables))] if self.variables else []
        return [*(part for flag, path in places.items() for part in (f"--{flag}", str(path))), *quiet, *variables]

    def write_profile(self, project: Project, profile: DbtProfile) -> None:
        target = project.target
        os.environ.update(profile.environment)
        name = self.files.setting("profile", "rowcall")
        text = _GENERATED + yaml.safe_dump({name: {"target": target, "outputs": {target: dict(profile.output)}}})
        self.work_dir.mkdir(parents=True, exist_ok=True)
        (self.work_dir / "profiles.yml").write_text(text, encoding="utf-8")
        if project.is_default_target and project.has_rowcall_layout:
            with suppress(OSError):  # A worker's copy of the project may be read-only.
                self._share_profile()

    def _share_profile(self) -> None:
        """Puts a copy where dbt looks when it is run by hand, unless the user keeps their own there."""
        shared = self.folder / "profiles.yml"
        if not shared.exists() or shared.read_text(encoding="utf-8").startswith(_GENERATED):
            shutil.copyfile(self.work_dir / "profiles.yml", shared)

    def digest(self) -> str:
        """Of all that can change what dbt builds: the files that it reads, its packages', and its variables."""
        root = self.files
        files = [path for folder in (root, *root.installed_packages()) for path in folder.files()]
        files += filter(Path.is_file, (folder / ".env" for folder in (self.folder, *self.folder.parents)))
        return digest(files_digest(self.folder, files), yaml.safe_dump(dict(self.variables)), self.target_digest)

    def install_packages(self) -> None:
        """Only if one is missing or out of date."""
        noted = self.work_dir.parent / "packages.digest"
        if needs_deps(self.files, noted.read_text(encoding="ascii") if noted.is_file() else None):
            progress.say("Installing dbt packages")
            self.invoke(["deps"])
        noted.parent.mkdir(parents=True, exist_ok=True)
        noted.write_text(packages_digest(self.files), encoding="ascii")

    @cached_property
    def manifest(self) -> "Manifest":
        """Parsed once, and shared by the layers of a build."""
        progress.say("Reading the dbt project")
        manifest: Manifest = self.invoke(["parse"])
        flags = self.settings.get("flags") or {}
        add_version_pointers(manifest, by_default=bool(flags.get("latest_version_pointer_enabled_by_default")))
        return manifest

    @property
    def variables_read(self) -> list[str]:
        """The names that the project reads from the environment."""
        configs = (str(node.config) for node in self.manifest.nodes.values())
        return sorted({*self.manifest.env_vars, *environment_names("".join([*self.code(), *configs]))})

    def count_models(self) -> int:
        return sum(node.resource_type == "model" for node in self.manifest.nodes.values())

    def code(self) -> tuple[str, str]:
        """Gives the unrendered code of its nodes, and that of its macros and its run's hooks."""
        nodes, macros = self.manifest.nodes.values(), self.manifest.macros.values()
        of_macros = [macro.macro_sql for macro in macros if not macro.package_name.startswith("dbt")]
        of_hooks = [node.raw_code for node in nodes if node.resource_type == "operation"]
        return "\n".join(n.raw_code for n in nodes if n.resource_type != "operation"), "\n".join(of_macros + of_hooks)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Surrounds every invocation of dbt. Relative paths start in the project, and no variable sets an option."""
        with chdir(self.folder), option_variables_ignored():
            yield

    def invoke(self, arguments: Sequence[str], manifest: "Manifest | None" = None) -> Any:
        """Runs dbt quietly. Nodes that fail are in the result; any other failure is raised."""
        has_place = arguments[0] == "deps" or "--target-path" in arguments
        place = [] if has_place else ["--target-path", str(self.target_dir)]
        runner = new_runner(manifest)
        with self.running():
            result = runner.invoke([*arguments, *place, *self.flags])
        if result.exception:
            raise dbt_error(arguments[0], result.exception)
        return result.result


def environment_names(code: str) -> list[str]:
    """Gives the variables that this Jinja reads. dbt lists only those that it reads while it parses."""
    return re.findall(r"\benv_var\s*\(\W*(\w+)", code)


def new_runner(manifest: "Manifest | None", *callbacks: Callable[[Any], None]) -> Any:
    """Returns a `dbtRunner` that gives its events to these callbacks and to the terminal."""
    preload("dbt.cli.main")
    from dbt.cli.main import dbtRunner

    return dbtRunner(manifest, [*callbacks, show_event])


def dbt_error(command: str, cause: BaseException) -> RowcallError:
    text, prefix = str(cause).strip(), f"dbt {command} failed: "
    if command == "parse" and _MISSING_NODE.fullmatch(" ".join(text.split())):
        return RowcallError(prefix + text)
    return RowcallError(with_detail(text, prefix))


def show_event(event: Any) -> None:
    """dbt's callback. Its log has macros' own words and whole errors, so it goes to no file and not to Prefect."""
    if event.info.level != "debug" and event.info.msg.strip():
        progress.terminal_log.info(event.info.msg)
