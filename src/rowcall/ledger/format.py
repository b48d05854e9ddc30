"""Creates the ledger, and refuses one that a later release has written.

Each table is defined by the file of its name in `schema/`.
"""

from importlib.resources import files
from importlib.resources.abc import Traversable
from uuid import uuid4

from rowcall.errors import RowcallError
from rowcall.ledger.state import get_state, set_state, utc_now
from rowcall.names import LEDGER
from rowcall.warehouse.interface import Relation, Session

FORMAT_VERSION = 1


def open_ledger(db: Session) -> None:
    """Safe to repeat, and to interrupt. It writes only where the ledger is not yet whole."""
    existing = db.relations()
    has_format = Relation(LEDGER, "state") in existing and check_format(db)
    if missing := _missing_tables(existing):
        db.ddl(f"create schema if not exists {LEDGER}")
        for file in missing:
            db.ddl(file.read_text(encoding="utf-8"))
    if not has_format:
        with db.transaction():
            set_state(db, "id", uuid4().hex)
            set_state(db, "created", utc_now().isoformat())
            set_state(db, "format", str(FORMAT_VERSION))


def is_whole(db: Session, existing: set[Relation]) -> bool:
    """Whether `open_ledger` would have nothing to write."""
    return not _missing_tables(existing) and check_format(db)


def check_format(db: Session) -> bool:
    """False when the ledger has no format yet."""
    version = get_state(db, "format")
    if version and int(version) > FORMAT_VERSION:
        raise RowcallError(
            f"This warehouse's ledger has format {version}, and this release knows format {FORMAT_VERSION}. "
            "Upgrade Rowcall."
        )
    return bool(version)


def _missing_tables(existing: set[Relation]) -> list[Traversable]:
    definitions = (files("rowcall.ledger") / "schema").iterdir()
    return [file for file in definitions if Relation(LEDGER, file.name.removesuffix(".sql")) not in existing]
