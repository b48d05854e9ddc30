"""`rowcall upgrade`."""

from typing import TYPE_CHECKING

import typer

from rowcall import __version__
from rowcall.cli.console import complain, say
from rowcall.cli.options import Target, project_for
from rowcall.core.errors import RowcallError
from rowcall.core.wording import counted

if TYPE_CHECKING:
    from rowcall.scaffold.upgrade import UpgradeReport

_STYLES = {"+": "green", "-": "red"}


def upgrade(target: Target = None) -> None:
    """Update the files that `rowcall init` copied to this release. Your models, settings and edits do not change."""
    from rowcall.config.read import find_root
    from rowcall.scaffold.upgrade import upgrade_project

    report = upgrade_project(find_root())
    for verb, names in (("Replaced", report.replaced), ("Added", report.added), ("Removed", report.removed)):
        for name in names:
            say(f"{verb} {name}")
    for name, difference in report.edited.items():
        say(f"\nKept {name}, which you have edited. It differs from this release's:", "bold")
        for line in difference.splitlines():
            say(line, _STYLES.get(line[:1], ""))
    if report.has_changed:
        _record(report, target)
    for name, modules in report.internal_imports.items():
        complain(f"{name} uses {', '.join(modules)}. Only rowcall.api is public: change it to use that.")
    if report.internal_imports:
        raise typer.Exit(1)
    if report.has_changed:
        say(
            f"\nThe project is at {__version__}. Commit these files, and restart `rowcall serve` or deploy again.",
            "bold",
        )
    else:
        say(f"The project is at {__version__} already.")


def _record(report: "UpgradeReport", target: str | None) -> None:
    """The files are upgraded all the same on a machine that cannot reach the warehouse."""
    from rowcall.ledger.commands import record_command
    from rowcall.ledger.connect import open_warehouse

    files = counted(len(report.replaced + report.added + report.removed), "file")
    try:
        with open_warehouse(project_for(target)).write() as db:
            record_command(db, "upgrade", f"From {report.from_version} to {__version__}: {files} changed.")
    except RowcallError as error:
        say(f"The upgrade is not recorded in the ledger. {error.detail}", "yellow")
