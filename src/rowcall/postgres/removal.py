"""Takes away all that Rowcall has put on a source's server."""

from rowcall.config.postgres import PostgresSource
from rowcall.config.project import Project
from rowcall.errors import SettingsError
from rowcall.ledger import postgres as ledger
from rowcall.postgres.connection import connect
from rowcall.postgres.publication import drop_publication, has_publication
from rowcall.postgres.slot import Slot
from rowcall.warehouse import open_warehouse


def remove_slot(project: Project, name: str, *, only_forget: bool = False) -> str:
    """Says what it did. The raw tables stay, and a later sync reads every table again."""
    warehouse = open_warehouse(project)
    with warehouse.read() as db:
        slot_name, is_known = ledger.slot_name(db, name), name in ledger.sources_with_slots(db)
    source = project.sources.get(name) if is_known else project.source_of(name, PostgresSource)
    by_hand = f"SELECT pg_drop_replication_slot('{slot_name}'); DROP PUBLICATION {slot_name};"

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
        slot.wait_for_turn()
        was_there = slot.drop() | has_publication(connection, slot_name)
        drop_publication(connection, slot_name)
        forget()
    if not was_there:
        return f"The server has no slot or publication of {name}."
    return (
        f"Removed the slot and the publication {slot_name}. The raw tables stay. The next load of {name} would "
        "make both anew: to stop for good, empty its url."
    )
