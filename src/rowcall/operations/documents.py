"""What `status`, `plan` and `diff` give to programs, with `--json` and through `rowcall.api`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rowcall.operations.history import ModelDiff
    from rowcall.operations.plan import RunPlan
    from rowcall.operations.status import Status

_STATUS_KEYS = (
    *("target", "tables", "pipelines", "unmatched_files", "slots", "enrichments", "attention"),
    *("models", "tests", "findings", "paused", "notes", "lakehouse", "dbt_sources"),
)


def status_document(found: "Status") -> dict[str, Any]:
    return {key: getattr(found, key) for key in _STATUS_KEYS}


def plan_document(found: "RunPlan") -> dict[str, Any]:
    loads = [{"table": str(load.table), "reason": load.reason} for load in found.load]
    return {"load": loads, "build": found.build, "tests": found.tests, "put_back": found.put_back}


def diff_document(found: "ModelDiff") -> dict[str, Any]:
    causes = [{"id": publication.id, **publication.cause} for publication in found.publications]
    which = {"table": found.address, "from": found.before, "to": found.after}
    return {**which, **asdict(found.diff), "exposures": found.exposures, "causes": causes}
