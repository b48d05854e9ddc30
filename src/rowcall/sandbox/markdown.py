"""A sandbox's report for a pull request. It holds no value of a source's rows."""

import re

from rowcall.core.wording import counted, listed
from rowcall.sandbox.report import ModelResult, SandboxReport

_MOST_MODELS = 100
_MOST_PROBLEMS = 20
_LONGEST_TEXT = 2_000


def as_markdown(report: SandboxReport) -> str:
    built = sum(model.status not in ("failed", "skipped") for model in report.models)
    where = "on sources with no rows" if report.is_empty else "on production's data"
    tests = counted(report.tests_passed, "test")
    lines = [
        f"### Rowcall: {'passed' if report.has_passed else 'failed'}",
        "",
        f"{counted(built, 'model')} of {len(report.models):,} and {tests} passed, {where}.",
    ]
    models = sorted((m for m in report.models if m.status != "passed"), key=lambda model: model.status != "failed")
    if impacts := [line for model in models[:_MOST_MODELS] if (line := _impact(model))]:
        lines += ["", *impacts]
    if models:
        lines += ["", "| Model | Status | Added | Removed | Changed | Columns |", "|---|---|--:|--:|--:|---|"]
        lines += map(_row, models[:_MOST_MODELS])
    problems = [
        *(("Error", p.subject, (p.detail if report.is_empty else "") or p.message) for p in report.errors),
        *(("Error", f.subject, f"{f.check}: {f.summary}") for f in report.findings if f.is_error),
        *(("Warning", p.subject, p.message) for p in report.warnings),
        *(("Warning", f.subject, f"{f.check}: {f.summary}") for f in report.findings if not f.is_error),
    ]
    for kind, name, text in problems[:_MOST_PROBLEMS]:
        fence = _longer_run(text, 3)
        lines += ["", f"**{kind}** in {_code(name)}", "", fence, text[:_LONGEST_TEXT], fence]
    if more := max(len(models) - _MOST_MODELS, 0) + max(len(problems) - _MOST_PROBLEMS, 0):
        lines += ["", f"`rowcall sandbox` shows {more:,} more."]
    return "\n".join(lines) + "\n"


def _impact(model: ModelResult) -> str:
    """A sum can be one row's value, so only its change is shown."""
    if not model.diff or model.diff.is_empty:
        return ""
    sums = listed([f"{_code(each.column)} {each.change}" for each in model.diff.sums])
    exposures = ", ".join(map(_code, model.exposures))
    parts = [sums and f"In sum: {sums}.", exposures and f"Exposures affected: {exposures}."]
    return " ".join(filter(None, [f"- {_code(model.name)}.", *parts])) if any(parts) else ""


def _row(model: ModelResult) -> str:
    diff = model.diff
    counts = [f"{count:,}" for count in (diff.added, diff.removed, diff.changed)] if diff else ["", "", ""]
    cells = [_code(model.name), model.status, *counts, " ".join(map(_code, diff.column_changes)) if diff else ""]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _code(text: str) -> str:
    """A name stays text, whatever it holds."""
    ticks, text = _longer_run(text, 1), " ".join(text.split())
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _longer_run(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
