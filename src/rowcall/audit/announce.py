"""Attaches findings to the flow run, without their sample values."""

from collections.abc import Sequence

from rowcall.audit.finding import Finding
from rowcall.config.project import Project
from rowcall.events.announce import attach


def announce_findings(project: Project, findings: Sequence[Finding]) -> None:
    rows: list[dict[str, object]] = [
        {"severity": f.severity, "check": f.check, "subject": f.subject, "message": f"{f.summary} {f.advice}"}
        for f in findings
    ]
    attach(project, "findings", "The audit's findings. `rowcall audit` adds sample values.", rows)
