"""The commands, and what an error looks like: a message and an exit status, never a traceback."""

import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from rowcall import __version__
from rowcall.cli import (
    add,
    audit,
    check,
    control,
    drop,
    enrich,
    erase,
    failures,
    history,
    init,
    lakehouse,
    plan,
    preview,
    quarantine,
    query,
    repair,
    run,
    sandbox,
    status,
    trace,
    unload,
    upgrade,
    verify,
)
from rowcall.cli.console import complain, remark, say, show_log
from rowcall.cli.options import Target
from rowcall.core.errors import RowcallError
from rowcall.core.garbage_collection import reduce_gc
from rowcall.core.telemetry import NO_TELEMETRY

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_PANELS: dict[str, list[Callable[..., None]]] = {
    "Start": [init.demo, init.init, upgrade.upgrade, add.add, check.check, preview.preview],
    "Run": [run.run, run.load, run.build, enrich.enrich, lakehouse.lakehouse, run.resync, drop.drop_slot, run.dbt],
    "Develop": [plan.plan, sandbox.sandbox, failures.failures],
    "On call": [
        history.history,
        history.diff,
        control.rollback,
        control.pause,
        control.resume,
        control.publish,
        unload.unload,
        verify.verify,
        erase.erase,
        drop.drop,
        repair.repair,
    ],
    "Deploy": [run.serve, run.deploy, run.listen],
    "Inspect": [
        status.status,
        query.query,
        quarantine.quarantine,
        audit.audit,
        audit.lineage,
        trace.trace,
        audit.report,
    ],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        _passes_on = {"allow_extra_args": True, "ignore_unknown_options": True} if _command is run.dbt else None
        app.command(rich_help_panel=_panel, context_settings=_passes_on)(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"rowcall {__version__}")
        raise typer.Exit


@app.callback()
def options(
    target: Target = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Also show Prefect's and dbt's logs.")] = False,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Event-driven ELT on Prefect and dbt that accounts for every row."""
    for name, value in NO_TELEMETRY.items():
        os.environ.setdefault(name, value)
    if target:
        os.environ["ROWCALL_TARGET"] = target
    if not verbose:  # Only the console is quiet: the server still gets every log.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    else:
        show_log(logging.getLogger("rowcall.dbt"), lambda record: remark(f"dbt: {record.getMessage()}", ""))


def main() -> None:
    reduce_gc()
    try:
        app(prog_name="rowcall")
    except RowcallError as error:
        complain(error.detail)
        sys.exit(error.exit_code)
    except OSError as error:
        complain(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}")
        sys.exit(1)
