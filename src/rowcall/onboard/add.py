"""Adds a source to a project. Nothing is written until all of it is known, and nothing is overwritten."""

import os
import re
from dataclasses import replace
from pathlib import Path

from dotenv import set_key
from pydantic import ValidationError

from rowcall.config.project import Project
from rowcall.config.read import FILE_NAME
from rowcall.errors import SettingsError
from rowcall.onboard.models import dbt_files
from rowcall.onboard.proposal import Proposal
from rowcall.onboard.yaml_text import with_source


def add_source(project: Project, name: str, url: str, credentials: str | None = None) -> tuple[Proposal, list[Path]]:
    """Gives what it found, and the dbt files that it wrote. A url written as `${VAR}` stays that way."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise SettingsError("A source's name has lower-case letters, digits and _, and starts with a letter.")
    if name in project.sources:
        raise SettingsError(f"{FILE_NAME} has a source {name} already. Choose another name.")
    variable = re.fullmatch(r"\$\{(\w+)\}", url)
    if variable and not (url := os.environ.get(variable[1], "")):
        raise SettingsError(f"{variable[1]} is not set, in the environment or in .env.")
    is_postgres = url.startswith(("postgres://", "postgresql://"))
    proposal = _propose(project, name, url, credentials, is_postgres=is_postgres)
    if variable:
        proposal = replace(proposal, settings=proposal.settings | {"url": variable[0]}, secrets={})
    files = dbt_files(name, proposal.tables, from_files=not is_postgres)
    models = {path.name for path in project.dbt_dir.glob("models/**/*.sql")}
    if clash := next((path for path in files if (project.root / path).exists() or path.name in models), None):
        raise SettingsError(
            f"The dbt project has a {clash.name} for {name} already. Choose another name, or remove it."
        )
    settings_file = project.root / FILE_NAME
    tables = {table.name: table.settings for table in proposal.tables}
    text = with_source(settings_file.read_bytes().decode("utf-8-sig"), name, proposal.settings | {"tables": tables})

    for secret in proposal.secrets.items():
        _keep_secret(project.root, *secret)
    for path, content in files.items():
        (project.root / path).parent.mkdir(parents=True, exist_ok=True)
        (project.root / path).write_text(content, encoding="utf-8")
    settings_file.write_bytes(text.encode())
    return proposal, list(files)


def _propose(project: Project, name: str, url: str, credentials: str | None, *, is_postgres: bool) -> Proposal:
    if is_postgres:
        from rowcall.onboard.postgres import propose_postgres

        return propose_postgres(name, url)
    from rowcall.onboard.files import propose_files

    try:
        return propose_files(project, name, url if "://" in url else _from_root(project, url), credentials)
    except ValidationError as error:
        raise SettingsError(f"URL: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None


def _from_root(project: Project, folder: str) -> str:
    """The command's path starts where it was typed; rowcall.yml's start at its own folder."""
    path = Path(folder).expanduser()
    if not path.is_dir():
        raise SettingsError("URL is no folder, and does not start with s3://, az:// or postgresql://.")
    is_near = path.resolve().is_relative_to(project.root) or not path.is_absolute()
    return Path(os.path.relpath(path.resolve(), project.root)).as_posix() if is_near else str(path)


def _keep_secret(root: Path, variable: str, value: str) -> None:
    ignored = root / ".gitignore"
    text = ignored.read_text(encoding="utf-8") if ignored.exists() else ""
    if not {".env", "/.env"} & set(text.split()):
        ignored.write_text(f"{text}\n.env\n".lstrip("\n"), encoding="utf-8")
    (root / ".env").touch(mode=0o600)
    set_key(root / ".env", variable, value)
