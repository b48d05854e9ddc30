"""The dbt project, read and made ready to be built apart from where its readers are."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.names import LAYERS
from rowcall.core.wording import counted
from rowcall.dbt_project.graph import Graph, Node
from rowcall.dbt_project.project import DbtProject
from rowcall.dbt_project.reading import read_graph
from rowcall.dbt_project.relocation import Relocation
from rowcall.dbt_project.run_hooks import When, fire_hooks, has_hooks, without_run_hooks
from rowcall.dbt_project.selection import pipeline_members
from rowcall.transform.failures import blocked_nodes
from rowcall.transform.layer import Layer, LayerFailed, LayerRunner, NodeResult, chosen, compile_whole
from rowcall.warehouse.interface import Session, Warehouse

_NOT_RUN = NodeResult("failed", "dbt did not run it, though it was selected")


def parse(project: Project, dbt: DbtProject, warehouse: Warehouse) -> Graph:
    dbt.write_profile(project, warehouse.dbt_profile())
    dbt.install_packages()
    return read_graph(project, dbt.manifest, pipeline_members(project, dbt), warehouse.database)


@dataclass(frozen=True)
class DbtSession:
    warehouse: Warehouse
    db: Session
    dbt: DbtProject
    graph: Graph
    relocation: Relocation

    @classmethod
    def open(cls, project: Project, dbt: DbtProject, warehouse: Warehouse, db: Session) -> "DbtSession":
        with warehouse.lend_to_dbt(db):
            graph = parse(project, dbt, warehouse)
        return cls(warehouse, db, dbt, graph, Relocation(dbt.manifest, graph, warehouse.database))

    def build(
        self, due: Collection[str], runner: LayerRunner, *, full_refresh: bool, refreshed: Collection[str] = ()
    ) -> dict[str, NodeResult]:
        """Builds and tests working copies, a layer at a time. `refreshed` start anew, unless they forbid it."""
        results: dict[str, NodeResult] = {}
        with self.relocation.applied(), self._refreshing(refreshed):
            for name in LAYERS:
                failed = [id for id, result in results.items() if result.status == "failed"]
                ready = set(due) - blocked_nodes(self.graph, failed)
                if nodes := [node for node in self.graph.nodes.values() if node.layer == name and node.id in ready]:
                    results |= self.run(name, nodes, runner, full_refresh=full_refresh)
        return results

    def run(
        self, name: str, nodes: Sequence[Node], runner: LayerRunner, *, full_refresh: bool
    ) -> dict[str, NodeResult]:
        """One invocation, which builds the nodes wherever the parsed project now has them."""
        tests = sum(node.is_test for node in nodes)
        progress.say(f"Building {name}: {counted(len(nodes) - tests, 'model')}, {counted(tests, 'test')}")
        with self.warehouse.lend_to_dbt(self.db), without_run_hooks(self.dbt), chosen(self.dbt, (n.id for n in nodes)):
            try:
                results = runner(Layer(name, self.dbt, full_refresh))
            except LayerFailed as failure:
                results = failure.results
        return {node.id: results.get(node.id, _NOT_RUN) for node in nodes}

    def fire(self, when: When, selected: Sequence[str], results: Sequence[object] = ()) -> None:
        if has_hooks(self.dbt, when):
            with self.warehouse.lend_to_dbt(self.db):
                fire_hooks(self.dbt, when, selected, results)

    def compile(self, nodes: Sequence[Node]) -> Mapping[str, str]:
        with self.warehouse.lend_to_dbt(self.db):
            return compile_whole(self.dbt, self.graph, self.relocation.database, [node.id for node in nodes])

    @contextmanager
    def _refreshing(self, ids: Collection[str]) -> Iterator[None]:
        with ExitStack() as stack:
            for config in (
                self.dbt.manifest.nodes[id].config for id in ids if self.graph.nodes[id].kind in ("model", "seed")
            ):
                if getattr(config, "full_refresh", False) is None:
                    stack.enter_context(patch.object(config, "full_refresh", True))
            yield
