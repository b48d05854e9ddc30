"""The findings that stand, and how far they can be relied on."""

from dataclasses import dataclass

from rowcall.audit.finding import Finding
from rowcall.config.project import Project
from rowcall.ledger.audit import read_findings, read_models
from rowcall.ledger.builds import read_nodes
from rowcall.ledger.state import get_state
from rowcall.ledger.tables import read_tables
from rowcall.transform.dbt_project import DbtProject
from rowcall.warehouse.interface import Session

AUDITED_CODE = "audited_code"
"""The name in the ledger of the digest of the dbt folder that was last audited."""


@dataclass(frozen=True)
class Standing:
    findings: list[Finding]
    checked: int
    unbuilt: int
    """Models that failed, stand on a failure, or have no data yet."""
    is_stale: bool


def read_standing(db: Session, project: Project) -> Standing | None:
    """None before the first build."""
    built_at = db.value("select max(started_at) from rowcall.builds")
    if not built_at:
        return None
    states = read_nodes(db)
    models = [model for model in read_models(db).values() if model.kind in ("model", "snapshot")]
    checked = sum(bool(m.audited) and (m.node_id not in states or states[m.node_id].is_good) for m in models)
    has_new_rows = any(table.changed_at and table.changed_at > built_at for table in read_tables(db).values())
    is_edited = get_state(db, AUDITED_CODE) != DbtProject.of(project).digest()
    return Standing(read_findings(db), checked, len(models) - checked, has_new_rows or is_edited)
