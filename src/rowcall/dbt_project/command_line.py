"""Runs dbt's own command line in this process, for a command of the user's."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, chdir
from typing import Any
from unittest.mock import patch

import yaml

from rowcall.config.project import Project
from rowcall.dbt_project.observer import Observer
from rowcall.dbt_project.project import DbtProject
from rowcall.dbt_project.reading import read_graph
from rowcall.dbt_project.relocation import Relocation
from rowcall.dbt_project.sql_names import SqlNames

_ON_WORKING_COPIES = ("build", "run", "seed", "snapshot", "test", "show", "retry", "clone")


def run_command_line(project: Project, dbt: DbtProject, arguments: Sequence[str], names: SqlNames | None) -> int:
    """Gives dbt's exit status. With `names`, a command that builds or tests works on the working copies."""
    from dbt.cli import requires
    from dbt.cli.main import cli

    # dbt.log would keep whole errors, which the terminal shows. `--log-level-file` asks for it.
    defaults, parse = {"DBT_LOG_LEVEL_FILE": "none"}, requires.parse_manifest
    if not project.has_rowcall_layout:
        places = ("DBT_LOG_PATH",) if list(arguments[:1]) == ["docs"] else ("DBT_TARGET_PATH", "DBT_LOG_PATH")
        defaults |= dict.fromkeys(places, str(dbt.work_dir / "by-hand"))
    if dbt.variables and arguments and not any(argument.startswith("--vars") for argument in arguments):
        arguments = [*arguments, "--vars", yaml.safe_dump(dict(dbt.variables))]

    def parse_and_relocate(config: Any, *rest: Any) -> Any:
        manifest = parse(config, *rest)
        if names and config.args.which in _ON_WORKING_COPIES:
            relocation = Relocation(manifest, read_graph(project, manifest, {}, names.database, {}), names)
            stack.enter_context(Observer(relocation).applied())
            for hook in manifest.nodes.values() if relocation.moved else ():  # It would open their schemas to readers.
                hook.tags = [tag for tag in hook.tags if tag != "on-run-end"]
        return manifest

    with ExitStack() as stack:
        stack.enter_context(chdir(dbt.folder))
        stack.enter_context(patch.dict(os.environ, {**defaults, **os.environ, "DBT_PROFILES_DIR": str(dbt.work_dir)}))
        stack.enter_context(patch.object(requires, "parse_manifest", parse_and_relocate))
        try:
            cli.main(list(arguments), prog_name="dbt")
        except SystemExit as end:
            return int(end.code or 0)
    return 0
