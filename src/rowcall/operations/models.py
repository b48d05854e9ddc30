"""Where every model and failing test stands after the last build, and what readers have of each model."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias, get_args

from rowcall.core.wording import counted, listed
from rowcall.dbt_project.graph import STORED, reach
from rowcall.ledger.audit import ModelEntry, read_models
from rowcall.ledger.builds import AWAITS, NodeState, read_nodes
from rowcall.ledger.findings import Finding
from rowcall.ledger.pauses import read_pauses
from rowcall.ledger.publications import Address, read_addresses
from rowcall.warehouse.interface import Session

ModelState: TypeAlias = Literal["failed", "failed a check", "held back", "skipped", "waiting", "published", "built"]
"""`skipped` was not built, since something above it failed. `built` has passed, and has no address."""
STATES: tuple[ModelState, ...] = get_args(ModelState)
IN_TROUBLE = STATES[:4]


@dataclass(frozen=True)
class FailingTest:
    name: str
    models: list[str]
    severity: Literal["error", "warning"]
    message: str


@dataclass(frozen=True)
class ModelStatus:
    id: str
    name: str
    pipeline: str | None
    state: ModelState
    reason: str | None
    address: str | None
    has_readers: bool
    """Whether anything is at its address."""
    rows: int | None
    """That readers have. None for a view."""
    built_at: datetime | None
    """Of what readers have. None while that is still plain dbt's."""
    held_rows: int | None
    ungated: str | None
    """Why readers can see rows of it that no check has seen."""

    @property
    def readers_have(self) -> str:
        if not self.has_readers:
            return "nothing" if self.address else ""
        return "a view" if self.rows is None else counted(self.rows, "row")

    @property
    def withheld(self) -> str:
        if self.held_rows is None:
            return "nothing new" if self.state == "held back" and self.has_readers else ""
        return counted(self.held_rows, "row")


def read_model_statuses(db: Session, findings: Sequence[Finding]) -> tuple[list[ModelStatus], list[FailingTest]]:
    """Each with the worst first."""
    entries, states, existing = read_models(db, with_tests=True), read_nodes(db), db.relations()
    addresses = {address.node_id: address for address in read_addresses(db).values()}
    tests, faults, pauses = [], defaultdict(list), {pause.name for pause in read_pauses(db) if pause.kind != "source"}
    for id, state in states.items():
        is_test = id.startswith(("test.", "unit_test."))
        subjects = [s for s in entries[id].parent_ids if s in entries] if is_test and id in entries else []
        if is_test and state.status in ("failed", "warned"):
            names = sorted(entries[subject].name for subject in subjects)
            severity: Literal["error", "warning"] = "error" if state.status == "failed" else "warning"
            tests.append(FailingTest(state.name, names, severity, state.message or ""))
        for subject in (subjects if is_test else [id]) if state.status == "failed" else ():
            faults[subject].append(f"{id.partition('.')[0]} {state.name} failed")
    for finding in (finding for finding in findings if finding.is_error):
        faults[finding.node_id].append(finding.title)
    models = []
    for id, entry in entries.items():
        if entry.kind in STORED and (id in states or id in faults):
            address = addresses.get(id)
            is_there = address is not None and bool(address.version_id or address.relation in existing)
            standing, reason = _standing(id, states.get(id), address, faults, entries, pauses)
            models.append(_status(entry, standing, reason, address, is_there))
    models.sort(key=lambda model: (STATES.index(model.state), model.name))
    return models, sorted(tests, key=lambda test: (test.severity, test.name))


def _standing(
    id: str,
    state: NodeState | None,
    address: Address | None,
    faults: Mapping[str, list[str]],
    entries: Mapping[str, ModelEntry],
    pauses: Collection[str],
) -> tuple[ModelState, str | None]:
    if state and state.status == "failed":
        return "failed", state.message
    if id in faults or not state:
        return "failed a check", listed(faults[id])
    ancestry = reach([id], lambda id: entries[id].parent_ids if id in entries else ())
    above = sorted(ancestry & faults.keys())
    cause, held = listed([fault for up in above for fault in faults[up]]), address.held_reason if address else None
    if not state.is_good:
        return ("skipped", cause) if cause else ("waiting", held or "it has no data yet, or its build was interrupted")
    if held and held.startswith(AWAITS) and not cause:
        return "waiting", held
    if held or cause:
        return "held back", held or cause
    if address and address.built_at != state.built_at:
        names = [address.pipeline, *(entries[up].name for up in sorted(ancestry) if up in entries and address.is_alone)]
        return "waiting", next((f"{name} is paused" for name in names if name in pauses), "the next build publishes it")
    return "published" if address else "built", None


def _status(entry: ModelEntry, state: ModelState, why: str | None, at: Address | None, is_there: bool) -> ModelStatus:
    return ModelStatus(
        id=entry.node_id,
        name=entry.name,
        pipeline=entry.pipeline,
        state=state,
        reason=why,
        address=at.address if at else None,
        has_readers=is_there,
        rows=at.row_count if at else None,
        built_at=at.built_at if at else None,
        held_rows=at.held_rows if at else None,
        ungated=at.ungated if at else None,
    )


def tally(models: Sequence[ModelStatus]) -> str:
    """`1 failed, 5 skipped, 90 published`."""
    counts = {state: sum(model.state == state for model in models) for state in STATES}
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
