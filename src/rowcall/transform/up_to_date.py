"""Tells, without starting dbt, that nothing has changed since a build that left nothing to do."""

import json
import os
from collections.abc import Iterable
from datetime import datetime

from rowcall import __version__
from rowcall.config.project import Project
from rowcall.core.digest import digest
from rowcall.core.names import LEDGER
from rowcall.ledger.checksums import write_checksums
from rowcall.ledger.state import get_state, set_state, utc_now
from rowcall.ledger.tables import read_tables
from rowcall.sources.watched_tables import look_at_watched
from rowcall.transform.seals import Seals
from rowcall.warehouse.interface import Session


def is_settled(db: Session, project: Project, code: str) -> bool:
    """`code` is the digest of the dbt folder. Tables that had to be read to tell need not be read again."""
    variables, situation, *expiry = json.loads(get_state(db, "settled") or "[[], null]")
    if situation != _situation(db, project, code, variables) or any(at <= utc_now().isoformat() for at in expiry):
        return False
    checksums, changed = look_at_watched(db)
    if changed:
        unsettle(db)
    write_checksums(db, "source", checksums)
    if changed:
        return False
    seals = Seals(db)
    are_intact = seals.are_all_intact()
    seals.save()
    return are_intact


def settle(db: Session, project: Project, code: str, variables: Iterable[str], until: datetime | None) -> None:
    """`variables` are the names that the dbt project reads from the environment."""
    names = sorted(variables)
    expiry = [until.isoformat()] if until else []
    set_state(db, "settled", json.dumps([names, _situation(db, project, code, names), *expiry]))


def unsettle(db: Session) -> None:
    set_state(db, "settled", "")


def _situation(db: Session, project: Project, code: str, variables: list[str]) -> str:
    return digest(
        [__version__, code, sorted(project.sources), repr(project.enrichments), repr(project.audit.allow)],
        [repr(project.warehouse), project.has_rowcall_layout, repr(project.pipelines), project.keep_publications],
        [os.environ.get(name) for name in variables],
        sorted((str(table), state.changed_at, bool(state.loaded_at)) for table, state in read_tables(db).items()),
        sorted(str(relation) for relation in db.relations() if relation.schema != LEDGER),
    )
