"""A dbt command of the user's own, with the target's connection and under the warehouse's lock.

A command that builds or tests works on the working copies, so it is no way round the gate.
"""

import os
from collections.abc import Sequence
from contextlib import ExitStack, chdir
from typing import Any
from unittest.mock import patch

import yaml

from rowcall.config.project import Project
from rowcall.dbt_project.project import DbtProject
from rowcall.dbt_project.reading import read_graph
from rowcall.dbt_project.relocation import Relocation
from rowcall.ledger.checksums import forget_change_tokens
from rowcall.ledger.connect import open_warehouse

_ON_WORKING_COPIES = ("build", "run", "seed", "snapshot", "test", "show", "retry", "clone")


def run_dbt(project: Project, arguments: Sequence[str]) -> int:
    """Gives dbt's exit status."""
    from dbt.cli import requires
    from dbt.cli.main import cli

    dbt, warehouse, parse = DbtProject.of(project), open_warehouse(project), requires.parse_manifest
    dbt.write_profile(project, warehouse.dbt_profile())
    # dbt.log would keep whole errors, which the terminal shows. `--log-level-file` asks for it.
    defaults = {"DBT_LOG_LEVEL_FILE": "none"}
    if not project.has_rowcall_layout:
        defaults |= dict.fromkeys(("DBT_TARGET_PATH", "DBT_LOG_PATH"), str(dbt.work_dir / "by-hand"))
    if dbt.variables and arguments and not any(argument.startswith("--vars") for argument in arguments):
        arguments = [*arguments, "--vars", yaml.safe_dump(dict(dbt.variables))]

    def parse_and_relocate(config: Any, *rest: Any) -> Any:
        manifest = parse(config, *rest)
        if config.args.which in _ON_WORKING_COPIES and not project.sandbox:
            graph = read_graph(project, manifest, {}, warehouse.database)
            stack.enter_context((relocation := Relocation(manifest, graph, warehouse.database)).applied())
            for hook in manifest.nodes.values() if relocation.moved else ():  # It would open their schemas to readers.
                hook.tags = [tag for tag in hook.tags if tag != "on-run-end"]
        return manifest

    with ExitStack() as stack:
        if list(arguments[:2]) != ["docs", "serve"]:  # It stays up, and needs no warehouse.
            forget_change_tokens(db := stack.enter_context(warehouse.write_by_hand()))
            stack.enter_context(warehouse.lend_to_dbt(db))
        stack.enter_context(chdir(dbt.folder))
        stack.enter_context(patch.dict(os.environ, {**defaults, **os.environ, "DBT_PROFILES_DIR": str(dbt.work_dir)}))
        stack.enter_context(patch.object(requires, "parse_manifest", parse_and_relocate))
        try:
            cli.main(list(arguments), prog_name="dbt")
        except SystemExit as end:
            return int(end.code or 0)
    return 0
