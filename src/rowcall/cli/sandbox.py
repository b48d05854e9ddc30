"""`rowcall sandbox`."""

import os
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rowcall.cli.console import say, show_json, show_table, showing_progress
from rowcall.cli.diffs import show_examples, show_impact
from rowcall.cli.options import Json, Target, project_for
from rowcall.core.wording import counted

if TYPE_CHECKING:
    from rowcall.sandbox.report import ModelResult, SandboxReport


def sandbox(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="By default, your user name.")] = None,
    empty: Annotated[bool, typer.Option("--empty", help="Check every model, on sources with no rows.")] = False,
    drop: Annotated[bool, typer.Option("--drop", help="Remove the sandbox.")] = False,
    shell: Annotated[bool, typer.Option("--shell", help="Open a shell in which plain dbt uses the sandbox.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a summary for a pull request.")] = False,
    as_json: Json = False,
    target: Target = None,
) -> None:
    """Build and check your edits apart from production, and show what they change."""
    from rowcall.core.names import snake_case
    from rowcall.ledger.commands import user_name
    from rowcall.ledger.connect import open_warehouse
    from rowcall.sandbox.markdown import as_markdown
    from rowcall.sandbox.run import prepare_for_dbt, run_sandbox

    if empty + drop + shell > 1 or (markdown and as_json):
        raise typer.BadParameter("Give one of --empty, --drop and --shell, and one of --markdown and --json.")
    project, name = project_for(target, needs_sources=False), snake_case(name or user_name())
    if drop:
        say(
            f"Dropped the sandbox {name}."
            if open_warehouse(project).sandboxes.drop(name)
            else f"There is no sandbox {name}."
        )
        return
    if shell:
        with showing_progress():
            dbt = prepare_for_dbt(project, name)
        say(f"In this shell dbt works in the sandbox {name}, and reads all else from production. `exit` ends it.")
        os.chdir(dbt.folder)
        places = {"DBT_PROFILES_DIR": str(dbt.work_dir), "DBT_TARGET": project.target}
        program = os.environ.get("SHELL") or "sh"
        os.execvpe(program, [program], {**os.environ, **places, **{f"DBT_ENGINE{k[3:]}": v for k, v in places.items()}})
    if as_json or markdown:
        report = run_sandbox(project, name, empty=empty)
        show_json(_document(report)) if as_json else sys.stdout.write(as_markdown(report))
    else:
        with showing_progress():
            report = run_sandbox(project, name, empty=empty)
        _show(report)
    if not report.has_passed:
        raise typer.Exit(1)


def _document(report: "SandboxReport") -> dict[str, Any]:
    def entry(model: "ModelResult") -> dict[str, Any]:
        diff = asdict(model.diff) if model.diff else dict.fromkeys(("added", "removed", "changed"))
        return {
            "name": model.name,
            "status": model.status,
            "edited": model.is_edited,
            **diff,
            "exposures": model.exposures,
        }

    return {
        "name": report.name,
        "passed": report.has_passed,
        "models": list(map(entry, report.models)),
        "tests_passed": report.tests_passed,
        **{
            kind: [{"kind": p.kind, "name": p.subject, "message": p.detail or p.message} for p in problems]
            for kind, problems in (("errors", report.errors), ("warnings", report.warnings))
        },
        "findings": [{**asdict(finding), "severity": finding.severity} for finding in report.findings],
    }


def _show(report: "SandboxReport") -> None:
    from rowcall.cli.summaries import show_finding, show_problems

    if not (report.models or report.tests_passed or report.errors):
        say("The project has no model." if report.is_empty else "No model differs from what production was built with.")
        show_problems(report.warnings, ())
        return
    built = sum(model.status not in ("failed", "skipped") for model in report.models)
    where = f"the sandbox {report.name}{', on sources with no rows' if report.is_empty else ''}"
    say(f"{counted(built, 'model')} and {counted(report.tests_passed, 'test')} passed in {where}.", "bold")
    for model in report.models:
        if model.diff:
            show_impact(model.diff, model.exposures, f"{model.name}. ")
    if shown := [model for model in report.models if model.status != "passed"]:
        show_table(
            ["model", "status", "added", "removed", "changed", "columns"],
            [
                [m.name, m.status, *((d.added, d.removed, d.changed, " ".join(d.column_changes)) if d else [None] * 4)]
                for m in shown
                for d in [m.diff]
            ],
        )
    for model in shown:
        if model.diff:
            show_examples(model.diff, model.name)
    show_problems(report.warnings, report.errors)
    for finding in report.findings:
        show_finding(finding)
    if not report.is_empty:
        say(f'\nProduction is unchanged. To look around: rowcall query --sandbox {report.name} "select ..."')
