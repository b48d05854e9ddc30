"""`rowcall quarantine`."""

from pathlib import Path
from typing import Annotated

import typer

from rowcall.cli.console import say, show_json, show_table
from rowcall.cli.options import Json, Target, project_for, reading
from rowcall.core.errors import SettingsError
from rowcall.core.wording import counted


def quarantine(
    what: Annotated[str, typer.Argument(metavar="[SOURCE[.TABLE]]", show_default=False)] = "",
    export: Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write every row as CSV.")] = None,
    as_json: Json = False,
    target: Target = None,
) -> None:
    """List the rejected rows by reason, or export them for a spreadsheet."""
    from rowcall.ledger.quarantine import Scope, by_reason
    from rowcall.operations.quarantine import export_rows
    from rowcall.operations.raw_tables import tables_of
    from rowcall.sources.kinds import open_source

    project = project_for(target)
    source, _, table = what.partition(".")
    scope = Scope(source, table)
    with reading(project) as db:
        reasons = by_reason(db, scope)
        if source and not reasons and table not in ("", *(t.name for t in tables_of(db, open_source(project, source)))):
            raise SettingsError(f"The source {source} has no table {table}.")
        exported = export_rows(db, scope, export) if export else 0
    if as_json:
        show_json(reasons)
    elif export:
        say(f"Wrote {counted(exported, 'row')} to {export}.")
    elif not reasons:
        say("The quarantine is empty.")
    else:
        show_table(
            ["table", "reason", "rows", "files", "first at", "record"],
            [
                [
                    f"{r.source}.{r.table}",
                    r.reason,
                    r.rows,
                    r.files,
                    f"{r.first_file}:{r.first_line}",
                    r.first_record[:80],
                ]
                for r in reasons
            ],
        )
        say("\nFix the file or the table's settings, and the next load accepts these rows. `--export FILE` writes all.")
        for name in sorted({r.source for r in reasons}.intersection(project.sources_of_kind("python"))):
            say(f"The cursor of {name} has moved past these rows: `rowcall resync {name}` fetches them again.")
