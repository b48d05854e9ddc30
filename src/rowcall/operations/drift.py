"""Asks the next build to compare incremental models with their full refresh.

A build does it, since only there is every model known to be current, and since what it finds must reach the gate.
"""

from datetime import datetime

from rowcall.config.project import Project
from rowcall.ledger.audit import ALL_COMPARED, CHANGED_MODELS, DRIFT_REQUEST, EVERY_MODEL, read_models
from rowcall.ledger.builds import read_nodes
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.state import get_state, set_state, utc_now
from rowcall.transform.up_to_date import mark_out_of_date
from rowcall.warehouse.interface import Session

_REQUESTED_AT = "drift_requested_at"


def request_comparison(project: Project, *, of_every_model: bool = False) -> bool:
    """By default, of those that have changed since they were last compared. Returns whether there are any."""
    warehouse = open_warehouse(project)
    with warehouse.read() as db:
        if not of_every_model and not _is_due(db, project):
            return False
    with warehouse.write() as db, db.transaction():
        if of_every_model or not get_state(db, DRIFT_REQUEST):
            set_state(db, DRIFT_REQUEST, EVERY_MODEL if of_every_model else CHANGED_MODELS)
        set_state(db, _REQUESTED_AT, utc_now().isoformat())
        mark_out_of_date(db)
    return True


def _is_due(db: Session, project: Project) -> bool:
    last, pause = get_state(db, _REQUESTED_AT), project.audit.drift_every
    if get_state(db, ALL_COMPARED):
        return False
    if last and pause and utc_now() < datetime.fromisoformat(last) + pause:
        return False
    built = {id for id, state in read_nodes(db).items() if state.is_good}
    models = (model for id, model in read_models(db).items() if model.materialized == "incremental" and id in built)
    return any(model.compared != model.audited for model in models)
