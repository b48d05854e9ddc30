"""`rowcall audit`, `rowcall lineage` and `rowcall report`. They read the ledger; only `--drift` starts dbt."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rowcall.cli.console import remark, say, show_json, show_table
from rowcall.cli.options import Json, Target, project_for, reading
from rowcall.core.errors import RowcallError
from rowcall.core.wording import counted, listed

if TYPE_CHECKING:
    from rowcall.config.project import Project
    from rowcall.ledger.findings import Finding
    from rowcall.lineage.columns import Trace


def audit(
    drift: Annotated[
        bool, typer.Option("--drift", help="First build, and compare each incremental model with its full refresh.")
    ] = False,
    as_json: Json = False,
    target: Target = None,
) -> None:
    """Show the audit's findings, such as joins that drop or repeat rows. Exits 1 if any is an error."""
    from rowcall.audit.status import read_audit_status

    if drift:
        _look_for_drift(target)
    project = project_for(target)
    with reading(project) as db:
        standing = read_audit_status(db, project)
    if not standing:
        raise RowcallError("Nothing has been built yet, and so nothing checked. `rowcall run` builds and audits.")
    findings = standing.findings
    errors = sum(finding.is_error for finding in findings)
    if as_json:
        show_json(
            [{"check": f.check, "subject": f.subject, "severity": f.severity, "message": f.message} for f in findings]
        )
    else:
        _show_findings(findings)
        found = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}"
        say(f"Audited {counted(standing.checked, 'model')}: {found}.", "bold")
    if standing.unbuilt:
        remark(f"Not audited, since not built: {counted(standing.unbuilt, 'model')}.", "yellow")
    if standing.is_stale:
        remark("Models, allowances or data have changed since this audit. `rowcall build` audits them again.", "yellow")
    if errors:
        raise typer.Exit(1)


def _look_for_drift(target: str | None) -> None:
    """What the build finds is in the ledger, so it prints nothing but an error that stopped it."""
    from rowcall.cli.work import working
    from rowcall.operations.drift import request_comparison

    with working(target) as work:
        request_comparison(work.project, of_every_model=True)
        if work.flow("transform", "build"):
            work.exit_code = 0


def _show_findings(findings: "list[Finding]") -> None:
    """Warnings of one check share a heading and their advice, so that many do not bury an error."""
    from rowcall.ledger.findings import BLOCKING, by_check

    for group in by_check(findings):
        first = group[0]
        if len(group) > 1 and first.check not in BLOCKING:
            models = counted(len({finding.subject for finding in group}), "model")
            say(f"{counted(len(group), 'warning')}: {first.check} in {models}", "bold yellow")
            for finding in group:
                say(f"  {finding.subject}: {finding.summary} {finding.samples}".rstrip())
            say(f"  For {first.subject}, as an example: {first.advice}\n")
            continue
        for finding in group:
            say(
                f"{finding.severity}: {finding.title}",
                "bold red" if first.is_error else "bold yellow",
            )
            for line in filter(None, (finding.summary, finding.samples, finding.advice)):
                say(f"  {line}")
            say()


def lineage(
    what: Annotated[str, typer.Argument(metavar="MODEL[.COLUMN]", help="With --down, also SOURCE[.TABLE[.COLUMN]].")],
    down: Annotated[bool, typer.Option("--down", help="Show what is downstream, including exposures.")] = False,
    as_json: Json = False,
    target: Target = None,
) -> None:
    """Trace a column, or each column of a model, back to raw columns and their source."""
    from rowcall.lineage.columns import Lineage

    project = project_for(target)
    if down:
        _show_dependents(project, what, as_json)
        return
    with reading(project) as db:
        traces = Lineage(db, project).of(what)
    if as_json:
        show_json(traces)
    elif len(traces) == 1:
        _show_tree(traces[0])
    else:
        rows = [
            ["" if index else trace.column, f"{end.table}.{end.column}", end.note]
            for trace in traces
            for index, end in enumerate(trace.ends())
        ]
        show_table(["column", "comes from", ""], rows)


def _show_dependents(project: "Project", name: str, as_json: bool) -> None:
    from rowcall.operations.downstream import resting_on

    with reading(project) as db:
        found = resting_on(db, project, name)
    if as_json:
        show_json(found)
    elif not found:
        say(f"Nothing depends on {name}.")
    else:
        uses = ["; ".join(filter(None, (", ".join(each.columns), each.note))) for each in found]
        rows = [[each.name, each.kind, listed(each.through), use] for each, use in zip(found, uses, strict=True)]
        headers = ["downstream", "kind", "through", "columns"][: 4 if any(uses) else 3]
        show_table(headers, (row[: len(headers)] for row in rows))


def _show_tree(trace: "Trace", branch: str = "", stem: str = "") -> None:
    say(f"{branch}{trace.table}.{trace.column}{f'  ({trace.note})' if trace.note else ''}")
    for parent in trace.parents:
        is_last = parent is trace.parents[-1]
        _show_tree(parent, stem + ("└─ " if is_last else "├─ "), stem + ("   " if is_last else "│  "))


def report(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", dir_okay=False, help="By default, .rowcall/report.html.")
    ] = None,
    target: Target = None,
) -> None:
    """Write a searchable HTML report: each model and source, with its lineage, row counts and findings."""
    from rowcall.operations.report.page import write_report

    say(f"Wrote {write_report(project_for(target), output).resolve()}")
