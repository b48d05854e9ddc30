"""`rowcall failures`."""

import json
import textwrap
from decimal import Decimal
from typing import Annotated

import typer

from rowcall.cli.console import say, show_json, show_table
from rowcall.cli.options import Json, Sandbox, Target, project_for, reading
from rowcall.core.errors import SettingsError
from rowcall.core.wording import counted

_ROWS_OF_EACH = 10


def failures(
    test: Annotated[str | None, typer.Argument(metavar="[TEST]", help="A test or a model. By default, all.")] = None,
    as_json: Json = False,
    sandbox: Sandbox = None,
    target: Target = None,
) -> None:
    """Show the rows that failed a test when it last ran, with its model and its SQL."""
    from rowcall.ledger.builds import read_nodes
    from rowcall.ledger.failures import read_failures

    with reading(project_for(target, sandbox)) as db:
        every, names = read_failures(db), {state.name for state in read_nodes(db).values()}
    found = [failure for failure in every if test in (None, failure.test, *failure.model.split(", "))]
    if test and not found and test not in names:
        failing = ", ".join(failure.test for failure in every) or "none"
        raise SettingsError(f"The last build knew no test or model {test}. The tests that fail: {failing}.")
    entries = [
        {"test": f.test, "model": f.model, "status": f.status, "row_count": f.row_count, "sql": f.sql_text}
        | {"rows": json.loads(f.first_rows, parse_float=Decimal)}
        for f in found
    ]
    if as_json:
        show_json(entries)
        return
    if not found:
        say(f"No row fails {test or 'a test'}.")
    for failure in found:
        rows = json.loads(failure.first_rows, parse_float=Decimal)[: None if test else _ROWS_OF_EACH]
        count = "" if failure.row_count is None else f": {counted(failure.row_count, 'row')}"
        say(
            f"{failure.test} {failure.status}, in {failure.model}{count}",
            "red" if failure.status == "failed" else "yellow",
        )
        if failure.sql_text is None:
            say(textwrap.indent(rows[0]["difference"], "  "))
            continue
        if rows:
            show_table(
                list(rows[0]), [["NULL" if v is None else v for v in r.values()] for r in rows], group_digits=False
            )
        if len(rows) < (failure.row_count or 0):
            say(f"These are the first {len(rows):,}.")
        say(f"\n{textwrap.indent(failure.sql_text, '  ')}\n")
