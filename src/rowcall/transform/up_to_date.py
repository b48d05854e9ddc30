"""Tells, without starting dbt, that nothing has changed since a build that left nothing to do."""

import json
import os
from datetime import datetime

from rowcall import __version__
from rowcall.config.project import Project
from rowcall.core.digest import digest
from rowcall.core.names import LEDGER
from rowcall.ledger.checksums import write_checksums
from rowcall.ledger.state import get_state, set_state, utc_now
from rowcall.ledger.tables import read_tables
from rowcall.publishing.apply import confirm_intact
from rowcall.sources.watched_tables import look_at_watched
from rowcall.warehouse.interface import Session


def is_up_to_date(db: Session, project: Project, code: str) -> bool:
    """`code` is the digest of the dbt folder. Tables that had to be read to tell need not be read again."""
    variables, situation, *expiry = json.loads(get_state(db, "settled") or "[[], null]")
    if situation != _situation(db, project, code, variables) or any(at <= utc_now().isoformat() for at in expiry):
        return False
    checksums, changed = look_at_watched(db)
    if changed:
        mark_out_of_date(db)
    write_checksums(db, "source", checksums)
    return not changed and confirm_intact(db)


def mark_up_to_date(db: Session, project: Project, code: str, variables: list[str], until: datetime | None) -> None:
    """`variables` are the names that the dbt project reads from the environment."""
    expiry = [until.isoformat()] if until else []
    set_state(db, "settled", json.dumps([variables, _situation(db, project, code, variables), *expiry]))


def mark_out_of_date(db: Session) -> None:
    set_state(db, "settled", "")


def _situation(db: Session, project: Project, code: str, variables: list[str]) -> str:
    return digest(
        [__version__, code, sorted(project.sources), repr(project.enrichments), repr(project.audit)],
        [repr(project.warehouse), project.has_rowcall_layout, repr(project.pipelines), project.keep_publications],
        [project.keep_daily, *(llm and (llm.provider, llm.model) for llm in map(project.llm_of, project.enrichments))],
        [os.environ.get(name) for name in variables],
        sorted((str(table), state.changed_at, bool(state.loaded_at)) for table, state in read_tables(db).items()),
        sorted(str(relation) for relation in db.relations() if relation.schema != LEDGER),
    )
