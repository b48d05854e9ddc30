"""How far behind each replication slot is, how much WAL it makes its server keep, and which tables it misses."""

from dataclasses import replace

from pydantic import ByteSize

from rowcall.config.postgres import PostgresSource
from rowcall.config.project import Project
from rowcall.core.errors import Message, RowcallError
from rowcall.ledger import postgres as ledger
from rowcall.sources.interface import SlotStatus
from rowcall.sources.postgres.catalog import left_out
from rowcall.sources.postgres.connection import connect
from rowcall.sources.postgres.continuity import moved_problem
from rowcall.sources.postgres.slot import Slot, SlotState
from rowcall.warehouse.interface import Loading


def slot_statuses(db: Loading, project: Project) -> list[SlotStatus]:
    """Of each Postgres source that is on, and of each slot that an earlier one has left."""
    with_slots = ledger.sources_with_slots(db)
    statuses = []
    for name in dict.fromkeys([*project.sources_of_kind("postgres"), *with_slots]):
        source, slot = project.sources.get(name), ledger.slot_name(db, name)
        if not isinstance(source, PostgresSource):
            problem = f"{name} is no longer a Postgres source, but left a slot. See `rowcall drop-slot {name}`."
            statuses.append(SlotStatus(name, slot, "abandoned", problem=problem))
        elif not source.is_on:
            statuses.append(SlotStatus(name, slot, "switched off; its slot keeps WAL until `rowcall drop-slot`"))
        else:
            statuses.append(_ask_server(name, source, slot, ledger.read_state(db, name)))
    return statuses


def _ask_server(name: str, source: PostgresSource, slot: str, synced: ledger.SyncState) -> SlotStatus:
    try:
        with connect(source) as connection:
            if problem := moved_problem(name, source, Slot(connection, slot), synced):
                return SlotStatus(name, slot, "another database", problem=problem)
            state = Slot(connection, slot).state()
            unnamed = tuple(
                table for table, is_of_extension in left_out(connection, source).items() if not is_of_extension
            )
    except RowcallError as error:
        return SlotStatus(name, slot, "unreachable", problem=Message.of(error))
    if state is None and synced.position:
        return SlotStatus(name, slot, "slot gone", problem=f"The slot of {name} is gone. {_resync(name)}")
    status = status_of(name, source, slot, state)
    unfinished = "".join(f"; {table.name} is partly read" for table in synced.loading)
    return replace(status, summary=status.summary + unfinished, table_problems=synced.problems, left_out=unnamed)


def status_of(name: str, source: PostgresSource, slot: str, state: SlotState | None) -> SlotStatus:
    if state is None or (state.is_active and not state.position):
        return SlotStatus(name, slot, "no slot yet")
    if not state.is_usable:
        return SlotStatus(name, slot, "slot lost", problem=f"The server has given up {name}'s slot. {_resync(name)}")
    retained = _size(state.retained_bytes)
    # Well before the server's own limit, at which the slot is lost.
    is_much = state.retained_bytes > min(source.max_retained_wal, (state.limit_bytes or float("inf")) / 2)
    problem = (
        f"The slot of {name} makes Postgres keep {retained} of WAL. Run `rowcall load {name}`, and look for a "
        f"transaction that has long been open; or, if the source is not needed, `rowcall drop-slot {name}`."
    )
    summary = f"{_size(state.lag_bytes)} behind, {retained} of WAL retained"
    return SlotStatus(name, slot, summary, state.lag_bytes, state.retained_bytes, problem if is_much else None, is_much)


def _resync(name: str) -> str:
    return f"`rowcall load {name}` reads every table again."


def _size(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
