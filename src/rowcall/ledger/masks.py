"""Which columns of each raw table are excluded or hashed, and the key of the hashes."""

import json
import secrets
from dataclasses import dataclass

from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.ledger.state import get_state, set_state
from rowcall.warehouse.interface import Sql

WITHHELD = "(withheld: it may hold an excluded or hashed value)"
"""Stands for the text of a bad row that cannot be split into columns."""
_KEY = "hash_key"


@dataclass(frozen=True)
class Mask:
    excluded: frozenset[str] = frozenset()
    hashed: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.excluded or self.hashed)


def read_mask(db: Sql, table: Relation) -> Mask:
    """Gives the mask that the table's stored rows are known to obey."""
    return Mask(*map(frozenset, json.loads(get_state(db, f"mask:{table}") or "[]")))


def write_mask(db: Sql, table: Relation, mask: Mask) -> None:
    set_state(db, f"mask:{table}", json.dumps([sorted(mask.excluded), sorted(mask.hashed)]))


def read_hash_key(db: Sql) -> bytes | None:
    return bytes.fromhex(key) if (key := get_state(db, _KEY)) else None


def make_hash_key(db: Sql) -> bytes:
    """Gives the warehouse's key, and makes it if there is none."""
    if not (key := read_hash_key(db)):
        set_state(db, _KEY, (key := secrets.token_bytes(32)).hex())
    return key


def require_hash_key(db: Sql) -> bytes:
    if not (key := read_hash_key(db)):
        raise RowcallError("The ledger has no key for `hash_columns` yet. Run `rowcall load` first.")
    return key


def withhold_texts(db: Sql, source: str, table: str) -> int:
    """Blanks the table's bad rows and its files' titles, whose columns are not known. Gives their number."""
    scope, count = "source = ? and table_name = ?", 0
    for name in ("quarantine", "overwritten_quarantine"):
        statement = f"update rowcall.{name} set record = ? where {scope} and record <> ?"
        count += db.landing.execute(statement, [WITHHELD, source, table, WITHHELD])
    statement = f"update rowcall.files set preamble = null where {scope} and preamble is not null"
    return count + db.landing.execute(statement, [source, table])
