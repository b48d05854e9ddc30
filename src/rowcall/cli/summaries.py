"""The short accounts of a load, a build and an enrichment."""

from collections.abc import Sequence

from rowcall.cli.console import say, show_table
from rowcall.config.project import Project
from rowcall.core.attention import Attention
from rowcall.core.errors import unredacted
from rowcall.core.wording import counted, listed
from rowcall.enrich.money import in_words
from rowcall.enrich.report import EnrichReport
from rowcall.lakehouse.report import LakehouseReport
from rowcall.ledger.findings import Finding
from rowcall.ledger.loads import LoadReport
from rowcall.transform.report import BuildReport

_SHOWN = 10


def show_list(lines: Sequence[str], style: str = "", indent: str = "  ") -> None:
    for line in lines[:_SHOWN]:
        say(f"{indent}{unredacted(line)}", style)
    if len(lines) > _SHOWN:
        say(f"{indent}and {len(lines) - _SHOWN:,} more: `rowcall status --json` lists all.", style)


def show_load(report: LoadReport) -> None:
    loads = [load for load in report.tables if load.files or load.rows_read or load.counts.changed]
    versioned = [load for load in report.tables if load.counts.in_history]
    if loads:
        has_files = any(load.files for load in loads)
        say(f"Loaded {report.source}", "bold")
        show_table(
            ["table", *(["files"] if has_files else []), "read", "loaded", "quarantined", "new", "changed", "deleted"],
            [
                [
                    *(load.table.name, *([load.files] if has_files else [])),
                    *(load.rows_read, load.rows_loaded, load.rows_quarantined),
                    *(load.counts.inserted, load.counts.updated, load.counts.deleted),
                ]
                for load in loads
            ],
        )
        for load in (load for load in loads if load.counts.erased):
            say(f"  {load.table.name}: {counted(load.counts.erased, 'row')} skipped because of an earlier erasure.")
    elif not versioned:
        say(f"{report.source}: nothing {'was loaded' if report.failures else 'new to load'}.")
    if versioned:
        versions = counted(sum(load.counts.in_history for load in versioned), "version")
        say(f"Added or ended {versions} in the history of {listed([load.table.name for load in versioned])}.")
    show_list([*report.warnings, *report.notes], "yellow")
    show_list(report.failures, "red")
    if loads:
        say()


def show_problems(warnings: Sequence[Attention], errors: Sequence[Attention]) -> None:
    """Every error is shown whole, since the ledger keeps only the safe part of each."""

    def text(problem: Attention) -> str:
        return (problem.detail or problem.message).replace("\n", "\n    ")

    show_list([f"warning: {problem.kind} {problem.subject}: {text(problem)}" for problem in warnings], "yellow")
    for problem in errors:
        say(f"  {problem.kind} {problem.subject} failed: {text(problem)}", "red")


def show_finding(finding: Finding) -> None:
    text = " ".join(filter(None, (finding.summary, finding.samples, finding.advice if finding.is_error else "")))
    say(f"  {finding.severity}: {finding.title}. {text}", "red" if finding.is_error else "yellow")


def show_build(report: BuildReport) -> None:
    if report.built or report.tests_passed or report.errors:
        failed = f", {len(report.errors):,} failed" if report.errors else ""
        say(
            f"Built {counted(len(report.built), 'model')}; {counted(report.tests_passed, 'test')} passed{failed}.",
            "bold",
        )
    else:
        say("Nothing to build.")
    show_problems(report.warnings, report.errors)
    shown = [finding for finding in report.findings if finding.is_error or finding in report.new_findings][:_SHOWN]
    for finding in shown:
        show_finding(finding)
    if more := len(report.findings) - len(shown):
        say(f"  `rowcall audit` lists {counted(more, 'more finding' if shown else 'earlier finding')}.", "yellow")
    for pipeline in report.pipelines:
        if pipeline.copied:
            tables = [name if rows is None else f"{name} ({rows:,})" for name, rows in pipeline.copied]
            others = f" and {len(tables) - _SHOWN:,} more" if len(tables) > _SHOWN else ""
            say(f"Published {pipeline.name}: {', '.join(tables[:_SHOWN])}{others}", "green")
        for table in pipeline.dropped:
            say(f"Dropped {table}, which is no longer in the project.", "yellow")
        if pipeline.held:
            what = f"{listed(pipeline.held)} of {pipeline.name}"
            say(f"Held back {what}: {unredacted(pipeline.reason or '')}. Readers keep the last good rows.", "red")
        elif pipeline.status == "held back":
            say(
                f"Held back {pipeline.name}: {unredacted(pipeline.reason or '')}. Readers keep its last good marts.",
                "red",
            )
        if pipeline.status == "waiting":
            what = f"{listed(pipeline.waiting)} of {pipeline.name}" if pipeline.waiting else pipeline.name
            say(f"Not published yet: {what}, {pipeline.reason}.")
    if report.passed_over:
        say(f"Overridden for this build: {', '.join(report.passed_over)}. The next build is gated again.", "yellow")
    show_list(report.notes, "yellow")
    for loss in report.losses:
        say(f"  {loss}", "red")
    if skipped := [pipeline.name for pipeline in report.pipelines if pipeline.status == "skipped"]:
        say(f"Skipped, with no data yet: {', '.join(skipped)}.")


def show_enrichment(report: EnrichReport) -> None:
    for outcome in report.outcomes:
        name, tally = outcome.name, outcome.tally
        if outcome.calls or outcome.changed:
            spent = f"{counted(outcome.calls, 'call')}, {counted(outcome.tokens, 'token')}"
            spent += f", a cost of {in_words(outcome.spent.cost)}" if outcome.spent.cost else ""
            rows = f"{tally.answered:,} answered, {tally.failed:,} failed, {tally.waiting:,} waiting"
            say(f"Enriched {name}: {spent}, {outcome.cache_hits:,} from the cache; {rows}.", "bold")
        elif not (outcome.problem or outcome.waits_for):
            say(f"{name}: nothing new to ask.")
        if (scores := outcome.assessment.scores) and (outcome.calls or outcome.changed):
            say(f"  Accuracy against its labels: {', '.join(map(str, scores))}.")
        if outcome.waits_for:
            say(f"{name} waits: {outcome.waits_for}.")
        if tally.given_up:
            show_list(
                [f"{counted(tally.given_up, 'row')} given up: `rowcall enrich --retry-failed` asks again."], "yellow"
            )
        show_list(outcome.reasons, "red")
    show_list(report.failures, "red")


def show_lakehouse(report: LakehouseReport) -> None:
    if report.written:
        rows = counted(sum(write.rows_written for write in report.written), "row")
        say(f"Wrote {rows} to the lakehouse, for {listed([write.table for write in report.written])}.", "green")
    if report.dropped:
        say(f"Dropped from the lakehouse: {listed(report.dropped)}.")
    if not (report.written or report.dropped or report.waiting or report.failures):
        say("The lakehouse is up to date.")
    show_list([f"In the lakehouse, {line}" for line in report.waiting], "yellow", "")
    show_list(report.failures, "red", "")


def show_no_model(project: Project) -> None:
    how = "set LLM_PROVIDER=local" if _reads_llm_provider(project) else "give the target an `llm` in rowcall.yml"
    say(f"Enrichment is off. To switch it on, {how} (docs/enrichment.md) and run `rowcall run`.", "yellow")


def _reads_llm_provider(project: Project) -> bool:
    return project.llm is not None and "${LLM_PROVIDER" in (project.root / "rowcall.yml").read_text(encoding="utf-8")
