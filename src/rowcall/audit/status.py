"""The findings that stand, and how far they can be relied on."""

from dataclasses import dataclass

from rowcall.config.project import Project
from rowcall.core.digest import digest
from rowcall.dbt_project.project import DbtProject
from rowcall.ledger.audit import read_findings, read_models
from rowcall.ledger.builds import last_build, read_nodes
from rowcall.ledger.findings import Finding, folded
from rowcall.ledger.state import get_state
from rowcall.ledger.tables import read_tables
from rowcall.warehouse.interface import Session

AUDITED_CODE = "audited_code"
"""The name in the ledger of the digest of the dbt folder that was last audited."""
AUDITED_ALLOWANCES = "audited_allowances"


@dataclass(frozen=True)
class AuditStatus:
    findings: list[Finding]
    checked: int
    unbuilt: int
    """Models that failed, stand on a failure, or have no data yet."""
    is_stale: bool


def allowances_mark(project: Project) -> str:
    mark = digest(repr(project.audit.allow)) if project.audit.allow else ""
    return mark + ("warn" if project.audit.mode == "warn" else "")


def read_audit_status(db: Session, project: Project) -> AuditStatus | None:
    """None before the first build."""
    if not (build := last_build(db)):
        return None
    states = read_nodes(db)
    models = [model for model in read_models(db).values() if model.kind in ("model", "snapshot")]
    built = [m for m in models if m.audited and (m.node_id not in states or states[m.node_id].is_good)]
    findings = read_findings(db)
    unchecked = {finding.node_id for finding in findings if finding.check in ("not_checked", "check_crashed")}
    checked = sum(model.node_id not in unchecked for model in built)
    has_new_rows = any(table.changed_at and table.changed_at > build.started_at for table in read_tables(db).values())
    is_edited = get_state(db, AUDITED_CODE) != DbtProject.of(project).digest()
    is_edited |= (get_state(db, AUDITED_ALLOWANCES) or "") != allowances_mark(project)
    return AuditStatus(folded(findings), checked, len(models) - len(built), has_new_rows or is_edited)
