"""Masks the values that were stored before their column was excluded or hashed."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack

import pyarrow as pa

from rowcall.core.column_types import ColumnType
from rowcall.core.errors import RowcallError
from rowcall.core.names import ROW_ID, SYNCED
from rowcall.core.relation import Relation
from rowcall.ledger.erasures import erased_columns, note_excluded
from rowcall.ledger.masks import Mask, make_hash_key, read_mask, withhold_texts, write_mask
from rowcall.ledger.state import tick
from rowcall.raw.history import mark_history_edited, stored_history
from rowcall.raw.masking.masker import HASH_LENGTH, KEY_ID_LENGTH, Masker
from rowcall.raw.overruled import overruled_table
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.spool import Spool

_VALUES_AT_ONCE = 100_000


def mask_stored(db: Loading, source: str, table: Relation, mask: Mask, key: Collection[str] = ()) -> None:
    """Brings the table, its history and its overruled and bad rows to this mask. Runs DDL.

    It is safe to interrupt and to repeat. What models have made of the values is noted, for the load to clear.
    `key` are the columns by which later rows must find the stored ones.
    """
    if (before := read_mask(db, table)) == mask:
        return
    _check_change(db, table, before, mask, key)
    masker = Masker(mask, make_hash_key(db))
    for store in filter(None, (overruled_table(source, table.name), stored_history(db, table), table)):
        _mask_table(db, table, store, masker)
    with db.transaction():
        new = (mask.excluded | mask.hashed) - (before.excluded | before.hashed)
        if new and withhold_texts(db, source, table.name):
            note_excluded(db, table, new)
        write_mask(db, table, mask)


def _check_change(db: Loading, table: Relation, before: Mask, mask: Mask, key: Collection[str]) -> None:
    stored = db.columns(table).keys()
    erased_by = {names[0] for names, rule in erased_columns(db, table) if rule == "value" and len(names) == 1}
    if names := sorted(erased_by & mask.excluded & stored):
        raise RowcallError(
            f"Rows of {table} were erased by their {names[0]}, and would come back without that column. "
            "Move it from `exclude_columns` to `hash_columns`."
        )
    if names := sorted((before.hashed - mask.hashed) & {*key, *erased_by} & stored):
        raise RowcallError(
            f"The {'stored' if names[0] in key else 'erased'} rows of {table} are known by the hash of {names[0]}, "
            "which cannot be undone. Put it back into `hash_columns`."
        )


def _mask_table(db: Loading, raw: Relation, store: Relation, masker: Masker) -> None:
    """A column goes with the `<name>__<type>` that keeps its values of an earlier type."""
    stored = db.columns(store)
    dropped = [name for name in stored if name.partition("__")[0] in masker.mask.excluded]
    hashed = [name for name in stored if name.partition("__")[0] in masker.mask.hashed]
    plain = [name for name in hashed if stored[name] != "text" or _has_plain_values(db, store, name, masker)]
    if not (dropped or plain):
        return
    note_excluded(db, raw, [*dropped, *plain])
    mark_history_edited(db, raw)
    select, joins = {name: f"t.{db.quote(name)}" for name in stored if name not in dropped}, []
    with ExitStack() as stack:
        # The id of a row without a key is an unkeyed hash of its values, from which one could be guessed.
        for place, name in enumerate([*plain, *({ROW_ID} & stored.keys())]):
            pairs = stack.enter_context(_pairs(db, store, name, stored, masker))
            hashes = stack.enter_context(db.temp_table(pairs, {"plain": "text", "hashed": "text"}))
            joins.append(f"left join {hashes} as h{place} on h{place}.plain = {db.as_text(select[name], stored[name])}")
            select[name] = f"h{place}.hashed"
        if plain:  # So that incremental models take the hashes.
            select[SYNCED] = db.timestamp(tick(db))
        values = ", ".join(f"{value} as {db.quote(name)}" for name, value in select.items())
        db.rebuild(store, f"select {values} from {db.name(store)} as t {' '.join(joins)}")


def _has_plain_values(db: Loading, store: Relation, name: str, masker: Masker) -> bool:
    column, ending = db.quote(name), f"right({db.quote(name)}, {KEY_ID_LENGTH})"
    is_long = f"length({column}) = {HASH_LENGTH}"
    [(values, long, endings, lowest, highest)] = db.rows(
        f"select count({column}), count(case when {is_long} then 1 end), count(distinct {ending}),"
        f" min({column}), max({column}) from {db.name(store)}"
    )
    are_hashes = values == long and endings == 1
    if are_hashes and lowest != highest and not masker.is_hash(lowest):
        raise RowcallError(
            f"{store}.{name} was hashed with a key that the ledger no longer has, so new hashes would match none of "
            "its own. Restore a backup, or drop the table: the next load reads it again."
        )
    return bool(values) and not (are_hashes and masker.is_hash(lowest))


def _pairs(db: Loading, store: Relation, name: str, stored: Mapping[str, ColumnType], masker: Masker) -> Spool:
    """Gives the text of each distinct value with its hash. They are hashed here, so no statement holds the key."""
    column, kind = db.quote(name), stored[name]
    text = db.as_text(column, kind)
    value, kind = (text, "text") if kind == "json" else (column, kind)
    query = f"select distinct {text} as plain, {value} as typed from {db.name(store)} where {column} is not null"
    pairs = Spool()
    for batch in db.batches(query, pa.schema({"plain": pa.string(), "typed": arrow_type(kind)}), _VALUES_AT_ONCE):
        both = zip(batch["plain"].to_pylist(), masker.hashes(name, batch["typed"]).to_pylist(), strict=True)
        hashes = [plain if masker.is_hash(plain) else hashed for plain, hashed in both]
        pairs.append(pa.table({"plain": batch["plain"], "hashed": hashes}))
    return pairs
