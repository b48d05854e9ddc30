"""`rowcall plan`."""

from contextlib import nullcontext

import typer

from rowcall.cli.console import complain, say, show_json, show_table, showing_progress
from rowcall.cli.options import Json, Target, project_for
from rowcall.core.errors import unredacted
from rowcall.core.wording import counted, listed
from rowcall.operations.documents import plan_document


def plan(as_json: Json = False, target: Target = None) -> None:
    """Say what `rowcall run` would load and build, and why. It changes nothing."""
    from rowcall.operations.plan import plan_run

    project = project_for(target)
    with nullcontext() if as_json else showing_progress():
        found = plan_run(project)
    if as_json:
        show_json(plan_document(found))
    else:
        say(f"Would load {counted(len(found.load), 'table')}" if found.load else "Nothing to load.", "bold")
        if found.load:
            show_table(["table", "why"], [[str(load.table), load.reason] for load in found.load])
        models = sum(node.kind not in ("test", "unit_test") for node in found.build)
        work = f"Would build {counted(models, 'model')} and run {counted(found.tests, 'test')}"
        say(f"\n{work}" if found.build else "Nothing to build.", "bold")
        if found.build:
            show_table(["name", "kind", "why"], [[node.name, node.kind, node.reason] for node in found.build])
        if found.put_back:
            say(f"\nWould restore the published version of {listed(found.put_back)}.", "yellow")
        for note in found.notes:
            say(note, "yellow")
    for problem in found.problems:
        complain(unredacted(problem))
    if found.problems:
        raise typer.Exit(1)
