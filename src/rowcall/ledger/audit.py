"""The ledger's record of the dbt project and of the audit's findings. With it, reading them needs no dbt."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rowcall.core.relation import Relation
from rowcall.ledger.findings import BLOCKING, Finding, in_order
from rowcall.ledger.records import read_records, write_records
from rowcall.warehouse.interface import Sql

ALL_COMPARED = "drift_all_compared"
"""Set while no incremental model has changed since it was compared, which spares a sweep reading the models."""
DRIFT_REQUEST = "drift_request"
"""In `rowcall.state`: which incremental models the next build is to compare with their full refresh. It is one of the
two words below, or their ids."""
EVERY_MODEL, CHANGED_MODELS = "all", "changed"


@dataclass(frozen=True)
class ModelEntry:
    node_id: str
    name: str
    kind: str
    relation: str | None
    layer: str
    materialized: str | None
    pipeline: str | None
    parents: str
    code: str
    sql_text: str | None
    audited: str | None
    compared: str | None = None
    profile: str | None = None

    @property
    def table(self) -> Relation | None:
        return Relation.parse(self.relation) if self.relation else None

    @property
    def parent_ids(self) -> list[str]:
        return self.parents.split(",") if self.parents else []


def read_models(db: Sql, *, with_tests: bool = False) -> dict[str, ModelEntry]:
    which = "" if with_tests else "where kind not in ('test', 'unit_test')"
    return {model.node_id: model for model in read_records(db, "models", ModelEntry, f"{which} order by name")}


def read_findings(db: Sql) -> list[Finding]:
    query = "select node_id, check_name, subject, summary, advice, samples, severity, join_names, row_count, total_rows"
    findings = []
    for id, check, subject, summary, advice, samples, severity, joins, *counts in db.cached("findings").rows(
        f"{query} from rowcall.findings"
    ):
        is_warning_only, names = check in BLOCKING and severity != "error", tuple(json.loads(joins))
        findings.append(Finding(id, check, subject, summary, advice, samples, is_warning_only, names, *counts))
    return in_order(findings)


def write_audit(
    db: Sql, before: Mapping[str, ModelEntry], after: Mapping[str, ModelEntry], findings: Sequence[Finding] | None
) -> None:
    """Writes the models that differ. Without `findings`, those stay as they are."""
    with db.transaction():
        write_records(db, "models", "node_id", before.values(), after.values())
        if findings is not None:
            db.cached("findings").execute("delete from rowcall.findings")
            db.cached("findings").insert(Relation("rowcall", "findings"), list(map(_finding_entry, findings)))


def _finding_entry(finding: Finding) -> dict[str, object]:
    texts = ("node_id", "subject", "severity", "summary", "advice", "samples")
    return {name: getattr(finding, name) for name in texts} | {
        "check_name": finding.check,
        "join_names": json.dumps(finding.join_names),
        "row_count": finding.rows,
        "total_rows": finding.total,
    }
