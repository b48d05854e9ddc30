"""Gives readers an earlier publication, without dbt, and pauses the pipeline so that it stays."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, SettingsError, unredacted
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.ledger.builds import read_pipelines, write_pipelines
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.lakehouse import unreached_lakehouses
from rowcall.ledger.pauses import set_paused
from rowcall.ledger.publications import Address, Publication
from rowcall.ledger.state import get_state, set_state
from rowcall.operations.history import require_pipeline
from rowcall.transform.promotion import deliver
from rowcall.transform.readers import update_readers_file
from rowcall.transform.seals import Seals
from rowcall.transform.up_to_date import unsettle
from rowcall.transform.versions import Versions
from rowcall.warehouse.interface import Session

UNDER_WAY = "rollback:{}"
"""In the ledger: the publication that a rollback which has not finished was going to."""


@dataclass(frozen=True)
class Rollback:
    pipeline: str
    to: Publication
    rows: dict[Relation, tuple[int | None, int | None]]
    """Of each address that changes: now, and afterwards."""
    left: list[str]
    """Addresses that stay as they are, since that publication has no version of them."""
    unreached_lakehouses: Sequence[str] = ()


def plan_rollback(project: Project, pipeline: str, to: int | None = None) -> Rollback:
    """By default, to the publication before the one that readers have."""
    with open_warehouse(project).read() as db:
        plan = _plan(db, Versions(db, Seals(db), {}), pipeline, to)
        return replace(plan, unreached_lakehouses=unreached_lakehouses(db, project.lakehouse))


def roll_back(project: Project, pipeline: str, to: int | None = None) -> Rollback:
    with open_warehouse(project).write() as db:
        versions = Versions(db, Seals(db), {})
        plan, before = _plan(db, versions, pipeline, to), dict(versions.addresses)
        with db.transaction():
            set_paused(db, "pipeline", pipeline, True, f"rolled back to publication {plan.to.id}")
            set_state(db, UNDER_WAY.format(pipeline), str(plan.to.id))
            unsettle(db)
        for address in plan.rows:
            entry = before.get(address) or Address(str(address), pipeline)
            version = versions.versions[plan.to.version_ids[str(address)]]
            versions.addresses[address] = replace(entry.holding(version), built_at=None)
        if errors := deliver(db, versions, before, plan.rows):
            address, reason = next(iter(errors.items()))
            what = f"{pipeline} is paused, but {address} was not rolled back: "
            raise RowcallError(f"{what}{reason}.", f"{what}{unredacted(reason)}.")
        update_readers_file(db, versions)
        with db.transaction():
            _record(db, versions, plan)
            set_state(db, UNDER_WAY.format(pipeline), "")
        return plan


def _record(db: Session, versions: Versions, plan: Rollback) -> None:
    pipeline, outcome = plan.pipeline, f"rolled back to publication {plan.to.id}"
    if version_ids := versions.unrecorded().get(pipeline):
        at = versions.record(pipeline, version_ids, {"note": outcome, "rollback_to": plan.to.id}).published_at
        states = read_pipelines(db).values()
        write_pipelines(db, [replace(state, published_at=at) if state.name == pipeline else state for state in states])
    versions.save()
    record_command(db, f"rollback {pipeline}", f"{pipeline} was {outcome}.")


def _plan(db: Session, versions: Versions, pipeline: str, to: int | None) -> Rollback:
    require_pipeline(versions, pipeline)
    kept = {each.id: each for each in versions.publications if each.pipeline == pipeline}
    to = to or int(get_state(db, UNDER_WAY.format(pipeline)) or 0) or _previous(kept)
    if to not in kept:
        what = f"publication {to}" if to else "earlier publication"
        raise SettingsError(f"No {what} of {pipeline} is kept. Those that are: {', '.join(map(str, kept)) or 'none'}.")
    wanted = {Relation.parse(address): id for address, id in kept[to].version_ids.items()}
    if lost := [str(address) for address, id in wanted.items() if id not in versions.versions]:
        raise RowcallError(f"Publication {to} is no longer whole: its version of {listed(lost)} is gone.")
    rows = {}
    for address, id in wanted.items():
        entry = versions.addresses.get(address)
        is_its = entry.pipeline == pipeline if entry else address not in versions.seals.catalog
        if is_its and not (entry and entry.version_id == id and versions.seals.is_intact(address)):
            rows[address] = (entry.row_count if entry else None, versions.versions[id].row_count)
    mine = (entry for entry in versions.addresses.values() if entry.pipeline == pipeline)
    left = [
        entry.address for entry in mine if entry.relation not in wanted and entry.relation in versions.seals.catalog
    ]
    return Rollback(pipeline, kept[to], rows, left)


def _previous(kept: dict[int, Publication]) -> int:
    """After a rollback, readers have the publication that it went to. 0 if there is none before that."""

    def origin(id: int) -> int:
        return origin(earlier) if id in kept and (earlier := json.loads(kept[id].cause).get("rollback_to")) else id

    current = origin(max(kept, default=0))
    return max((id for id in kept if id < current), default=0)
