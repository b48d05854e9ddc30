"""Gives readers an earlier publication, without dbt, and pauses the pipeline so that it stays."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, SettingsError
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
from rowcall.publishing.apply import apply
from rowcall.publishing.plan import Plan, Promotion
from rowcall.publishing.readers import update_readers_file
from rowcall.publishing.state import State
from rowcall.transform.up_to_date import mark_out_of_date
from rowcall.warehouse.interface import Session

UNDER_WAY = "rollback:{}"
"""In the ledger: the publication that a rollback which has not finished was going to."""


@dataclass(frozen=True)
class Rollback:
    pipeline: str
    to: Publication
    plan: Plan
    rows: dict[Relation, tuple[int | None, int | None]]
    """The row counts of each address that changes: now, and afterwards."""
    left: list[str]
    """Addresses that stay as they are, since that publication has no version of them."""
    unreached_lakehouses: Sequence[str] = ()


def preview_rollback(project: Project, pipeline: str, to: int | None = None) -> Rollback:
    """By default it goes to the publication before the one that readers have."""
    with open_warehouse(project).read() as db:
        rollback = plan_rollback(State.of(db), pipeline, to or _under_way(db, pipeline))
        return replace(rollback, unreached_lakehouses=unreached_lakehouses(db, project.lakehouse))


def roll_back(project: Project, pipeline: str, to: int | None = None) -> Rollback:
    with open_warehouse(project).write() as db:
        state = State.of(db)
        rollback = plan_rollback(state, pipeline, to or _under_way(db, pipeline))
        note, last = f"rolled back to publication {rollback.to.id}", state.ledger.last_publication(pipeline)

        def begin() -> None:
            set_paused(db, "pipeline", pipeline, True, note)
            set_state(db, UNDER_WAY.format(pipeline), str(rollback.to.id))
            mark_out_of_date(db)

        def finish() -> None:
            if (new := state.ledger.last_publication(pipeline)) and new != last:
                pipelines = read_pipelines(db).values()
                write_pipelines(
                    db, [replace(p, published_at=new.published_at) if p.name == pipeline else p for p in pipelines]
                )
            record_command(db, f"rollback {pipeline}", f"{pipeline} was {note}.")
            set_state(db, UNDER_WAY.format(pipeline), "")

        for address, error in apply(db, state, rollback.plan, with_intent=begin).errors.items():
            what = f"{pipeline} is paused, but {address} was not rolled back: "
            raise RowcallError(f"{what}{str(error).rstrip('.')}.", f"{what}{error.detail.rstrip('.')}.")
        update_readers_file(db, state.ledger)
        apply(db, state, Plan(causes={pipeline: {"note": note, "rollback_to": rollback.to.id}}), with_outcome=finish)
        return rollback


def plan_rollback(state: State, pipeline: str, to: int | None) -> Rollback:
    ledger, plan, rows = state.ledger, Plan(), {}
    require_pipeline(ledger, pipeline)
    kept = {each.id: each for each in ledger.publications if each.pipeline == pipeline}
    if (to := to or _previous(kept)) not in kept:
        what = f"publication {to}" if to else "earlier publication"
        raise SettingsError(f"No {what} of {pipeline} is kept. Those that are: {', '.join(map(str, kept)) or 'none'}.")
    wanted = {Relation.parse(address): id for address, id in kept[to].version_ids.items()}
    if lost := [str(address) for address, id in wanted.items() if id not in ledger.versions]:
        raise RowcallError(f"Publication {to} is no longer whole: its version of {listed(lost)} is gone.")
    for address, id in wanted.items():
        entry = ledger.addresses.get(address) or Address(str(address), "" if address in state.catalog else pipeline)
        if entry.pipeline == pipeline and not (entry.version_id == id and state.checksums.is_intact(address)):
            plan.publish[address] = Promotion(replace(entry, built_at=None), ledger.versions[id])
            rows[address] = entry.row_count, ledger.versions[id].row_count
    mine = (entry for entry in ledger.addresses.values() if entry.pipeline == pipeline)
    left = [entry.address for entry in mine if entry.relation not in wanted and entry.relation in state.catalog]
    return Rollback(pipeline, kept[to], plan, rows, left)


def _under_way(db: Session, pipeline: str) -> int:
    return int(get_state(db, UNDER_WAY.format(pipeline)) or 0)


def _previous(kept: dict[int, Publication]) -> int:
    """After a rollback, readers have the publication that it went to. 0 if there is none before that."""

    def origin(id: int) -> int:
        return origin(earlier) if id in kept and (earlier := json.loads(kept[id].cause).get("rollback_to")) else id

    current = origin(max(kept, default=0))
    return max((id for id in kept if id < current), default=0)
