"""Shows that no policy hides a row or a value from Rowcall's role, before what the role sees is stored as the truth."""

import re

from rowcall.core.names import LEDGER
from rowcall.warehouse.interface import WarehouseError
from rowcall.warehouse.row_digest import summarise
from rowcall.warehouse.snowflake.dialect import Address
from rowcall.warehouse.snowflake.policies import (
    Definition,
    PolicyError,
    current_role,
    detach,
    masked_columns,
    read_attachments,
    read_definition,
    schema_tags,
)
from rowcall.warehouse.snowflake.sql import SnowflakeSql

_PART = r'"(?:[^"]|"")+"|[A-Za-z_][\w$]*'
_DOTTED = re.compile(rf"(\b(?:from|join)\s+)?((?:{_PART})(?:\.(?:{_PART})){{0,2}})", re.IGNORECASE)
_SAMPLES = {
    "text": "'Ada Lovelace, 1815, ada@example.com'",
    "integer": "'1815'",
    "float": "'18.5'",
    "boolean": "'true'",
    "date": "'1815-12-10'",
    "time": "'01:02:03'",
    "timestamp": "'1815-12-10 01:02:03'",
    "timestamptz": "'1815-12-10 01:02:03'",
    "binary": "'1815'",
    "json": "'[1815]'",
}


def require_full_view(db: SnowflakeSql, table: Address, label: object) -> None:
    """Compares a table with a clone that has no policies. The clone is temporary, so no other session can read it."""
    attachments = read_attachments(db, table, label)
    if attachments or schema_tags(db, table.parent)[0]:
        with db.scratch_table(f"clone {table.sql}") as clone:
            detach(db, f"table {clone}", attachments, label)
            seen, stored = (summarise(db, name) for name in (table.sql, clone))
        if seen != stored:
            raise _hidden(db, f"A policy on {label}")
    _require_clear_database(db)


def require_full_view_through(db: SnowflakeSql, view: Address) -> None:
    """Does the same for a view, and all that it reads."""
    existing = db.relations()
    waiting, seen = [view], {view}
    while waiting:
        address = waiting.pop()
        is_elsewhere = address.relation.database not in ("", view.relation.database)
        try:
            definition = read_definition(db, address)
        except WarehouseError:
            if len(address) > 2 and address != view:
                continue  # It is no table, or is in a share, whose provider decides what it shows.
            raise
        if definition.can_be_cloned and not is_elsewhere:
            require_full_view(db, address, address.relation)
            continue
        _require_no_policy(db, view, address, definition)
        has_tags = not is_elsewhere and (definition.counts["tag"] or schema_tags(db, address.parent)[0])
        if has_tags and masked_columns(db, address, "view") != set():
            raise PolicyError(
                f"{view.relation} is copied by a query, and a tag on {address.relation} may mask what that reads. "
                "Materialize it as a table. If the tag masks nothing, this shows it: "
                f"`grant apply masking policy on account to role {current_role(db)}`."
            )
        named = _named_in(definition.query, address.parent, db.objects.database)
        found = {name for name in named if len(name) > 2 or name.relation in existing} - seen
        waiting += sorted(found)
        seen |= found
    _require_clear_database(db)


def _require_no_policy(db: SnowflakeSql, view: Address, read: Address, definition: Definition) -> None:
    if definition.counts["policy"]:
        raise PolicyError(
            f"{view.relation} is copied by a query, which would store only what a policy on {read} shows to the role "
            f"{current_role(db)}. Materialize it as a table, and set the policy on that."
        )


def _named_in(query: str, schema: Address, database: str) -> set[Address]:
    """Every name that may be a table's, without the database where that is this one."""
    found = set()
    for after_from, dotted in _DOTTED.findall(query):
        parts = [p[1:-1].replace('""', '"') if p[0] == '"' else p.upper() for p in re.findall(_PART, dotted)]
        if len(parts) == 3:
            found.add(Address(*(parts[1:] if parts[0] == database else parts)))
        elif len(parts) == 2:
            found.add(Address(*schema.parent, *parts))
        elif after_from:
            found.add(Address(*schema, *parts))
    return found


def _require_clear_database(db: SnowflakeSql) -> None:
    """A tag on the database reaches the clone too. Whether it masks shows in values that are known."""
    if not any(schema_tags(db, Address.of(LEDGER))):
        return
    samples = {f"c{place}": db.cast(text, kind) for place, (kind, text) in enumerate(_SAMPLES.items())}
    with db.scratch_table(f"as select {', '.join(f'{value} as {name}' for name, value in samples.items())}") as table:
        if not db.value(f"select 1 from {table} where {' and '.join(f'{n} = {v}' for n, v in samples.items())}"):
            raise _hidden(db, "A tag on the database")


def _hidden(db: SnowflakeSql, subject: str) -> PolicyError:
    return PolicyError(
        f"{subject} hides rows or values from the role {current_role(db)}, and a copy would lose them for good. "
        "Let that role see all, in the policy's body."
    )
