"""Masks rows in memory, before they reach the warehouse.

A hash is 56 hex digits of an HMAC-SHA256 of the value's text, and 8 that stand for the key. By those 8, a stored hash
is told from a value that has yet to be hashed. Hashes are stored, so the recipe must stay.
"""

import hmac
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from typing import Self

import pyarrow as pa

from rowcall.config.masking import MaskSettings
from rowcall.core.relation import Relation
from rowcall.ledger.masks import Mask, require_hash_key
from rowcall.raw.erased import ErasedRecords
from rowcall.warehouse.interface import Landing, Loading

HASH_LENGTH, KEY_ID_LENGTH = 64, 8


def mask_of(settings: MaskSettings) -> Mask:
    return Mask(settings.excluded, settings.hashed - settings.excluded)


@dataclass(frozen=True)
class Masker:
    mask: Mask
    key: bytes = field(repr=False)
    erased: ErasedRecords | None = None
    """A value that was erased before its column was hashed becomes the hash by which the write path leaves it out."""

    @classmethod
    def of(cls, db: Loading, table: Relation, mask: Mask) -> Self:
        if not mask.hashed:
            return cls(mask, b"")
        return cls(mask, require_hash_key(db), ErasedRecords(db, table, ()))

    @classmethod
    def open(cls, warehouse: Landing, table: Relation, mask: Mask) -> Self:
        """As `of`, outside a session. It opens one only for a table with hashed columns."""
        if not mask.hashed:
            return cls(mask, b"")
        with warehouse.read() as db:
            return cls.of(db, table, mask)

    @classmethod
    def with_random_key(cls, mask: Mask) -> Self:
        """Gives a masker for rows that are only looked at, and never stored."""
        return cls(mask, secrets.token_bytes(32))

    @cached_property
    def key_id(self) -> str:
        return hmac.digest(self.key, b"\xff", "sha256").hex()[:KEY_ID_LENGTH]

    def is_hash(self, text: str) -> bool:
        return len(text) == HASH_LENGTH and text.endswith(self.key_id)

    def apply(self, columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """Drops the excluded columns, and hashes the hashed ones."""
        return {
            name: self.hashes(name, values) if name in self.mask.hashed else values
            for name, values in columns.items()
            if name not in self.mask.excluded
        }

    def hashes(self, column: str, values: pa.Array) -> pa.Array:
        """Hashes each value. NULL stays NULL."""
        if values.null_count == len(values):
            return pa.nulls(len(values), pa.string())
        encoded = (values.storage if isinstance(values.type, pa.BaseExtensionType) else values).dictionary_encode()
        distinct = [self.hash(column, plain_text(value)) for value in encoded.dictionary.to_pylist()]
        return pa.array(distinct, pa.string()).take(encoded.indices)

    def hash(self, column: str, text: str) -> str:
        if self.erased and (known := self.erased.keyed_hash(column, text)):
            return known
        return hmac.digest(self.key, text.encode(), "sha256").hex()[: HASH_LENGTH - KEY_ID_LENGTH] + self.key_id


def plain_text(value: object) -> str:
    """Spells a value the same whatever its type: 42, 42.0 and the decimal 42.00 all give `42`."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float | Decimal):
        digits = format(Decimal(str(value)), "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if isinstance(value, datetime) and value.tzinfo:
        return str(value.astimezone(UTC).replace(tzinfo=None))
    return value.hex() if isinstance(value, bytes) else str(value)
