"""Gives readers an earlier publication, without dbt, and pauses the pipeline or the model so that it stays."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.dbt_project.graph import reach
from rowcall.ledger.audit import ModelEntry, read_models
from rowcall.ledger.builds import read_pipelines, write_pipelines
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.lakehouse import unreached_lakehouses
from rowcall.ledger.pauses import set_paused
from rowcall.ledger.publications import Address, Publication, PublicationLedger, read_addresses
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
class Scope:
    """What is rolled back: a pipeline, or one of its models with those below it."""

    name: str
    pipeline: str
    address: str | None = None
    """The model's."""
    below: Collection[str] = ()
    """The ids of the model and of its descendants."""


@dataclass(frozen=True)
class Rollback:
    scope: Scope
    to: Publication
    plan: Plan
    rows: dict[Relation, tuple[int | None, int | None]]
    """The row counts of each address that changes: now, and afterwards."""
    left: list[str]
    """Addresses that stay as they are, since that publication has no version of them."""
    unreached_lakehouses: Sequence[str] = ()


def preview_rollback(project: Project, name: str, to: int | None = None) -> Rollback:
    """`name` is a pipeline, or a model of `main`. By default it goes to what readers had before what they have."""
    with open_warehouse(project).read() as db:
        state = State.of(db)
        rollback = plan_rollback(state, _scope(db, state.ledger, name), to or _under_way(db, name))
        return replace(rollback, unreached_lakehouses=unreached_lakehouses(db, project.lakehouse))


def roll_back(project: Project, name: str, to: int | None = None) -> Rollback:
    with open_warehouse(project).write() as db:
        state = State.of(db)
        scope = _scope(db, state.ledger, name)
        rollback, pipeline = plan_rollback(state, scope, to or _under_way(db, name)), scope.pipeline
        note, last = f"rolled back to publication {rollback.to.id}", state.ledger.last_publication(pipeline)

        def begin() -> None:
            set_paused(db, "model" if scope.address else "pipeline", name, True, note)
            set_state(db, UNDER_WAY.format(name), str(rollback.to.id))
            mark_out_of_date(db)

        def finish() -> None:
            if (new := state.ledger.last_publication(pipeline)) and new != last:
                pipelines = read_pipelines(db).values()
                write_pipelines(
                    db, [replace(p, published_at=new.published_at) if p.name == pipeline else p for p in pipelines]
                )
            record_command(db, f"rollback {name}", f"{name} was {note}.")
            set_state(db, UNDER_WAY.format(name), "")

        for address, error in apply(db, state, rollback.plan, with_intent=begin).errors.items():
            what = f"{name} is paused, but {address} was not rolled back: "
            raise RowcallError(f"{what}{str(error).rstrip('.')}.", f"{what}{error.detail.rstrip('.')}.")
        update_readers_file(db, state.ledger)
        cause: dict[str, object] = {"note": note, "rollback_to": rollback.to.id}
        cause = {"note": f"{name} {note}"} if scope.address else cause  # The pipeline as a whole has not gone back.
        apply(db, state, Plan(causes={pipeline: cause}), with_outcome=finish)
        return rollback


def plan_rollback(state: State, scope: Scope, to: int | None) -> Rollback:
    ledger, pipeline, plan, rows = state.ledger, scope.pipeline, Plan(), {}
    own = (each for each in ledger.publications if each.pipeline == pipeline)
    kept = {each.id: each for each in own if not scope.address or scope.address in each.version_ids}
    if (to := to or (_before_version(kept, scope.address) if scope.address else _previous(kept))) not in kept:
        what = f"publication {to}" if to else "earlier publication"
        ids = ", ".join(map(str, kept)) or "none"
        raise SettingsError(f"No {what} of {scope.name} is kept. Those that are: {ids}.")
    wanted = {Relation.parse(address): id for address, id in kept[to].version_ids.items()}
    mine = [
        e for e in ledger.addresses.values() if (e.node_id in scope.below if scope.address else e.pipeline == pipeline)
    ]
    if scope.address:
        wanted = {entry.relation: wanted[entry.relation] for entry in mine if entry.relation in wanted}
    if lost := [str(address) for address, id in wanted.items() if id not in ledger.versions]:
        raise RowcallError(f"Publication {to} is no longer whole: its version of {listed(lost)} is gone.")
    for address, id in wanted.items():
        entry = ledger.addresses.get(address) or Address(str(address), "" if address in state.catalog else pipeline)
        if entry.pipeline == pipeline and not (entry.version_id == id and state.checksums.is_intact(address)):
            plan.publish[address] = Promotion(replace(entry, built_at=None), ledger.versions[id])
            rows[address] = entry.row_count, ledger.versions[id].row_count
    left = [entry.address for entry in mine if entry.relation not in wanted and entry.relation in state.catalog]
    return Rollback(scope, kept[to], plan, rows, left)


def models_published_alone(db: Session) -> dict[str, ModelEntry]:
    """Gives the models of `main`, by their addresses."""
    models, entries = read_models(db), read_addresses(db).values()
    return {e.address: models[e.node_id] for e in entries if e.is_alone and e.node_id and e.node_id in models}


def _scope(db: Session, ledger: PublicationLedger, name: str) -> Scope:
    if all(entry.pipeline != name for entry in ledger.addresses.values()):
        models = read_models(db).values()
        for address, model in models_published_alone(db).items():
            if model.name == name:
                below = reach([model.node_id], lambda id: [m.node_id for m in models if id in m.parent_ids])
                return Scope(name, str(model.pipeline), address, below)
        if other := next((model for model in models if model.name == name and model.pipeline), None):
            raise SettingsError(f"{name} is published together with its pipeline: `rowcall rollback {other.pipeline}`.")
    require_pipeline(ledger, name)
    return Scope(name, name)


def _before_version(kept: dict[int, Publication], address: str) -> int:
    """Gives the last publication that has the version before the address's present one. 0 if there is none."""
    versions = {id: each.version_ids[address] for id, each in kept.items()}
    earlier = ((version, id) for id, version in versions.items() if version < versions[max(versions)])
    return max(earlier, default=(0, 0))[1]


def _under_way(db: Session, pipeline: str) -> int:
    return int(get_state(db, UNDER_WAY.format(pipeline)) or 0)


def _previous(kept: dict[int, Publication]) -> int:
    """After a rollback, readers have the publication that it went to. 0 if there is none before that."""

    def origin(id: int) -> int:
        return origin(earlier) if id in kept and (earlier := json.loads(kept[id].cause).get("rollback_to")) else id

    current = origin(max(kept, default=0))
    return max((id for id in kept if id < current), default=0)
