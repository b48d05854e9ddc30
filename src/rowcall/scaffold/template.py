"""Makes a new project from the files that surround the engine in its own repository."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from rowcall.config import schema
from rowcall.core.errors import SettingsError
from rowcall.scaffold import record

_PARTS = ("rowcall.yml", "prefect.yaml", "flows", "dbt", "deployments", "infra")
_SETTINGS = ("rowcall.yml", "dbt/dbt_project.yml")
_LEFT_BY_RUNS = {"__pycache__", "target", "logs", "dbt_packages", "profiles.yml", ".user.yml", ".env"}

_PYPROJECT = """\
[project]
name = "{name}"
version = "0.1.0"
requires-python = ">=3.11,<3.14"
# Rowcall is installed from its repository or a wheel. Name that source here if you list it:
# dependencies = ["rowcall[snowflake] @ git+<address of the repository>"]
"""
_README = """\
# {name}

A Rowcall project: sources load into raw tables, dbt builds on them, and marts that pass their checks are published.

| Path | Holds |
|---|---|
| `rowcall.yml` | Targets, sources and enrichments |
| `dbt/` | The models. `dbt/models/marts/<pipeline>/` is published as the schema `<pipeline>` |
| `flows/`, `prefect.yaml`, `deployments/` | The Prefect flows and their deployments |
| `infra/` | What the clouds need |
| `rowcall.version.json` | The release that the copied files come from, for `rowcall upgrade` |
| `.env` | Secrets and local values for `${{VAR}}` in `rowcall.yml`; not committed |

```
rowcall add NAME URL   # a bucket, a folder or a Postgres database
rowcall run            # load, build, check and publish what is due
rowcall status
```
"""
_GITIGNORE = ".env\n.rowcall/\n.venv/\n__pycache__/\nlanding/\n" + "".join(
    f"dbt/{name}\n" for name in ("target/", "logs/", "dbt_packages/", "profiles.yml", ".user.yml")
)


def template_root() -> Path:
    """Inside the package when it was installed from a wheel; otherwise the repository itself."""
    packaged = Path(__file__).parents[1] / "project"
    return packaged if packaged.is_dir() else Path(__file__).parents[3]


def copy_template(folder: Path, *, examples: bool = False, is_adopted: bool = False) -> None:
    """Overwrites nothing. An adopted project gets neither `dbt/` nor a rowcall.yml, which is its caller's to write."""
    root = template_root()
    files = [path for path in _template_files(root) if examples or not _is_example(path)]
    files = [path for path in files if not (is_adopted and is_of_dbt(path.as_posix()))]
    if folder.exists() and not folder.is_dir():
        raise SettingsError(f"{folder} is a file. Name a folder.")
    if clash := next((path for path in files if _is_taken(folder, path)), None):
        raise SettingsError(f"{folder / clash} exists already. Name a new or empty folder.")
    for path in files:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if not (is_adopted and path.as_posix() in _SETTINGS):
            shutil.copyfile(root / path, folder / path)
    originals = upgraded_files(has_rowcall_layout=not is_adopted)
    (folder / record.FILE_NAME).write_text(record.record_text(record.current_record(originals)), encoding="utf-8")
    (folder / schema.FILE_NAME).write_text(schema.schema_text(), encoding="utf-8")


def _is_taken(folder: Path, path: Path) -> bool:
    return (folder / path).exists() or any((folder / parent).is_file() for parent in path.parents)


def is_of_dbt(name: str) -> bool:
    return name.startswith("dbt/")


def create_project(folder: Path, *, examples: bool) -> None:
    """A README or pyproject.toml that is there stays, and any other clash is an error."""
    copy_template(folder, examples=examples)
    if not examples:
        settings = (folder / "rowcall.yml").read_text(encoding="utf-8")
        (folder / "rowcall.yml").write_text(settings.partition("\nsources:")[0] + "\nsources:\n", encoding="utf-8")
    for part in ("models/staging", "models/intermediate", "models/marts", "snapshots", "seeds"):
        (folder / "dbt" / part).mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower()).strip("-") or "project"
    for file, text in (("pyproject.toml", _PYPROJECT), ("README.md", _README)):
        if not (folder / file).exists():
            (folder / file).write_text(text.format(name=name), encoding="utf-8")
    with (folder / ".gitignore").open("a", encoding="utf-8") as ignored:
        ignored.write(("\n" if ignored.tell() else "") + _GITIGNORE)


def upgraded_files(*, has_rowcall_layout: bool = True) -> dict[str, Path]:
    """The copied files that are Rowcall's own, by their path in a project. Settings and examples are the user's."""
    root = template_root()
    own = (path for path in _template_files(root) if not _is_example(path) and path.as_posix() not in _SETTINGS)
    return {path.as_posix(): root / path for path in own if has_rowcall_layout or not is_of_dbt(path.as_posix())}


def _template_files(root: Path) -> Iterator[Path]:
    for part in _PARTS:
        for path in (root / part, *sorted((root / part).rglob("*"))):
            if path.is_file() and _LEFT_BY_RUNS.isdisjoint(path.relative_to(root).parts):
                yield path.relative_to(root)


def _is_example(path: Path) -> bool:
    """In `dbt/`, an example keeps all its files in folders of its own name."""
    is_shared = len(path.parts) <= 3 or path.parts[:3] == ("dbt", "tests", "generic")
    return path.parts[0] == "dbt" and not is_shared
