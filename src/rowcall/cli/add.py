"""`rowcall add`."""

import os
from typing import Annotated, Any

import typer

from rowcall.cli.console import say, show_table, showing_progress
from rowcall.cli.options import Target, project_for
from rowcall.core.errors import SettingsError
from rowcall.core.wording import counted


def add(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A new source, or an existing one that has new tables.")],
    url: Annotated[
        str | None, typer.Argument(metavar="URL", help="s3://, az://, gs://, sftp://, postgresql://... or a folder.")
    ] = None,
    credentials: Annotated[str | None, typer.Option(metavar="BLOCK", help="A Prefect credentials block.")] = None,
    schema: Annotated[
        str | None, typer.Option(metavar="NAME", help="The raw tables' schema. Default: the dbt source's, or raw_NAME.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="SETTING=VALUE", help="For files: a setting, such as encoding=cp1252. Repeatable."
        ),
    ] = None,
    target: Target = None,
) -> None:
    """Inspect a source, and write its settings, dbt source and staging models where they are missing."""
    from rowcall.scaffold.add import add_source

    project = project_for(target)
    with showing_progress():
        added = add_source(project, name, url, credentials, schema, dict(map(_setting, settings or ())))
    tables = added.proposal.tables
    if added.is_new_source:
        say(f"Added {name} to rowcall.yml, with {counted(len(tables), 'table')}", "bold")
    else:
        say(f"Added {counted(len(tables), 'table')} to {name}" if tables else f"{name} has no new tables.", "bold")
    if tables:
        rows = [[t.relation, t.origin, len(t.columns), ", ".join(t.key) or "none"] for t in tables]
        show_table(["table", "from", "columns", "key"], rows)
    for note in added.proposal.notes:
        say(f"  {note}", "yellow")
    if tables:
        folders = dict.fromkeys(f"{os.path.relpath(path.parent, project.root)}/" for path in added.files)
        where = f"Its dbt source, staging models and tests are in {', '.join(folders)}"
        say(f"\n{where if folders else 'The dbt project reads them already'}. Review rowcall.yml, then: rowcall run")


def _setting(text: str) -> tuple[str, Any]:
    """A value is text, unless it is a list or a mapping in YAML's brackets. `\\t` stands for a tab."""
    import yaml

    name, is_given, value = text.partition("=")
    if not is_given:
        raise SettingsError("`--set` takes a setting and its value, such as `--set encoding=cp1252`.")
    if name == "files" or not value.startswith(("[", "{")):
        return name, "\t" if value == "\\t" else value
    try:
        return name, yaml.safe_load(value)
    except yaml.YAMLError:
        raise SettingsError(f"`--set {name}` has a list or a mapping that is not valid YAML.") from None
