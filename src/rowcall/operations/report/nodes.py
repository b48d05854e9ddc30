"""Gathers the page of each model and source."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rowcall.config.project import Project
from rowcall.dbt_project.documentation import Documentation, read_documentation
from rowcall.dbt_project.graph import TESTS, reach
from rowcall.dbt_project.project import DbtProject
from rowcall.ledger.audit import ModelEntry, read_models
from rowcall.ledger.builds import NodeState, read_nodes
from rowcall.ledger.exposures import read_exposures
from rowcall.ledger.findings import Finding
from rowcall.operations.models import ModelStatus
from rowcall.operations.report.columns import Column, read_columns
from rowcall.operations.report.drawing import Drawing, draw_neighbourhood
from rowcall.operations.report.flow import Box, Flow
from rowcall.operations.report.memo import Memo
from rowcall.operations.report.plot import Bar, Plot, plot
from rowcall.operations.report.publications import Published, read_publications
from rowcall.operations.status import DbtSourceStatus, Status
from rowcall.warehouse.interface import Session


@dataclass(frozen=True)
class NodePage:
    id: str
    name: str
    kind: str
    box: Box
    docs: Documentation
    status: ModelStatus | None
    state: NodeState | None
    freshness: DbtSourceStatus | None
    columns: list[Column]
    tests: list[NodeState]
    findings: list[Finding]
    reads: list[str]
    feeds: list[str]
    exposures: dict[str, Documentation]
    """Those that rest on it, also through other models."""
    drawing: Drawing
    publications: list[Published]
    plots: list[Plot]

    @property
    def words(self) -> str:
        """What a search looks in."""
        docs, columns = self.docs, (column.name for column in self.columns)
        parts = [self.name, self.box.relation, docs.description, docs.owner, *docs.tags, *columns, *self.exposures]
        return " ".join(filter(None, [*parts, *docs.columns.values()])).lower()


def read_pages(
    db: Session, project: Project, status: Status, findings: Sequence[Finding], flow: Flow, memo: Memo
) -> dict[str, NodePage]:
    """By id, in the order of their names. A raw table that dbt does not know has one too."""
    docs, states = read_documentation(DbtProject(project.dbt_dir, project.state_dir, project.dbt_vars)), read_nodes(db)
    columns, publications = read_columns(db, project, flow.models, memo), read_publications(db, memo)
    children, tests, exposures = defaultdict(list), defaultdict(list), defaultdict[str, dict[str, Documentation]](dict)
    for id, parents in flow.parents.items():
        for parent in parents:
            children[parent].append(id)
    for id, test in read_models(db, with_tests=True).items():
        for subject in test.parent_ids if test.kind in TESTS else ():
            tests[subject].append(states.get(id) or NodeState(id, test.name))
    for name, read in sorted(read_exposures(db).items()):
        for id in reach(read, lambda id: flow.parents.get(id, ())):
            exposures[id][name] = docs[f"exposure.{name}"]
    freshness = {each.name: each for each in status.dbt_sources}

    def page(id: str, box: Box, model: ModelEntry | None) -> NodePage:
        name, above = model.name if model else id, reach([id], flow.parents.__getitem__)
        anomalies = [each.summary for each in findings if each.is_anomaly and each.node_id in above]
        return NodePage(
            *(id, name, model.materialized or model.kind if model else "raw table", box, docs[id]),
            *(flow.statuses.get(id), states.get(id), freshness.get(name), columns.get(id, [])),
            tests=sorted(tests[id], key=lambda test: (test.status == "passed", test.name)),
            findings=[each for each in findings if each.node_id == id],
            reads=sorted(flow.parents[id]),
            feeds=sorted(children[id]),
            exposures=exposures[id],
            drawing=draw_neighbourhood(flow, id, children),
            publications=publications[id],
            plots=_plots(publications[id], flow.statuses.get(id), anomalies),
        )

    pages = [page(id, box, flow.models.get(id)) for id, box in flow.boxes.items() if box.style != "origin"]
    return {each.id: each for each in sorted(pages, key=lambda each: each.name)}


def _plots(publications: Sequence[Published], status: ModelStatus | None, anomalies: list[str]) -> list[Plot]:
    """Rows that are held back are the last bar, since no publication has them."""

    def bars(values: Mapping[Published, float | None], form: str) -> list[Bar]:
        return [
            Bar(str(each.id), value, form.format(value), "anomaly" if each.anomalies else "", " ".join(each.anomalies))
            for each, value in values.items()
            if value is not None
        ]

    rows = bars({each: each.rows for each in publications}, "{:,}")
    if status and status.held_rows is not None:
        why = " ".join(anomalies) or status.reason or ""
        rows.append(Bar("held", status.held_rows, f"{status.held_rows:,}", f"held{' anomaly' * bool(anomalies)}", why))
    seconds = bars({each: each.seconds for each in publications}, "{:,.2f} s")
    return list(filter(None, (plot("Rows", rows), plot("Build time", seconds))))
