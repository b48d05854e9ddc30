"""`rowcall query`."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from rowcall.cli.console import remark, say, show_json_array, show_table
from rowcall.cli.options import Json, Sandbox, Target, project_for
from rowcall.core.names import ENRICHED

if TYPE_CHECKING:
    import pyarrow as pa

_SHOWN_ROWS = 1000
_CELLS_AT_ONCE = 200_000


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL")],
    write: Annotated[bool, typer.Option("--write", help="Allow SQL that writes. The ledger records it.")] = False,
    as_json: Json = False,
    sandbox: Sandbox = None,
    target: Target = None,
) -> None:
    """Run SQL in the warehouse and print the result. It changes nothing without --write."""
    from rowcall.ledger.connect import open_warehouse
    from rowcall.operations.query import run_query
    from rowcall.warehouse.first_rows import with_limit

    if not sql.strip():
        raise typer.BadParameter("The query is empty.")
    project = project_for(target, sandbox)
    if write and re.search(rf'\b{ENRICHED}"?\s*\.', sql, re.IGNORECASE):
        remark("The next run undoes a change to an enriched table. Put corrections in the enrichment's `overrides`.")
    if as_json:
        _show_all(run_query(project, sql, may_write=write))
    else:
        limited = with_limit(sql, _SHOWN_ROWS + 1, open_warehouse(project).dialect)
        show_result(run_query(project, limited, may_write=write))


def _show_all(result: "pa.Table") -> None:
    from rowcall.warehouse.values import plain_rows

    step = max(_CELLS_AT_ONCE // max(result.num_columns, 1), 1)
    show_json_array(plain_rows(result.slice(start, step)) for start in range(0, result.num_rows, step))


def show_result(result: "pa.Table") -> None:
    from rowcall.warehouse.values import plain_rows

    rows = plain_rows(result.slice(0, _SHOWN_ROWS))
    cells = [["NULL" if value is None else value for value in row.values()] for row in rows]
    show_table(result.column_names, cells, group_digits=False)
    if result.num_rows > _SHOWN_ROWS:
        say(f"The first {_SHOWN_ROWS:,} rows; there are more. `--json` gives all.")
