"""Brings a source's stored tables in line with its settings, and finds where its function must start."""

from dataclasses import dataclass, replace

from rowcall.config.python import PythonSource
from rowcall.core.names import HISTORY_SUFFIX, LINE
from rowcall.core.relation import Relation
from rowcall.ledger.masks import read_mask
from rowcall.ledger.python_sources import KnownTable, Progress, read_progress, write_progress
from rowcall.ledger.tables import read_tables
from rowcall.raw.history import lacking_history
from rowcall.raw.masking.masker import mask_of
from rowcall.raw.masking.stored import mask_stored
from rowcall.raw.move import move_tables
from rowcall.warehouse.interface import Landing, Loading


def misplaced_tables(db: Loading, name: str, settings: PythonSource) -> dict[Relation, Relation]:
    """Gives the raw tables that are not where `schema` puts them, each with that place."""
    schema = settings.raw_schema(name)
    own = (table for table, state in read_tables(db).items() if state.source == name)
    return {table: replace(table, schema=schema) for table in own if table.schema != schema}


def follow_settings(warehouse: Landing, name: str, settings: PythonSource) -> list[str]:
    """Moves and masks the stored tables, and gives a note for each that moved."""
    masks = {Relation(settings.raw_schema(name), table): mask_of(own) for table, own in settings.tables.items()}
    with warehouse.read() as db:
        masks |= {
            table: mask_of(settings.table(table.name)) for table, own in read_tables(db).items() if own.source == name
        }
        if not misplaced_tables(db, name, settings) and all(read_mask(db, t) == mask for t, mask in masks.items()):
            return []
    with warehouse.write() as db:
        for table, mask in masks.items():
            progress = read_progress(db, name)
            key = progress.tables.get(table.name, KnownTable()).key
            if read_mask(db, table).hashed - mask.hashed - mask.excluded - set(key):  # Its values must be read again.
                with db.transaction():
                    write_progress(db, name, replace(progress, version=progress.version + 1, state=None))
            mask_stored(db, name, table, mask, key)
        return move_tables(db, name, misplaced_tables(db, name, settings))


@dataclass(frozen=True)
class Start:
    progress: Progress
    """As the ledger has it."""
    state: str | None
    """None has the function read from the start."""
    tables: dict[str, KnownTable]
    """Those that exist."""
    filled: set[str]
    """The tables that hold rows, if the function reads from the start."""
    lacking_history: set[str]

    @classmethod
    def read(cls, db: Loading, name: str, *, is_resync: bool) -> "Start":
        """A state that has passed the rows of a table that is gone would skip them, so it is not used."""
        progress, existing = read_progress(db, name), db.relations()
        own = {
            table.name: table
            for table, state in read_tables(db).items()
            if state.source == name and table in existing and not table.name.endswith(HISTORY_SUFFIX)
        }
        state = None if is_resync or progress.tables.keys() - own.keys() else progress.state
        tables, filled = {table: known for table, known in progress.tables.items() if table in own}, set()
        for table in own.values() if state is None else ():
            last = db.quote(LINE) if LINE in db.columns(table) else "1"
            if line := int(db.value(f"select max({last}) from {db.name(table)}") or 0):
                known = tables.get(table.name, KnownTable())
                tables[table.name] = replace(known, last_line=max(known.last_line, line))
                filled.add(table.name)
        behind = {table.name for table in lacking_history(db, own.values(), existing)}
        return cls(progress, state, tables, filled, behind)
