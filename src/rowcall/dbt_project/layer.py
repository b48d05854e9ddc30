"""One dbt invocation: the nodes of a layer that are due, and no others."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any
from unittest.mock import patch

from rowcall.core.errors import Message, RowcallError
from rowcall.core.redact import HIDDEN, with_detail
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import TESTS, Graph, Node, NodeStatus
from rowcall.dbt_project.observer import Observer
from rowcall.dbt_project.project import DbtProject
from rowcall.dbt_project.relocation import Relocation
from rowcall.dbt_project.sql_names import SqlNames

_COUNT = "count(*)"
_CHOSEN = "rowcall_due"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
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
    event_times: tuple[datetime, datetime] | None = None

    @property
    def arguments(self) -> list[str]:
        """The arguments with which dbt builds the nodes that are `chosen`."""
        times = zip(("--event-time-start", "--event-time-end"), self.event_times or (), strict=False)
        backfill = [part for flag, time in times for part in (flag, f"{time:%Y-%m-%d %H:%M:%S}")]
        return ["build", *_selection(self.dbt), *(["--full-refresh"] if self.full_refresh else []), *backfill]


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


@contextmanager
def refreshing(dbt: DbtProject, nodes: Iterable[Node]) -> Iterator[None]:
    """Has dbt build these models and seeds anew, unless they forbid it."""
    with ExitStack() as stack:
        for config in (dbt.manifest.nodes[node.id].config for node in nodes if node.kind in ("model", "seed")):
            if getattr(config, "full_refresh", False) is None:
                stack.enter_context(patch.object(config, "full_refresh", True))
        yield


@contextmanager
def with_batches(starts: Mapping[str, Collection[datetime]]) -> Iterator[None]:
    """Has microbatch models build these batches too, as far as they lie between their `begin` and dbt's own."""
    from dbt.materializations.incremental.microbatch import MicrobatchBuilder

    build_batches = MicrobatchBuilder.build_batches

    def with_earlier(builder: Any, start: datetime, end: datetime) -> Any:
        config, wanted = builder.model.config, starts.get(builder.model.unique_id, ())
        begin = builder.truncate_timestamp(config.begin, config.batch_size) if wanted else start
        earlier = sorted(time for time in (time.replace(tzinfo=UTC) for time in wanted) if begin <= time < start)
        more = [(time, builder.offset_timestamp(time, config.batch_size, 1)) for time in earlier]
        return [*more, *build_batches(builder, start, end)]

    with patch.object(MicrobatchBuilder, "build_batches", with_earlier):
        yield


def forget_compiled_sql(dbt: DbtProject, ids: Iterable[str]) -> None:
    """Keeps dbt from using again the SQL that it has compiled for the working copies."""
    for found in filter(None, map(dbt.manifest.nodes.get, ids)):
        found.compiled, found.extra_ctes_injected, found.extra_ctes = False, False, []


def pass_on_any_rows(dbt: DbtProject, tests: Iterable[str]) -> None:
    """Lets these data tests fail only if their SQL cannot run."""
    for config in (dbt.manifest.nodes[id].config for id in tests):
        config.error_if = config.warn_if = "< 0"


@dataclass(frozen=True)
class FailedTest:
    """A test that ran, and failed or warned."""

    sql: str | None
    """Selects the rows that fail it. None for a unit test."""
    failures: int | None
    is_not_null: bool
    counts_rows: bool
    """Whether `failures` is a count. With a `fail_calc` of its own, it may be a row's value."""


@dataclass(frozen=True)
class NodeResult:
    status: NodeStatus
    message: str | None = None
    """Safe to log."""
    detail: str | None = None
    """dbt's whole message, which can quote a row."""
    sql: Mapping[str, str] = field(default_factory=dict)
    """Compiled, by node id: its own, and that of the ephemeral models that it reads."""
    failed_test: FailedTest | None = None
    seconds: float | None = None
    of_dbt: Any = field(default=None, repr=False, compare=False)
    """dbt's own result, for `on-run-end`."""


NodeResults = Mapping[str, NodeResult]
LayerRunner = Callable[[Layer], NodeResults]


class LayerFailed(RowcallError):
    """Lets a runner end in failure, as a subflow should, and still hand back every result."""

    def __init__(self, results: NodeResults) -> None:
        super().__init__(", ".join(id for id, result in results.items() if result.status == "failed"))
        self.results = results


def results_of(result: Any) -> NodeResults:
    """Reads what `dbt build` returns."""
    results = {}
    for item in result.results:
        status = _STATUSES.get(str(item.status), "failed")
        message, detail = (None, None) if status in ("passed", "due") else (str(why := _why(item)), why.detail)
        results[item.node.unique_id] = NodeResult(
            status, message, detail, compiled_sql(item.node), _failed_test(item), item.execution_time, item
        )
    return results


def _failed_test(item: Any) -> FailedTest | None:
    if str(item.status) not in ("fail", "warn") or item.node.resource_type not in TESTS:
        return None
    name = getattr(getattr(item.node, "test_metadata", None), "name", None)
    sql = item.node.compiled_code if item.node.resource_type == "test" else None
    return FailedTest(sql, item.failures, name == "not_null", getattr(item.node.config, "fail_calc", _COUNT) == _COUNT)


def _why(item: Any) -> Message:
    """Says why a node failed or warned."""
    kind, text = item.node.resource_type, _COLOUR.sub("", str(item.message)).strip()
    if kind == "unit_test" and str(item.status) == "fail":
        return Message(f"its rows are not the expected ones {HIDDEN}", f"its rows are not the expected ones\n{text}")
    if kind == "test" and str(item.status) in ("fail", "warn"):
        if item.node.config.fail_calc != _COUNT:  # Its number may be a row's value.
            return Message(f"its `fail_calc` fails it {HIDDEN}", text)
        return Message(f"{item.failures:,} {'row fails' if item.failures == 1 else 'rows fail'} it")
    return with_detail(text)


def compiled_sql(node: Any) -> dict[str, str]:
    """dbt runs an ephemeral model only as a CTE of its readers, where it stands after those that it reads itself."""
    if node.resource_type not in ("model", "snapshot") or not node.compiled_code:
        return {}
    found = {node.unique_id: node.compiled_code}
    for count, cte in enumerate(node.extra_ctes, 1):
        ctes = ",".join(earlier.sql for earlier in node.extra_ctes[:count])
        found[cte.id] = f"with {ctes} select * from {cte.sql.split()[0]}"
    return found


def compile_whole(
    dbt: DbtProject, graph: Graph, names: SqlNames, existing: Collection[Relation], ids: Iterable[str]
) -> dict[str, str]:
    """The SQL of a full refresh, without running it. Empty if dbt cannot compile it."""
    anew = replace(dbt)  # The build's manifest holds what it has compiled.
    try:
        with Observer(Relocation.of(anew, graph, names), existing).applied(), chosen(anew, ids):
            for node in anew.manifest.nodes.values():
                if node.resource_type == "model":
                    node.config.full_refresh = True
            result = anew.invoke(["compile", "--full-refresh", *_selection(anew)], anew.manifest)
    except RowcallError:
        return {}
    return {id: sql for item in result.results for id, sql in compiled_sql(item.node).items()}


def run_layer(layer: Layer) -> NodeResults:
    """Runs dbt for one layer, without Prefect."""
    return results_of(layer.dbt.invoke(layer.arguments, layer.dbt.manifest))
