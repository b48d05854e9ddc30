"""Creates the ledger, migrates one that an earlier release has written, and refuses that of a later release.

Each table is defined, in its latest form, by the file of its name in `schema/`.
"""

from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from uuid import uuid4

from rowcall.core import progress
from rowcall.core.errors import RowcallError
from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.ledger.cached import CORE, LOGS, OF_BUILDS
from rowcall.ledger.migrations import MIGRATIONS
from rowcall.ledger.state import get_state, set_state, utc_now
from rowcall.warehouse.interface import CachedTable, Sql, WholeSession

FORMAT_VERSION = max(MIGRATIONS)
_STATE = Relation(LEDGER, "state")


def open_ledger(db: WholeSession) -> None:
    """Safe to repeat, and to interrupt. It writes only where the ledger is not yet whole and current."""
    existing = db.relations()
    version = check_format(db) if _STATE in existing else None
    if missing := [file for table, file in _definitions().items() if table not in existing]:
        db.ddl(f"create schema if not exists {LEDGER}")
        for file in missing:
            db.ddl(file.read_text(encoding="utf-8"))
    if version is None:
        # Tables that are there without a format were left by a start that was cut short, of any release.
        version = FORMAT_VERSION if existing.isdisjoint(_definitions()) else 1
        with db.transaction():
            set_state(db, "id", uuid4().hex)
            set_state(db, "created", utc_now().isoformat())
            set_state(db, "format", str(version))
    for step, migrate in MIGRATIONS.items():
        if step > version:
            progress.say(f"Migrating the ledger to format {step}")
            migrate(db)
            set_state(db, "format", str(step))


def is_current(db: Sql, existing: set[Relation]) -> bool:
    """Whether `open_ledger` would have nothing to write."""
    return existing >= _definitions().keys() and check_format(db) == FORMAT_VERSION


def check_format(db: Sql) -> int | None:
    """Returns the ledger's format, if it has one yet."""
    version = get_state(db, "format")
    if version and int(version) > FORMAT_VERSION:
        raise RowcallError(
            f"This warehouse's ledger has format {version}, and this release knows format {FORMAT_VERSION}. "
            "Upgrade Rowcall."
        )
    return int(version) if version else None


def cached_tables() -> dict[str, CachedTable]:
    return {
        name: CachedTable(_definitions()[Relation(LEDGER, name)].read_text(encoding="utf-8"), key, *kind)
        for tables, kind in ((CORE, (True, False)), (OF_BUILDS, (False, False)), (LOGS, (True, True)))
        for name, key in tables.items()
    }


def all_tables() -> set[Relation]:
    return set(_definitions())


@cache
def _definitions() -> dict[Relation, Traversable]:
    folder = files("rowcall.ledger") / "schema"
    return {Relation(LEDGER, file.name.removesuffix(".sql")): file for file in folder.iterdir()}
