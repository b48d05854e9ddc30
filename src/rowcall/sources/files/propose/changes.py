"""Proposes the settings for files of changes, in which a column says what happened to each row."""

from collections.abc import Sequence

from rowcall.core.names import FILE
from rowcall.sources.files.changes import DELETES, INSERTS, OPERATIONS, names_an_operation
from rowcall.sources.files.propose.modes import Mode
from rowcall.warehouse.interface import Loading


def find_operation(db: Loading, rows: str, columns: Sequence[str]) -> tuple[str, set[str]] | None:
    """Gives the column that is named as an operation and holds nothing but operations, and those."""
    for name in filter(names_an_operation, columns):
        found = db.rows(
            f"select distinct trim(cast({db.quote(name)} as varchar)) from {rows} limit {len(OPERATIONS) * 3}"
        )
        if (words := {word for (word,) in found if word}) and {word.lower() for word in words} <= OPERATIONS:
            return name, words
    return None


def propose_changes(db: Loading, rows: str, key: Sequence[str], name: str, words: set[str]) -> Mode | None:
    """None where it may be a log whose key is that of each entry: no change is to a row that came before."""
    keys, operation = ", ".join(map(db.quote, key)), f"lower(trim(cast({db.quote(name)} as varchar)))"
    changed = f"select 1 from {rows} group by {keys} having count({FILE}) > 1 and count({operation}) > 0 limit 1"
    if not {word.lower() for word in words} <= INSERTS and not db.value(changed):
        return None
    deletes = sorted(word for word in words if word.lower() in DELETES) or ["D" if len(min(words)) == 1 else "delete"]
    settings = {"repeated_keys": "last", "deleted_when": {name: deletes[0] if len(deletes) == 1 else deletes}}
    return Mode(settings, f"{name} says what happened to each row, and the last change of a row counts")
