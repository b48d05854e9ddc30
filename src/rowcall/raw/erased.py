"""Leaves erased rows out of whatever is on its way into a raw table, or is compared with one.

A row is known by a keyed hash of the value that was erased. Its key may be given to somebody else, so that keeps out
only what the files of the time had. For a table with no erasure, each function here costs one query of the ledger.
"""

import csv
import hashlib
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from rowcall.core.column_types import ColumnType, is_number
from rowcall.core.names import MODIFIED, data_columns, snake_case
from rowcall.core.relation import Relation
from rowcall.ledger.erasures import Rule, erased_columns, hashes_sql, read_erasures, read_secret
from rowcall.ledger.masks import read_mask
from rowcall.warehouse.interface import Loading, Sql
from rowcall.warehouse.spool import Spool

WORD_START, WORD_END = r"(?<![\w.@+-])", r"(?![.@+-]?\w)"
"""Where a value may begin and end in a longer text. `ann@x.org` is not in `jo.ann@x.org`."""
_STARTS, _END = re.compile(rf"{WORD_START}(?=\S)"), re.compile(WORD_END)
_DELIMITERS = ",;\t|"
_FOLDED = re.compile(r"[@ ]|^.{8}(-.{4}){3}-.{12}$")
_UUID_LIKE = "-".join("_" * length for length in (8, 4, 4, 4, 12))


def is_folded(value: str) -> bool:
    """Whether it is the same in any letter case, as an address, words and a UUID are. An id like `aB3` is not."""
    return bool(_FOLDED.search(value))


def without_erased(db: Loading, table: Relation, rows: str, columns: Mapping[str, ColumnType]) -> str:
    """`rows` is SQL that can follow FROM, with these columns. Gives the same, less the table's erased rows."""
    condition = is_erased_sql(db, table, columns)
    return f"(select * from {rows} as given where not ({condition}))" if condition else rows


def is_erased_sql(db: Loading, table: Relation, columns: Mapping[str, ColumnType]) -> str | None:
    """A condition on rows with these columns, which is never NULL. None if no such row can be an erased one."""
    conditions = []
    for own, rule, secret in _rules(db, table, columns):
        hashed, hashes = hash_sql(db, secret, own), hashes_sql(table, list(own), rule)
        if rule == "value":
            conditions.append(db.is_among({hashed: "text"}, hashes))
            if list(own.values()) == ["text"]:
                text = db.quote(*own)
                if own.keys() <= read_mask(db, table).hashed:  # See `Masker.erased`.
                    conditions.append(db.is_among({f"coalesce({text}, '')": "text"}, hashes))
                may_fold = f"contains(trim({text}), ' ') or contains({text}, '@') or {text} like '{_UUID_LIKE}'"
                folded = f"case when {may_fold} then {hash_sql(db, secret, own, fold=True)} else '' end"
                conditions.append(db.is_among({folded: "text"}, hashes))
        elif rule == "key" and MODIFIED in columns:
            keys = hashes_sql(table, list(own), rule, "keyed_hash as erased__hash, newest_file as erased__until")
            until = f"(select max(erased__until) from ({keys}) as erased where erased__hash = {hashed})"
            conditions.append(f"coalesce({db.quote(MODIFIED)} <= {until}, false)")
    return " or ".join(conditions) or None


def is_like_erased_sql(db: Loading, table: Relation, columns: Mapping[str, ColumnType]) -> str | None:
    """As `is_erased_sql`, for rows that may be the person's or somebody else's. They load, and the user is told."""
    conditions = [
        db.is_among({hash_sql(db, secret, own, fold=rule == "case"): "text"}, hashes_sql(table, list(own), rule))
        for own, rule, secret in _rules(db, table, columns)
        if rule != "value"
    ]
    return " or ".join(conditions) or None


def _rules(
    db: Loading, table: Relation, columns: Mapping[str, ColumnType]
) -> list[tuple[dict[str, ColumnType], Rule, str]]:
    """Those that can be applied to rows with these columns, each with its own columns and the secret."""
    known = [(names, rule) for names, rule in erased_columns(db, table) if columns.keys() >= set(names)]
    secret = read_secret(db) if known else ""
    return [({name: columns[name] for name in names}, rule, secret) for names, rule in known]


