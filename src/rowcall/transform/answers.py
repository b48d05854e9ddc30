"""Keeps a model that reads an enriched table from being built before every input has been asked about."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, TransientError
from rowcall.core.names import ENRICHED
from rowcall.dbt_project.graph import STORED, Graph
from rowcall.enrich.inputs import NotReady
from rowcall.enrich.standing import Standing
from rowcall.ledger.enrichments import Assessment, read_enrichments, write_enrichment
from rowcall.ledger.state import utc_now
from rowcall.warehouse.interface import Session

_OVERTAKEN_RUNS = 2
_MOST_ASKED = 1000


@dataclass(frozen=True)
class Wait:
    """Why the readers of an enriched table are not built."""

    enrichment: str
    failure: str | None = None
    """What holds them back. Without it, they only wait."""
    is_off: bool = False
    """Whether it has no model, and has never had one."""


def enriched_sources(project: Project, graph: Graph) -> dict[str, str]:
    """Gives the enrichment of each source that a node reads."""
    return {
        id: node.home.name
        for id, node in graph.nodes.items()
        if node.kind == "source" and graph.children[id] and node.home and not node.home.database
        if node.home.schema == ENRICHED and node.home.name in project.enrichments
    }


def update_answers(db: Session, project: Project, names: Collection[str]) -> dict[str, Wait]:
    """Fills these enriched tables from the cache. Gives those that models may not read. Runs DDL."""
    waits = {}
    for name in sorted(names):
        standing = Standing.of(db, project, name)
        try:
            if not standing.is_up_to_date:
                standing.update_table()
        except NotReady as reason:
            standing.save(
                assessment=Assessment(reason=str(reason), tally=standing.stored.last_assessment.tally).text,
                settled=None,
            )
        except TransientError:
            raise
        except RowcallError as error:
            standing.save(assessment=Assessment("held", str(error).rstrip(".")).text, settled=None)
        if (found := standing.stored.last_assessment).standing != "ready":
            failure = f"enrichment {name}: {found.reason}" if found.standing == "held" else None
            waits[name] = Wait(name, failure, is_off=not (project.llm_of(name) or standing.stored.version))
    return waits


def find_waits(project: Project, graph: Graph, known: Mapping[str, Wait], due: Collection[str]) -> dict[str, Wait]:
    """By source. An enrichment whose input is about to be built has no answers for its new rows yet."""
    names = {graph.nodes[id].name for id in due if graph.nodes[id].kind in STORED}
    waits = {}
    for id, name in enriched_sources(project, graph).items():
        tables = project.enrichments[name].tables
        is_own_input = any(graph.nodes[below].name in tables for below in graph.downstream([id]))
        if is_own_input:
            waits[id] = Wait(name, f"enrichment {name}: its input depends on its own answers")
        elif names.intersection(tables):
            waits[id] = Wait(name, is_off=name in known and known[name].is_off)
        elif name in known:
            waits[id] = known[name]
    return waits


def ask_if_overtaken(db: Session, project: Project, names: Collection[str]) -> None:
    """Where new rows keep arriving before a build can use the answers, asks for the few that lack while loads wait."""
    from rowcall.enrich.run import run_in

    for name, state in read_enrichments(db).items():
        is_overtaken = name in names and (state.runs_since or 0) >= _OVERTAKEN_RUNS
        if is_overtaken and state.settled and 0 < state.last_assessment.tally.waiting <= _MOST_ASKED:
            run_in(lambda: nullcontext(db), project, name, asker="build")


def note_waits(db: Session, project: Project, waiting: Collection[str]) -> None:
    """Records since when builds have left models waiting for each enrichment that has had any input."""
    for name, state in read_enrichments(db).items() if project.enrichments else ():
        found = state.last_assessment
        is_lacking = name in waiting and bool(state.version or found.tally.waiting or found.standing == "held")
        if bool(state.waiting_since) != is_lacking:
            write_enrichment(db, replace(state, waiting_since=utc_now() if is_lacking else None, runs_since=0))
