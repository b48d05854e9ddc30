"""One dbt invocation: the nodes of a layer that are due, and no others."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from rowcall.errors import RowcallError
from rowcall.ledger.builds import NodeStatus
from rowcall.transform.dbt_project import DbtProject
from rowcall.warehouse.redact import without_values

_CHOSEN = "rowcall_due"
_STATUSES: dict[str, NodeStatus] = {
    "success": "passed",
    "pass": "passed",
    "no-op": "passed",
    "warn": "warned",
    "skipped": "due",
}


@dataclass(frozen=True)
class Layer:
    name: str
    dbt: DbtProject
    full_refresh: bool

    @property
    def arguments(self) -> list[str]:
        """For dbt, inside `chosen`."""
        return ["build", *_selection(self.dbt), *(["--full-refresh"] if self.full_refresh else [])]


def _selection(dbt: DbtProject) -> list[str]:
    """dbt's own choice of tests would run one that spans two layers too early, or never."""
    return ["--select", f"tag:{_CHOSEN}", "--indirect-selection", "empty", "--target-path", str(dbt.target_dir)]


@contextmanager
def chosen(dbt: DbtProject, ids: Iterable[str]) -> Iterator[None]:
    """Tags these nodes in the parsed project. Given their names, dbt would search the whole project for each."""
    manifest = dbt.manifest
    holders: list[Any] = [
        manifest.unit_tests[id].config if id in manifest.unit_tests else manifest.expect(id) for id in ids
    ]
    before = [holder.tags for holder in holders]
    for holder in holders:
        holder.tags = [*([holder.tags] if isinstance(holder.tags, str) else holder.tags), _CHOSEN]
    try:
        yield
    finally:
        for holder, tags in zip(holders, before, strict=True):
            holder.tags = tags


@dataclass(frozen=True)
class Outcome:
    status: NodeStatus
    message: str | None = None
    """Safe to log."""
    detail: str | None = None
    """dbt's whole message, which can quote a row."""
    sql: Mapping[str, str] = field(default_factory=dict)
    """Compiled, by node id: its own, and that of the ephemeral models that it reads."""


Outcomes = Mapping[str, Outcome]
LayerRunner = Callable[[Layer], Outcomes]


class LayerFailed(RowcallError):
    """Lets a runner end in failure, as a subflow should, and still hand back every outcome."""

    def __init__(self, outcomes: Outcomes) -> None:
        super().__init__(", ".join(id for id, outcome in outcomes.items() if outcome.status == "failed"))
        self.outcomes = outcomes


def outcomes_of(result: Any) -> Outcomes:
    """From what `dbt build` returns, by node id."""
    outcomes = {}
    for item in result.results:
        status = _STATUSES.get(str(item.status), "failed")
        detail = None if status in ("passed", "due") else " ".join(str(item.message).split())
        if status != "passed" and item.failures and item.node.resource_type == "test":
            detail = f"{item.failures:,} {'row fails' if item.failures == 1 else 'rows fail'} it"
        outcomes[item.node.unique_id] = Outcome(
            status, detail and without_values(detail), detail, compiled_sql(item.node)
        )
    return outcomes


def compiled_sql(node: Any) -> dict[str, str]:
    """dbt runs an ephemeral model only as a CTE of its readers, where it stands after those that it reads itself."""
    if node.resource_type not in ("model", "snapshot") or not node.compiled_code:
        return {}
    found = {node.unique_id: node.compiled_code}
    for count, cte in enumerate(node.extra_ctes, 1):
        ctes = ",".join(earlier.sql for earlier in node.extra_ctes[:count])
        found[cte.id] = f"with {ctes} select * from {cte.sql.split()[0]}"
    return found


def compile_whole(dbt: DbtProject, ids: Iterable[str]) -> dict[str, str]:
    """The SQL of a full refresh, without running it. Empty if dbt cannot compile it."""
    anew = replace(dbt)  # The build's manifest holds what it has compiled.
    try:
        with chosen(anew, ids):
            result = anew.invoke(["compile", "--full-refresh", *_selection(anew)], anew.manifest)
    except RowcallError:
        return {}
    return {id: sql for item in result.results for id, sql in compiled_sql(item.node).items()}


def run_layer(layer: Layer) -> Outcomes:
    """Without Prefect."""
    return outcomes_of(layer.dbt.invoke(layer.arguments, layer.dbt.manifest))
