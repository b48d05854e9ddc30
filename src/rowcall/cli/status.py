"""`rowcall status`."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import typer

from rowcall.cli.console import remark, say, show_json, show_table
from rowcall.cli.options import Json, Target, project_for
from rowcall.core.wording import counted, listed
from rowcall.operations.documents import status_document

if TYPE_CHECKING:
    from rowcall.operations.status import Status, TableStatus

_MODELS_SHOWN, _UNGATED_SHOWN = 15, 5


def status(as_json: Json = False, target: Target = None) -> None:
    """Show the state of every table, pipeline and model. Exits 1 while something needs attention."""
    from rowcall.ledger.connect import open_warehouse
    from rowcall.operations.status import read_status

    project = project_for(target)
    warehouse = open_warehouse(project)
    if delay := warehouse.delay():
        remark(delay)
    with warehouse.read() as db:
        found = read_status(db, project)
    if as_json:
        show_json(status_document(found))
    else:
        _show(found)
    if found.attention:
        raise typer.Exit(1)


def _show(found: "Status") -> None:
    from rowcall.cli.summaries import show_list

    if not found.tables and not found.models:
        say("There are no tables yet. `rowcall add NAME URL` makes a source, and `rowcall run` loads it.")
    elif found.tables:
        show_table(
            ["table", "last load (UTC)", "rows", "quarantined", "refused", "build"],
            [
                [t.relation, _when(t.last_load), t.rows, t.quarantined, len(t.refused_files), _build(t)]
                for t in found.tables
            ],
        )
    _show_pipelines(found)
    _show_held(found)
    _show_dbt_sources(found)
    if found.slots:
        say()
        show_table(["Postgres source", "slot", "state"], [[s.source, s.slot, s.summary] for s in found.slots])
    _show_enrichments(found)
    if lake := found.lakehouse:
        state = f"behind in {listed(lake.behind)}" if lake.behind else "up to date"
        say(f"\nThe lakehouse {lake.url}: {counted(lake.tables, 'table')}, {state}.", "bold")
        say(f"  Last written (UTC): {_when(lake.written_at)}")
        show_list(
            [f"Left out (protected by a policy, not gated, or with no saved version): {listed(lake.left_out)}"]
            if lake.left_out
            else [],
            "yellow",
        )
    if found.notes:
        say("\nNotes", "bold")
        show_list(found.notes, "yellow")
    if found.unmatched_files:
        say("\nFiles that match no table", "bold")
        show_list([f"{file.source}: {file.file}" for file in found.unmatched_files], "yellow")
    if left_out := [f"{slot.source}: {table}" for slot in found.slots for table in slot.left_out]:
        say("\nTables that are left out, since the source's `tables` does not name them", "bold")
        show_list(left_out, "yellow")
    if found.paused:
        say("\nPaused", "bold")
        show_list(list(map(str, found.paused)), "yellow")
    _show_warnings(found)
    if found.attention:
        say("\nNeeds attention", "bold")
        show_list(found.attention, "red")


def _show_pipelines(found: "Status") -> None:
    from rowcall.operations.models import tally

    if found.pipelines:
        rows = [
            [
                p.name,
                p.reason if p.status == "waiting" else f"skipped: {p.reason}" if p.status == "skipped" else p.status,
                _when(p.published_at),
                tally([model for model in found.models if model.pipeline == p.name]),
            ]
            for p in found.pipelines
        ]
        if found.tables:
            say()
        show_table(["pipeline", "state", "published (UTC)", "models"], rows)


def _show_enrichments(found: "Status") -> None:
    from rowcall.enrich.money import in_words

    if not found.enrichments:
        return
    say()
    show_table(
        ["enrichment", "calls", "tokens in", "out", "cost", "cache hits", "answered", "failed", "waiting"],
        [
            [
                e.name,
                e.calls,
                e.input_tokens,
                e.output_tokens,
                in_words(e.cost),
                e.cache_hits,
                e.answered,
                e.failed,
                e.waiting,
            ]
            for e in found.enrichments
        ],
    )
    for each in found.enrichments:
        facts = [
            each.version and f"its table has version {each.version}, by {each.model}",
            each.version
            and each.next_version
            and f"the counts are of version {each.next_version}, which is not published",
            each.accuracy and "accuracy: " + ", ".join(f"{name} {share:.1%}" for name, share in each.accuracy.items()),
            each.waits_for,
        ]
        if any(facts):
            say(f"  {each.name}: {'; '.join(str(fact) for fact in facts if fact)}.")


def _show_dbt_sources(found: "Status") -> None:
    from rowcall.transform.freshness import in_words

    if found.dbt_sources:
        ages = (in_words(timedelta(seconds=s.age_seconds)) if s.age_seconds else "" for s in found.dbt_sources)
        rows = [[s.name, age, s.freshness] for s, age in zip(found.dbt_sources, ages, strict=True)]
        say()
        show_table(["dbt source", "age", "freshness"], rows)


def _show_held(found: "Status") -> None:
    """The models that readers do not have as the data now stand."""
    from rowcall.operations.models import IN_TROUBLE, tally

    if not (held := [model for model in found.models if model.state in IN_TROUBLE]):
        return
    rows = [[m.name, m.state, m.readers_have, m.withheld] for m in held[:_MODELS_SHOWN]]
    say()
    show_table(["model", "state", "readers have", "held back"], rows)
    if more := held[_MODELS_SHOWN:]:
        say(f"and {len(more):,} more ({tally(more)}): `rowcall report` and `rowcall status --json` list all.")


def _show_warnings(found: "Status") -> None:
    from rowcall.cli.summaries import show_list
    from rowcall.operations.models import IN_TROUBLE

    if ungated := [model for model in found.models if model.ungated]:
        say(f"\nNot gated: readers of {counted(len(ungated), 'model')} can see unchecked rows", "bold")
        if len(ungated) > _UNGATED_SHOWN:
            others = [model.name for model in ungated if model.state not in IN_TROUBLE]
            ungated = [model for model in ungated if model.state in IN_TROUBLE]
            show_list([f"{listed(others)}: `rowcall report` says why."] if others else [], "yellow")
        show_list([f"{model.name}: {model.ungated}" for model in ungated], "yellow")
    warnings = [f"test {test.name}: {test.message}" for test in found.tests if test.severity == "warning"]
    subjects = defaultdict(list)
    for finding in (finding for finding in found.findings if finding.severity == "warning"):
        subjects[finding.check].append(finding.subject)
    if warnings or subjects:
        say("\nWarnings", "bold")
        show_list(warnings, "yellow")
    for check, names in subjects.items():
        say(f"  {check} ({len(names):,}) in {listed(list(dict.fromkeys(names)))}", "yellow")
    if subjects:
        say("  `rowcall audit` says more.")


def _when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}" if moment else "never"


def _build(table: "TableStatus") -> str:
    return "due" if table.build_due else "held back" if table.held_back else "done" if table.last_load else ""
