"""The statement that puts a table or view in another's place, with that one's grants, policies and tags.

All that can refuse is tried while it is prepared, on a draft that nobody reads.
"""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field

from rowcall.core.digest import digest
from rowcall.core.names import VERSION_SCHEMA, quoted
from rowcall.core.relation import Relation
from rowcall.warehouse.snowflake.catalog import TABLE, VIEW, Entry
from rowcall.warehouse.snowflake.description import Description
from rowcall.warehouse.snowflake.dialect import Address, literal
from rowcall.warehouse.snowflake.grants import Grant, grant, read_grants
from rowcall.warehouse.snowflake.policies import Attachment, attach, read_attachments
from rowcall.warehouse.snowflake.replace import permanent_draft, protect
from rowcall.warehouse.snowflake.sql import SnowflakeSql
from rowcall.warehouse.snowflake.visibility import require_full_view_through


@dataclass(frozen=True)
class Replacement:
    target: Address
    old: Entry | None
    kind: str
    modifier: str
    """`transient`, `secure` or nothing."""
    content: tuple[str, str]
    """What follows the name, before and after COPY GRANTS."""
    description: Description
    kept: set[Attachment] = field(default_factory=set)
    """The old one's policies and tags."""
    is_clustered: bool = False

    @property
    def changes_kind(self) -> bool:
        return self.old is not None and self.old.kind != self.kind

    def run(self, db: SnowflakeSql, grants: Iterable[Grant] = (), schema: Address | None = None) -> None:
        """Gives it `grants` beside the old one's. `schema` is a clone of its own, to work in instead."""
        target = self.target if schema is None else Address(*schema, self.target[-1])
        if not (self.old and self.changes_kind):
            self._create(db, target, grants, copies_grants=self.old is not None)
        else:  # No statement puts a view in a table's place, or a table in a view's.
            before = read_grants(db, f"{self.old.kind} {target.sql}")
            reading = {each for each in before if each.privilege in ("select", "references")}
            self._create(db, successor(target), {*grants, *reading}, copies_grants=False)
            db.ddl(f"drop {self.old.kind} {target.sql}")
            db.ddl(f"alter {self.kind} {successor(target).sql} rename to {target.sql}")
        db.objects.remember(self.target)

    def _create(self, db: SnowflakeSql, name: Address, grants: Iterable[Grant], *, copies_grants: bool) -> None:
        """For a new table, COPY GRANTS would bring its source's grants and shut out the schema's future grants."""
        before, after = self.content
        words = (self.modifier, self.kind, name.sql, before, "copy grants" if copies_grants else "", after)
        db.ddl(f"create or replace {' '.join(filter(None, words))}")
        grant(db, f"{self.kind} {name.sql}", grants)
        if self.is_clustered:  # A clone starts with Automatic Clustering suspended.
            db.execute(f"alter table {name.sql} resume recluster")
        if self.kind == TABLE and self.description.comment:
            db.execute(f"comment on table {name.sql} is {self.description.comment}")
        for column in self.description.columns if self.kind == TABLE else ():
            if column.comment:
                db.execute(f"comment on column {name.sql}.{quoted(column.name)} is {literal(column.comment)}")


def successor(target: Address) -> Address:
    """Where a relation of another kind is made ready. It has the grants and policies once the old one is dropped."""
    return Address(*target.parent, *Address.of(f"rowcall_next_{digest(target[-1])}"))


class Drafts:
    """Prepares replacements. Their drafts last until `stack` is closed."""

    def __init__(self, db: SnowflakeSql, stack: ExitStack, *, keeps_protection: bool = True) -> None:
        self._db, self._stack, self._keeps_protection = db, stack, keeps_protection

    def prepare(
        self,
        target: Address,
        rows: Entry | None,
        description: Description,
        entries: Mapping[Address, Entry],
        label: Relation,
    ) -> Replacement:
        """`rows` is None for a view. `label` is the target's name in a message."""
        db, old = self._db, entries.get(target)
        protected = old.address if old and self._keeps_protection else None
        kept = read_attachments(db, protected, label) if protected else set()
        needs_protection = bool(kept or (protected and self._db.ahead.has_tags(target.parent)))

        def protected_draft(definition: str, *, is_transient: bool) -> Address:
            if is_transient:
                draft = Address.of(*self._stack.enter_context(db.scratch_table(definition)).split("."))
            else:
                draft = self._stack.enter_context(permanent_draft(db, definition))
            attach(db, f"table {draft.sql}", description.attachments, label)
            if needs_protection:
                protect(db, draft, target, kept, label, has_tags_above=self._db.ahead.has_tags(target.parent))
            return draft

        if rows is None:
            if needs_protection:  # A table with its columns shows whether the policies fit.
                columns = ", ".join(f"{quoted(column.name)} {column.type}" for column in description.columns)
                protected_draft(f"({columns})", is_transient=True)
            content = description.view_sql(kept | description.attachments)
            return Replacement(target, old, VIEW, "secure" if description.is_secure else "", content, description, kept)
        if rows.kind == TABLE:
            content, is_transient = (f"clone {rows.address.sql}", ""), rows.is_transient
        else:
            require_full_view_through(db, rows.address)
            content, is_transient = ("", f"as select * from {rows.address.sql}"), True
        if needs_protection or description.attachments:
            content = (f"clone {protected_draft(''.join(content), is_transient=is_transient).sql}", "")
        modifier = "transient" if is_transient else ""
        is_clustered = rows.is_clustered and target.relation.schema != VERSION_SCHEMA
        return Replacement(target, old, TABLE, modifier, content, description, kept, is_clustered)
