"""Keeps the values of excluded and hashed columns out of a table of files, and out of its bad rows."""

from collections.abc import Collection, Mapping

import pyarrow as pa

from rowcall.config.files import FileSource
from rowcall.core.relation import Relation
from rowcall.ledger.masks import WITHHELD, read_mask
from rowcall.ledger.tables import read_tables
from rowcall.raw.masking.masker import Masker, mask_of
from rowcall.raw.masking.stored import mask_stored
from rowcall.sources.files.formats.block import Refused
from rowcall.warehouse.interface import Landing
from rowcall.warehouse.local import compute
from rowcall.warehouse.spool import Spool


def tables_to_mask(warehouse: Landing, name: str, source: FileSource) -> list[Relation]:
    """Gives the tables whose mask has changed, also those that have yet to move to another `schema`."""
    with warehouse.read() as db:
        tables = {table for table, state in read_tables(db).items() if state.source == name}
        tables |= {Relation(source.raw_schema(name), table) for table in source.tables}
        own = (table for table in sorted(tables) if table.name in source.tables)
        return [table for table in own if read_mask(db, table) != mask_of(source.tables[table.name])]


def mask_stored_rows(warehouse: Landing, name: str, source: FileSource) -> None:
    for table in tables_to_mask(warehouse, name, source):
        settings = source.tables[table.name]
        with warehouse.write() as db:
            mask_stored(db, name, table, mask_of(settings), settings.key)


def masked_records(masker: Masker, columns: Mapping[str, pa.Array], places: pa.Array) -> pa.Array:
    """Spells the rows at these places as JSON, to stand in the quarantine in place of their own text."""
    if not (masked := masker.apply({name: values.take(places) for name, values in columns.items()})):
        return pa.repeat(WITHHELD, len(places))
    return compute("to_json(v)", v=pa.table(masked).to_struct_array()).cast(pa.string())


def withheld(bad: pa.Table) -> pa.Table:
    """Takes the text out of bad rows that could not be split into columns."""
    return bad.set_column(bad.column_names.index("record"), "record", pa.repeat(WITHHELD, bad.num_rows))


def withhold_all(bad: Spool) -> None:
    blanked = Spool()
    for part in bad.batches():
        blanked.append(withheld(pa.table(part)))
    bad.close()
    bad.take(blanked)


def check_masked_columns(missing: Collection[str]) -> None:
    """Refuses rows that lack a masked column. Were that passed over, a renamed secret would be stored."""
    if missing:
        raise Refused(
            f"it lacks {', '.join(sorted(missing))}, which `exclude_columns` or `hash_columns` names, so those values "
            "may be there under another name. Correct the name. If the column may be absent, declare it in `columns`."
        )
