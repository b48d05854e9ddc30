"""Models that an upgrade has found may lack rows need attention, until they are built anew or taken as they are."""

from collections.abc import Collection

from rowcall.dbt_project.graph import Graph
from rowcall.ledger.notices import MAY_LACK_ROWS, UPGRADE, clear_notice, read_notices
from rowcall.warehouse.interface import Session


def take_notices(db: Session, graph: Graph, refreshed: Collection[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """At the end of a build. Only the first after the upgrade gets anything: what that did, and each possible loss."""
    notices, losses = read_notices(db), []
    for subject in (subject for subject in notices if subject.startswith(MAY_LACK_ROWS)):
        if (id := subject.removeprefix(MAY_LACK_ROWS)) in refreshed or id not in graph.nodes:
            clear_notice(db, subject)
        else:
            losses.append(notices[subject])
    if UPGRADE not in notices:
        return (), ()
    clear_notice(db, UPGRADE)
    return (notices[UPGRADE],), tuple(losses)


def accept_losses(db: Session) -> None:
    for subject in (subject for subject in read_notices(db) if subject.startswith(MAY_LACK_ROWS)):
        clear_notice(db, subject)
