"""Takes out of enriched tables, and out of the cache of answers, what was asked about rows that are gone."""

from contextlib import suppress

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.enrich.inputs import input_in
from rowcall.enrich.task import input_columns
from rowcall.ledger.builds import read_nodes
from rowcall.ledger.erasures import forget_answers
from rowcall.ledger.inputs import Input
from rowcall.ledger.state import tick
from rowcall.ledger.tables import mark_changed
from rowcall.operations.erase.copies import Copies
from rowcall.operations.erase.texts import fingerprint
from rowcall.warehouse.interface import Session


def prune_answers(db: Session, project: Project, copies: Copies) -> int:
    """Call it once the inputs are clear. Gives the number of answers that went.

    The cache has only a hash of each input, so an answer is known to be somebody else's by still being needed.
    """
    reached = [family.home for family in copies.families if not family.model]
    if not reached:
        return 0
    unsound = {node.relation for node in read_nodes(db).values() if not node.is_sound}
    needed: list[Input] = []
    for name in project.enrichments:
        table = Relation(ENRICHED, name)
        for relation in copies.lineage.models.inputs(table):
            if input := _readable(db, project, name, relation):
                needed.append(input)
                if table in reached and str(relation) not in unsound and db.columns(table):
                    _keep_only(db, table, input_columns(project.enrichments[name]), input)
        needed += filter(None, [_readable(db, project, name, table)])
    return sum(forget_answers(db, table.name, [(each.query, each.parameters) for each in needed]) for table in reached)


def _readable(db: Session, project: Project, name: str, relation: Relation) -> Input | None:
    with suppress(RowcallError):
        input = input_in(db, project.enrichments[name], relation, None)
        db.rows(f"{input.query} limit 0", input.parameters)
        return input
    return None


def _keep_only(db: Session, table: Relation, columns: list[str], input: Input) -> None:
    """Its other rows are of values that the input once had, and those may have been the erased rows'."""
    asked = f"select {fingerprint([f'value_{at}' for at in range(len(columns))])} from ({input.query}) as asked"
    own = fingerprint(list(map(db.quote, columns)))
    with db.transaction():
        if db.execute(f"delete from {db.name(table)} where {own} not in ({asked})", input.parameters):
            mark_changed(db, table, tick(db))
