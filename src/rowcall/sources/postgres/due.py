"""What a sync would do, without moving the slot or writing anything on either side."""

from psycopg import sql

from rowcall.config.postgres import PostgresSource
from rowcall.config.project import Project
from rowcall.core.errors import RowcallError
from rowcall.core.wording import counted
from rowcall.ledger import postgres as ledger
from rowcall.ledger.connect import open_landing
from rowcall.raw.history import lacking_history
from rowcall.sources.interface import DueLoad, due_moves, with_histories
from rowcall.sources.postgres.catalog import SourceTable, describe
from rowcall.sources.postgres.connection import connect
from rowcall.sources.postgres.continuity import find_gap, moved_problem, read_origin
from rowcall.sources.postgres.reading import keeps_its_values, new_columns
from rowcall.sources.postgres.slot import Slot
from rowcall.sources.postgres.snapshot import Snapshot
from rowcall.sources.postgres.sync import misplaced_tables

# A change names its table in the four bytes after its tag. A truncation lists its tables after their number and flags.
_CHANGES = """
with messages as materialized (select data, chr(get_byte(data, 0)) as tag from {})
select ('x' || encode(substring(data from at for 4), 'hex'))::bit(32)::int8, count(*)
from messages, generate_series(
    case when tag = 'T' then 7 else 2 end, case when tag = 'T' then length(data) else 2 end, 4
) as at
where tag in ('I', 'U', 'D', 'T') group by 1
"""


def due_loads(project: Project, name: str) -> list[DueLoad]:
    source = project.source_of(name, PostgresSource)
    with open_landing(project).read() as db:
        slot_name, state, existing = ledger.slot_name(db, name), ledger.read_state(db, name), db.relations()
        behind = lacking_history(db, state.tables, existing)
    if moves := misplaced_tables(name, source, state):
        return due_moves(moves)
    with connect(source) as connection, connect(source) as reader:
        slot = Slot(connection, slot_name)
        slot.lock()
        if problem := moved_problem(name, source, slot, state):
            raise RowcallError(problem)
        tables = [table for table in describe(connection, name, source, slot_name) if not table.problem]
        keeping = {table.relation for table in tables if table.keeps_history}
        gap = find_gap(slot, state, read_origin(connection, source))
        if gap or state.position is None or not (log := slot.state()):
            why = f"it is read again, because {gap}" if gap else "its first sync"
            return with_histories([DueLoad(table.relation, why) for table in tables], keeping, ())
        changes = dict(connection.execute(sql.SQL(_CHANGES).format(slot.peek(until=log.end_of_log))).fetchall())
        snapshot = Snapshot.begin(reader, name, source, slot)

        def reason(table: SourceTable) -> str | None:
            if not (known := state.tables.get(table.relation)) or table.relation not in existing:
                return "the rest of its first sync" if table.relation in state.loading else "its first sync"
            if not keeps_its_values(table, known) or new_columns(table, known) or known.parts != table.parts:
                return "its columns, its key or its partitions changed"
            if not table.is_logged:
                return "its rows differ" if snapshot.fingerprint(table) != known.fingerprint else None
            count = sum(changes.get(oid, 0) for oid in table.parts)
            return f"{counted(count, 'change')} in the log" if count else None

        due = [DueLoad(table.relation, found) for table in tables if (found := reason(table))]
        return with_histories(due, keeping, behind & keeping)
