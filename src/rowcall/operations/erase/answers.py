"""Takes out of enriched tables, and out of the cache of answers, what was asked about rows that are gone."""

from contextlib import suppress

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.enrich.input_rows import InputRows, Source
from rowcall.enrich.inputs import InputTable
from rowcall.enrich.table import stored_shape
from rowcall.enrich.version import Version
from rowcall.ledger.builds import read_nodes
from rowcall.ledger.enrichments import EnrichmentState, Shape
from rowcall.ledger.erasures import forget_answers
from rowcall.ledger.state import tick
from rowcall.ledger.tables import mark_changed
from rowcall.operations.erase.copies import Copies
from rowcall.operations.erase.texts import fingerprint
from rowcall.warehouse.interface import Loading, Session


def prune_answers(db: Session, project: Project, copies: Copies) -> int:
    """Call it once the inputs are clear. Gives the number of answers that went.

    The cache has only a hash of each input, so an answer is known to be somebody else's by still being needed.
    """
    reached = [family.home for family in copies.families if not family.model]
    if not reached:
        return 0
    unsound = {node.relation for node in read_nodes(db).values() if not node.is_sound}
    landing, needed = db.landing, list[str]()
    for name in project.enrichments:
        table, stored = Relation(ENRICHED, name), stored_shape(db, project, name)
        shapes = {stored, Version.of(project, EnrichmentState(name)).shape}
        for relation in copies.lineage.models.inputs(table):
            needed += [rows.sql for shape in shapes if (rows := _readable(db, shape, relation))]
            is_cleared = table in reached and str(relation) not in unsound and landing.columns(table)
            if is_cleared and (rows := _readable(db, stored, relation)):
                _keep_only(landing, table, rows)
        if "_input_key" in landing.columns(table):
            needed.append(f"select {landing.quote('_input_key')} as input_key from {landing.name(table)}")
        elif rows := _readable(db, stored, table):
            needed.append(rows.sql)
    return sum(forget_answers(db, table.name, needed) for table in reached)


def _readable(db: Session, shape: Shape, relation: Relation) -> InputRows | None:
    with suppress(RowcallError):
        rows = InputRows(Source(db, InputTable(str(relation), relation, None), shape), shape)
        db.landing.rows(f"{rows.sql} limit 0")
        return rows
    return None


def _keep_only(db: Loading, table: Relation, rows: InputRows) -> None:
    """Its other rows are of values that the input once had, and those may have been the erased rows'."""
    stored, shape = Source(db, InputTable(str(table), table, None)), rows.shape
    if not stored.columns.keys() >= set(shape.identity):  # Nothing tells whose rows these are.
        is_gone = "true"
    else:
        types, own = rows.source.columns, [stored.text(column) for column in shape.identity]
        asked = [db.as_text(id, types[c]) if shape.key else id for c, id in zip(shape.identity, rows.ids, strict=True)]
        if "_input_key" in stored.columns:
            own, asked = [*own, stored.value("_input_key")], [*asked, "input_key"]
        wanted = f"select {fingerprint(asked)} as wanted from ({rows.sql}) as asked"
        is_gone = f"{fingerprint(own)} not in (select wanted from ({wanted}) as wanted_rows where wanted is not null)"
    with db.transaction():
        if db.execute(f"delete from {db.name(table)} where {is_gone}"):
            mark_changed(db, table, tick(db))
