"""The commands that only look, as functions. Each returns what its `--json` prints, as dicts and lists."""

from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import msgspec

from rowcall.config.project import Project
from rowcall.core.errors import Message, RowcallError, unredacted
from rowcall.ledger.connect import open_warehouse
from rowcall.operations.documents import diff_document, plan_document, status_document
from rowcall.orchestration.boundary import guarded


@guarded
def status(project: Project) -> dict[str, Any]:
    """Says where every table, pipeline and model stands. `attention` is empty if all is well."""
    from rowcall.operations.status import read_status

    with open_warehouse(project).read() as db:
        return dict(_plain(status_document(read_status(db, project))))


@guarded
def plan(project: Project) -> dict[str, Any]:
    """Says what a run would load and build, and why. It raises if a source cannot be asked."""
    from rowcall.operations.plan import plan_run

    found = plan_run(project)
    if found.problems:
        raise RowcallError(Message("\n".join(found.problems), "\n".join(map(unredacted, found.problems))))
    return dict(_plain(plan_document(found)))


@guarded
def history(project: Project, pipeline: str | None = None) -> list[dict[str, Any]]:
    """Lists the publications that are kept, newest first."""
    from rowcall.operations.history import read_history

    with open_warehouse(project).read() as db:
        return list(_plain(read_history(db, pipeline)))


@guarded
def diff(project: Project, model: str, before: int | None = None, after: int | None = None) -> dict[str, Any]:
    """Compares a model in two publications, by default its last change. `examples` holds row values."""
    from rowcall.operations.history import diff_model

    with open_warehouse(project).read() as db:
        return dict(_plain(diff_document(diff_model(db, model, before, after))))


@guarded
def trace(project: Project, table: str, where: Mapping[str, object]) -> dict[str, Any]:
    """Follows a model's rows back, or a source table's forward. `where` has a value for each column; None is NULL."""
    from rowcall.operations.trace.run import trace_rows

    values = [(column, "" if value is None else str(value)) for column, value in where.items()]
    with open_warehouse(project).read() as db:
        return dict(_plain(trace_rows(db, project, table, values)))


def _plain(document: object) -> Any:
    """Gives lists for tuples too, as JSON does, and leaves times and decimals as Python has them."""
    plain = msgspec.to_builtins(document, builtin_types=(datetime, date, time, Decimal, bytes), enc_hook=str)
    return _with_lists(plain)


def _with_lists(value: object) -> object:
    if isinstance(value, dict):
        return {key: _with_lists(item) for key, item in value.items()}
    return list(map(_with_lists, value)) if isinstance(value, list | tuple) else value