def hash_sql(db: Loading, secret: str, columns: Mapping[str, ColumnType], *, fold: bool = False) -> str:
    """The keyed hash of these columns, with `fold` in lower case. It is stored, so the recipe must stay."""
    texts = (f"coalesce({text_sql(db, db.quote(name), kind)}, '')" for name, kind in columns.items())
    text = " || chr(31) || ".join(texts)
    return db.sha256(f"'{secret}' || {f'lower({text})' if fold else text}")


def text_sql(db: Sql, value: str, kind: ColumnType) -> str:
    """A value as text, in a form that stays the same when its column's type widens."""
    text = f"trim({db.as_text(value, kind)})"
    if kind == "integer" or not is_number(kind):
        return text
    has_fraction = f"contains({text}, '.') and not contains({text}, 'e')"
    return f"case when {has_fraction} then {db.without_ending(db.without_ending(text, '0'), '.')} else {text} end"


class ErasedRecords:
    """Tells the bad rows that were erased. All that is kept of a bad row is its text. False if there can be none."""

    def __init__(self, db: Loading, table: Relation, columns: Sequence[str]) -> None:
        """`columns` are those of the table's files, in their order."""
        erasures = [erasure for erasure in read_erasures(db, table) if erasure.rule == "value"]
        self._secret = read_secret(db) if erasures else ""
        self._columns = data_columns(columns)
        self._known = {(erasure.columns, erasure.keyed_hash) for erasure in erasures}
        self._names = {erasure.columns for erasure in erasures}
        self._anywhere = {erasure.keyed_hash for erasure in erasures if erasure.value_length}
        self._lengths = {erasure.value_length for erasure in erasures if erasure.value_length}

    def __bool__(self) -> bool:
        return bool(self._known)

    def __contains__(self, record: str | None) -> bool:
        """A long value counts wherever it stands, since the fields of a bad row may have shifted."""
        fields = record_fields(record or "", self._columns)
        words = (word for text in (record, *fields.values()) for word in self._in(text))
        return any(
            (names, hashed) in self._known
            for names in self._names
            for hashed in (*self._hashes(*(fields.get(name, "") for name in names)), fields.get(names[0]))
        ) or any(not self._anywhere.isdisjoint(self._hashes(word)) for word in words)

    def keyed_hash(self, column: str, text: str) -> str | None:
        """Gives the hash under which this value of a column is remembered, if it was erased."""
        return next((hashed for hashed in self._hashes(text) if ((column,), hashed) in self._known), None)

    def has_key(self, key: Sequence[str], hashes: Collection[str], record: str | None) -> bool:
        """Whether the keyed hash of its key is one of these."""
        fields = record_fields(record or "", self._columns)
        return self._hashes(*(fields.get(name, "") for name in key))[0] in hashes

    def leave_out(self, bad_rows: Spool) -> int:
        """Takes them out of a spool with the column `record`, and gives their number."""
        if not self:
            return 0
        kept = Spool()
        for part in map(pa.table, bad_rows.batches()):
            kept.append(part.filter(pa.array([text not in self for text in part["record"].to_pylist()], pa.bool_())))
        count = bad_rows.row_count - kept.row_count
        bad_rows.close()
        bad_rows.take(kept)
        return count

    def _hashes(self, *texts: str) -> list[str]:
        text = "\x1f".join(text.strip(" ") for text in texts)
        forms = [text, text.lower()] if len(texts) == 1 and is_folded(text) else [text]
        return [hashlib.sha256((self._secret + form).encode(errors="replace")).hexdigest() for form in forms]

    def _in(self, text: str | None) -> Iterator[str]:
        for start in (match.start() for match in _STARTS.finditer(text or "")) if self._lengths else ():
            assert text
            yield from (text[start : start + n] for n in self._lengths if _END.match(text, start + n))


def record_fields(record: str, columns: Sequence[str]) -> dict[str, str]:
    """Splits the text of a bad row. `columns` name the fields of a delimited one, in their order."""
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(record, parse_int=str, parse_float=str), dict):
            return {snake_case(name): str(value) for name, value in found.items()}
    with suppress(csv.Error):
        cells = next(csv.reader([record], delimiter=max(_DELIMITERS, key=record.count)), [])
        return dict(zip(columns, cells, strict=False))
    return {}
