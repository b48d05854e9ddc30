"""The ledger's record of dbt nodes and of pipelines."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from rowcall.core.attention import Attention
from rowcall.core.errors import unredacted
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import NodeStatus
from rowcall.ledger.records import add_records, in_lists, read_records
from rowcall.ledger.state import tick
from rowcall.warehouse.interface import Sql

PipelineStatus = Literal["published", "held back", "waiting", "skipped", "paused"]
AWAITS = "waiting for the answers of "
"""Starts the reason of a pipeline or an address that waits for an enrichment."""


@dataclass(frozen=True)
class NodeState:
    node_id: str
    name: str
    relation: str | None = None
    status: NodeStatus = "due"
    message: str | None = None
    code: str | None = None
    fingerprint: str | None = None
    built_at: datetime | None = None
    is_sound: bool = False
    source_tables: str = ""
    seconds: float | None = None

    @property
    def sources(self) -> list[Relation]:
        """The tables that it rests on."""
        return [Relation.parse(table) for table in self.source_tables.split(",") if table]

    @property
    def is_good(self) -> bool:
        return self.status in ("passed", "warned")


@dataclass(frozen=True)
class PipelineState:
    name: str
    status: PipelineStatus
    reason: str | None
    source_tables: str
    published_at: datetime | None


@dataclass(frozen=True)
class BuildTimes:
    started_at: datetime
    finished_at: datetime


def held_back(pipeline: str, reason: str | None) -> Attention:
    prefix = f"{pipeline} is held back: "
    return Attention("error", "pipeline", pipeline, f"{prefix}{reason}", prefix + unredacted(reason or ""), "held-back")


def read_nodes(db: Sql) -> dict[str, NodeState]:
    return {state.node_id: state for state in read_records(db, "nodes", NodeState, "")}


def write_nodes(db: Sql, states: Mapping[str, NodeState]) -> None:
    _replace_all(db, "nodes", states.values())


def make_due(db: Sql, ids: Collection[str]) -> None:
    """Has the next build that has any work build these nodes too."""
    for among, some in in_lists("node_id", ids):
        db.cached("nodes").execute(f"update rowcall.nodes set fingerprint = null where {among}", some)


def read_pipelines(db: Sql) -> dict[str, PipelineState]:
    return {state.name: state for state in read_records(db, "pipelines", PipelineState)}


def write_pipelines(db: Sql, states: Iterable[PipelineState]) -> None:
    _replace_all(db, "pipelines", states)


def _replace_all(db: Sql, table: str, states: Iterable[NodeState] | Iterable[PipelineState]) -> None:
    with db.joined_transaction():
        db.cached(table).execute(f"delete from rowcall.{table}")
        add_records(db, table, [*states])


def record_build(db: Sql, started_at: datetime, *, models_built: int, tests_passed: int, failures: int) -> None:
    counts = {"models_built": models_built, "tests_passed": tests_passed, "failures": failures}
    db.cached("builds").insert(
        Relation("rowcall", "builds"), [{"started_at": started_at, "finished_at": tick(db), **counts}]
    )


def last_build(db: Sql) -> BuildTimes | None:
    [(started_at, finished_at)] = db.landing.rows("select max(started_at), max(finished_at) from rowcall.builds")
    return BuildTimes(started_at, finished_at) if started_at else None


def build_start_before(db: Sql, moment: datetime) -> datetime | None:
    """Gives when the last recorded build began that did so by then."""
    started_at: datetime | None = db.landing.value(
        "select max(started_at) from rowcall.builds where started_at <= ?", [moment]
    )
    return started_at
