"""Lets go of a source's server: for good, or because the source has moved."""

from dataclasses import replace

from rowcall.config.postgres import PostgresSource
from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.ledger import postgres as ledger
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_landing
from rowcall.sources.postgres import prerequisites
from rowcall.sources.postgres.connection import connect
from rowcall.sources.postgres.continuity import moved_problem, read_origin
from rowcall.sources.postgres.publication import drop_publication, has_publication
from rowcall.sources.postgres.slot import Slot


def remove_slot(project: Project, name: str, *, only_forget: bool = False) -> str:
    """Says what it did. The raw tables stay, and a later sync reads every table again."""
    warehouse = open_landing(project)
    with warehouse.read() as db:
        slot_name, is_known = ledger.slot_name(db, name), name in ledger.sources_with_slots(db)
        state = ledger.read_state(db, name)
    source = project.sources.get(name) if is_known else project.source_of(name, PostgresSource)
    by_hand = _removal_sql(slot_name)

    def forget() -> None:
        with warehouse.write() as db:
            ledger.forget_position(db, name)

    if only_forget:
        forget()
        return f"Forgot the slot of {name}. If its server still has it, run there: {by_hand}"
    if not (isinstance(source, PostgresSource) and source.is_on):
        raise SettingsError(
            f"{name} has no Postgres url to reach its server by. Give it one and run this again; or run there: "
            f"{by_hand} and then `rowcall drop-slot {name} --forget`."
        )
    with connect(source) as connection:
        slot = Slot(connection, slot_name)
        slot.lock()
        if is_known and moved_problem(name, source, slot, state):
            raise RowcallError(
                f"The url of {name} names another database than the one that has its slot. Correct the url; or run "
                f"there: {by_hand} and then `rowcall drop-slot {name} --forget`."
            )
        was_there = slot.drop() | has_publication(connection, slot_name)
        drop_publication(connection, slot_name)
        forget()
    if not was_there:
        return f"The server has no slot or publication of {name}."
    return (
        f"Removed the slot and the publication {slot_name}. The raw tables stay. The next load of {name} would "
        "make both anew: to stop for good, empty its url."
    )


def accept_move(project: Project, name: str) -> str:
    """Makes the database that the url now names the source's. Its next sync reads every table. Says what it did."""
    source, warehouse = project.source_of(name, PostgresSource), open_landing(project)
    with warehouse.read() as db:
        slot_name = ledger.slot_name(db, name)
    with connect(source) as connection:
        prerequisites.require(prerequisites.server_problems(connection))
        slot = Slot(connection, slot_name)
        slot.lock()
        with warehouse.write() as db:
            before = ledger.read_state(db, name)
            if not moved_problem(name, source, slot, before):
                return f"{name} has not moved: its url names the database that was synced."
            origin = read_origin(connection, source)
            outcome = f"{name} now follows the database {origin.database}."
            with db.transaction():
                after = replace(before, position=None, origin=origin, version=before.version + 1)
                ledger.write_state(db, name, before, after)
                record_command(db, f"resync {name} --moved", outcome)
        if slot.state():  # On the same server, the sync replaces it.
            return outcome
    return f"{outcome} If the old one is still up, its slot keeps WAL until you run there: {_removal_sql(slot_name)}"


def _removal_sql(slot: str) -> str:
    return f"SELECT pg_drop_replication_slot('{slot}'); DROP PUBLICATION {slot};"
