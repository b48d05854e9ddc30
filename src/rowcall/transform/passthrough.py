"""A dbt command of the user's own, with the target's connection and under the warehouse's lock.

A command that builds or tests works on the working copies, so it is no way round the gate.
"""

from collections.abc import Sequence

from rowcall.config.project import Project
from rowcall.dbt_project.command_line import run_command_line
from rowcall.dbt_project.project import DbtProject
from rowcall.lakehouse.landing import land
from rowcall.ledger.checksums import forget_change_tokens
from rowcall.ledger.connect import open_warehouse
from rowcall.transform.dbt_session import sql_names


def run_dbt(project: Project, arguments: Sequence[str]) -> int:
    """Gives dbt's exit status."""
    dbt, warehouse = DbtProject.of(project), open_warehouse(project)
    dbt.write_profile(project, warehouse.dbt_profile())
    if list(arguments[:2]) == ["docs", "serve"]:  # It stays up, and needs no warehouse.
        return run_command_line(project, dbt, arguments, None)
    with warehouse.write_by_hand() as db:
        land(db, project)
        forget_change_tokens(db)
        names = None if project.sandbox else sql_names(warehouse)
        with warehouse.lend_to_dbt(db):
            return run_command_line(project, dbt, arguments, names)
