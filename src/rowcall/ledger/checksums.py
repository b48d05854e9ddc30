"""The ledger's record of what tables held when Rowcall last looked."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from rowcall.core.relation import Relation
from rowcall.ledger.records import in_lists, read_records, write_records
from rowcall.warehouse.interface import Sql

ChecksumKind = Literal["own", "source", "external"]


@dataclass(frozen=True)
class RecordedChecksum:
    kind: ChecksumKind
    name: str
    relation: str | None
    change_token: str | None = None
    checksum: str | None = None
    is_open: bool = False


def read_checksums(db: Sql, kind: ChecksumKind) -> dict[str, RecordedChecksum]:
    return {
        checksum.name: checksum for checksum in read_records(db, "stamps", RecordedChecksum) if checksum.kind == kind
    }


def write_checksums(db: Sql, kind: ChecksumKind, checksums: Iterable[RecordedChecksum]) -> None:
    """They take the place of all of their kind."""
    before = read_records(db, "stamps", RecordedChecksum)
    after = [*(checksum for checksum in before if checksum.kind != kind), *checksums]
    write_records(db, "stamps", "name", before, after)


def forget_change_tokens(db: Sql, kind: ChecksumKind | None = None, tables: Collection[Relation] | None = None) -> None:
    """Has tables read again, by default all. A change token need not tell of what Rowcall's own session writes."""
    condition = f"kind = '{kind}'" if kind else "true"
    for among, names in in_lists("relation", list(map(str, tables))) if tables is not None else [("true", [])]:
        db.cached("stamps").execute(f"update rowcall.stamps set write_mark = null where {condition} and {among}", names)
