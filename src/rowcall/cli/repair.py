"""`rowcall repair`."""

import typer

from rowcall.cli.console import say, showing_progress
from rowcall.cli.options import Target, project_for


def repair(target: Target = None) -> None:
    """Copy a damaged DuckDB file, repair it, and load and build again what was damaged."""
    from rowcall.operations import repair as engine

    project = project_for(target)
    with showing_progress():
        report = engine.repair(project)
    if report is None:
        say("The warehouse is not damaged: every table was read, and nothing was changed.")
        if last := engine.last_repair(project):  # It may have been killed before it could say so.
            say(f"It was repaired at {last[0]:%Y-%m-%d %H:%M} UTC. `rowcall run` finishes any remaining work:")
            say("\n".join(f"  {line}" for line in last[1].splitlines()))
        return
    say("Repaired the warehouse", "bold")
    for line in report.done:
        say(f"  {line}")
    try:
        if report.has_work:
            from rowcall.cli.work import working

            say()
            with working(target) as work:
                work.run()
    finally:
        if doubts := [*report.doubts, *engine.shortfalls(project, report)]:
            say("\nWhat is lost, or may be wrong", "bold red")
            for line in doubts:
                say(f"  {line}", "red")
    if doubts:
        raise typer.Exit(1)
