"""The dbt project, read and made ready to be built apart from where its readers are."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.names import LAYERS
from rowcall.core.wording import counted
from rowcall.dbt_project.declared import Declared, read_declared
from rowcall.dbt_project.graph import Graph, Node
from rowcall.dbt_project.layer import Layer, LayerFailed, LayerRunner, NodeResult, chosen, compile_whole, refreshing
from rowcall.dbt_project.observations import Undeclared
from rowcall.dbt_project.observer import Observer
from rowcall.dbt_project.project import DbtProject
from rowcall.dbt_project.reading import parse_graph
from rowcall.dbt_project.relocation import Relocation
from rowcall.dbt_project.run_hooks import When, fire_hooks, hook_ids, without_run_hooks
from rowcall.dbt_project.sql_names import SqlNames
from rowcall.ledger.observations import read_undeclared
from rowcall.transform.holds import blocked_nodes
from rowcall.warehouse.interface import Session, Warehouse

_NOT_RUN = NodeResult("failed", "dbt did not run it, though it was selected")


def parse(
    project: Project, dbt: DbtProject, warehouse: Warehouse, undeclared: Mapping[str, Undeclared] | None = None
) -> Graph:
    return parse_graph(project, dbt, warehouse.dbt_profile(), warehouse.database, undeclared or {})


def sql_names(warehouse: Warehouse) -> SqlNames:
    able = warehouse.capabilities
    return SqlNames(warehouse.dialect, warehouse.database, able.functions_beside_views, able.star_replace)


@dataclass(frozen=True)
class DbtSession:
    project: Project
    warehouse: Warehouse
    db: Session
    dbt: DbtProject
    graph: Graph
    undeclared: Mapping[str, Undeclared]
    """As the builds before this one have observed it."""
    event_times: tuple[datetime, datetime] | None = None

    @classmethod
    def open(cls, project: Project, dbt: DbtProject, warehouse: Warehouse, db: Session) -> "DbtSession":
        undeclared = read_undeclared(db)
        with warehouse.lend_to_dbt(db):
            return cls(project, warehouse, db, dbt, parse(project, dbt, warehouse, undeclared), undeclared)

    @cached_property
    def relocation(self) -> Relocation:
        return Relocation.of(self.dbt, self.graph, sql_names(self.warehouse))

    @cached_property
    def observer(self) -> Observer:
        return Observer(self.relocation, is_trial=bool(self.project.sandbox))

    @cached_property
    def declared(self) -> Mapping[str, Declared]:
        return read_declared(self.dbt)

    def build(
        self, due: Collection[str], runner: LayerRunner, *, full_refresh: bool = False, refreshed: Collection[str] = ()
    ) -> dict[str, NodeResult]:
        """Builds and tests working copies, a layer at a time. `refreshed` start anew, unless they forbid it."""
        results: dict[str, NodeResult] = {}
        with self.observer.applied(), refreshing(self.dbt, [self.graph.nodes[id] for id in refreshed]):
            for name in LAYERS:
                failed = [id for id, result in results.items() if result.status == "failed"]
                ready = set(due) - blocked_nodes(self.graph, failed)
                if nodes := [node for node in self.graph.nodes.values() if node.layer == name and node.id in ready]:
                    results |= self.run(name, nodes, runner, full_refresh=full_refresh)
        refusals = {id: why for id, why in self.observer.refusals.items() if id in results}
        return results | {id: replace(results[id], message=why, detail=why) for id, why in refusals.items()}

    def run(
        self, name: str, nodes: Sequence[Node], runner: LayerRunner, *, full_refresh: bool
    ) -> dict[str, NodeResult]:
        """Invokes dbt once, which builds the nodes wherever the parsed project now has them."""
        tests = sum(node.is_test for node in nodes)
        progress.say(f"Building {name}: {counted(len(nodes) - tests, 'model')}, {counted(tests, 'test')}")
        with self.warehouse.lend_to_dbt(self.db), without_run_hooks(self.dbt), chosen(self.dbt, (n.id for n in nodes)):
            try:
                results = runner(Layer(name, self.dbt, full_refresh, self.event_times))
            except LayerFailed as failure:
                results = failure.results
        return {node.id: results.get(node.id, _NOT_RUN) for node in nodes}

    def fire(self, when: When, selected: Sequence[str], results: Collection[NodeResult] = ()) -> None:
        if hook_ids(self.dbt, when):
            with self.warehouse.lend_to_dbt(self.db), self.observer.applied(relocated=False):
                fire_hooks(self.dbt, when, selected, results)

    def compile(self, nodes: Sequence[Node]) -> Mapping[str, str]:
        with self.warehouse.lend_to_dbt(self.db):
            ids = [node.id for node in nodes]
            return compile_whole(self.dbt, self.graph, self.relocation.names, self.observer.existing, ids)
