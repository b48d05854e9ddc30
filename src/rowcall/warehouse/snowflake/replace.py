"""Replaces a table and keeps its grants, policies and tags, or raises PolicyError and leaves it as it is.

CREATE OR REPLACE drops the policies and tags of the table that it replaces, and a clone has those of its source. So
the new table is drafted in the ledger's schema, given the old one's there, and then cloned into place in one statement.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from uuid import uuid4

from rowcall.core.errors import RowcallError
from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.warehouse.snowflake.dialect import Address
from rowcall.warehouse.snowflake.policies import (
    TAG,
    Attachment,
    PolicyError,
    attach,
    current_role,
    masked_columns,
    read_attachments,
    schema_tags,
)
from rowcall.warehouse.snowflake.sql import SnowflakeSql
from rowcall.warehouse.snowflake.visibility import require_full_view

_DRAFT = "draft_"


def rebuild(db: SnowflakeSql, table: Relation, select: str, *, is_alike: bool = False) -> None:
    """Replaces a table by a permanent one with the rows of a query on it. `is_alike`: its definition stays too."""
    old = db.address(table)
    attachments, has_tags_above = read_attachments(db, old, table), any(schema_tags(db, old.parent))
    if not (attachments or has_tags_above or is_alike):
        db.ddl(f"create or replace table {old.sql} copy grants as {select}")
        return
    require_full_view(db, old, table)
    # It is protected before it has a row, since a permanent table outlives a worker that dies.
    with permanent_draft(db, f"like {old.sql}" if is_alike else f"as select * from ({select}) where false") as draft:
        before, after = _types(db, old), _types(db, draft)
        if after.keys() <= before.keys():  # Nothing was renamed, so a column that goes takes its protection with it.
            attachments = {each for each in attachments if not each.column or each.column in after}
        attachments |= {
            replace(each, column=copy)
            for each in attachments
            for copy in after.keys() - before.keys()
            if each.column and db.column_names.own(copy).startswith(f"{db.column_names.own(each.column)}__")
        }
        protect(db, draft, old, attachments, table, has_tags_above=has_tags_above)
        db.execute(f"insert into {draft.sql} {select}")
        db.ddl(f"create or replace table {old.sql} clone {draft.sql} copy grants")


def protect(
    db: SnowflakeSql,
    draft: Address,
    old: Address,
    attachments: set[Attachment],
    label: object,
    *,
    has_tags_above: bool,
) -> None:
    """Gives a draft these policies and tags of the table that it will replace, beside those that it has."""
    before, after = _types(db, old), _types(db, draft)
    retyped = {name for name in before.keys() & after.keys() if before[name] != after[name]}
    for each in sorted(attachments):
        for name in each.columns:
            if name not in after or (name in retyped and each.kind != TAG):
                change = f"makes it {after[name]}" if name in after else "lacks it"
                raise PolicyError(
                    f"The {each.kind} {each.name} of {label} needs the column {name.lower()}, and the new table "
                    f"{change}. Put the column back as it was, or unset the {each.kind} if it is no longer needed."
                )
    present = read_attachments(db, draft, label)
    for each in sorted(attachments - present):
        if rival := next((other for other in present if _slot(other) == _slot(each)), None):
            raise PolicyError(
                f"{label} has the {each}, and its new table has the {rival} with other settings or in its place. "
                "Unset the one that is out of date."
            )
    attach(db, f"table {draft.sql}", attachments - present, label)
    tagged = {each.column for each in attachments if each.kind == TAG}
    if at_risk := retyped if has_tags_above or "" in tagged else retyped & tagged:
        _require_still_masked(db, draft, old, at_risk, label)


def _require_still_masked(db: SnowflakeSql, draft: Address, old: Address, retyped: set[str], label: object) -> None:
    """A tag masks only the types that it has a policy for, and leaves any other in the clear."""
    was_masked = masked_columns(db, old)
    if was_masked is None:
        role = current_role(db)
        raise PolicyError(
            f"The column {min(retyped).lower()} of {label} is under a tag and changes its type, and the role {role} "
            f"cannot see whether that would unmask it. Run `grant apply masking policy on account to role {role}`, "
            "or keep the type."
        )
    if not retyped & was_masked:
        return
    # The draft is not in the table's schema, so it is lent that schema's tags for the question.
    inherited = schema_tags(db, old.parent)[0]
    with db.scratch_table(f"clone {draft.sql}") as name:
        trial = Address.of(*name.split("."))
        own = {each.name for each in read_attachments(db, trial, label) if not each.column}
        attach(db, f"table {trial.sql}", (tag for tag in inherited if tag.name not in own), label)
        if unmasked := (retyped & was_masked) - (masked_columns(db, trial) or set()):
            raise PolicyError(
                f"The column {min(unmasked).lower()} of {label} is masked through a tag, which has no masking policy "
                "for its new type. Give the tag one, or keep the type."
            )


def _slot(attachment: Attachment) -> tuple[object, ...]:
    """A table or column holds one policy of each kind, and one value of each tag."""
    return attachment.kind, attachment.column, attachment.name if attachment.kind == TAG else None


def _types(db: SnowflakeSql, table: Address) -> dict[str, str]:
    """Without their sizes, which a policy does not mind."""
    return {name: kind.partition("(")[0] for name, kind, *_ in db.rows(f"describe table {table.sql}")}


@contextmanager
def permanent_draft(db: SnowflakeSql, definition: str) -> Iterator[Address]:
    """Only a permanent table can be cloned into one. Drafts that a dead worker has left are dropped here."""
    ours = f"{_DRAFT}{db.lease.token if db.lease else ''}_"
    for table in db.objects.entries("", Address.of(LEDGER)):
        if table.relation.name.startswith(_DRAFT) and not table.relation.name.startswith(ours):
            db.ddl(f"drop table if exists {table.sql}")
    draft = Address.of(LEDGER, f"{ours}{uuid4().hex}")
    db.ddl(f"create table {draft.sql} {definition}")
    try:
        yield draft
    finally:
        with suppress(RowcallError):
            db.execute(f"drop table if exists {draft.sql}")
