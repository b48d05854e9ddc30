"""After the build: drops or names each table that cannot be shown to be free of the person."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property

from rowcall.core import progress
from rowcall.core.names import ENRICHED, LEDGER, VERSION_SCHEMA
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.ledger.builds import NodeState, read_nodes
from rowcall.ledger.erasures import HOLD_VALUES
from rowcall.ledger.tables import history_table, read_tables
from rowcall.ledger.unloaded import unloaded_spans
from rowcall.operations.erase.copies import Copies, Family, noting_failure
from rowcall.operations.erase.request import Request
from rowcall.operations.erase.texts import as_rows, fingerprint, mentioning
from rowcall.publishing.versions import unshare_versions
from rowcall.raw.erased import text_sql
from rowcall.raw.overruled import overruled_table
from rowcall.warehouse.interface import Session, Sql, WarehouseError
from rowcall.warehouse.table_diff import TableDiff

_SNAPSHOT_COLUMNS = "dbt_"


@dataclass
class Review:
    """An old version that is in doubt is dropped, since it only serves `rollback`. Anything else is named in `left`."""

    _db: Session
    _copies: Copies
    _request: Request
    _done: list[str]
    _left: list[str]
    _dealt_with: set[Relation] = field(default_factory=set)

    @cached_property
    def _states(self) -> dict[str, NodeState]:
        return read_nodes(self._db)

    @cached_property
    def _unloaded(self) -> list[tuple[datetime, datetime]]:
        """When the raw table had files that were then unloaded."""
        own = (self._request.source, self._request.table.name)
        return [(start, end) for *table, start, end in unloaded_spans(self._db) if tuple(table) == own]

    def compare_with_new_builds(self, since: datetime | None, unsure: Collection[str]) -> None:
        """What no key or value has cleared is clear if a build without the erased rows gives each of its rows.

        `since` is when they left the raw table, if it or a model had any. `unsure` are the homes of the families in
        which the key and the value are not enough.
        """
        copies, states, doubted = self._copies, self._states, set[Relation]()
        for family, model in [(family, family.model) for family in copies.families if family.model]:
            state, new = states.get(model.node_id), f"(\n{model.sql_text}\n)" if model.sql_text else None
            is_rebuilt = bool(state and state.is_good and state.built_at and since and state.built_at > since)
            # dbt may have built it before a model that it names outright.
            is_in_order = copies.lineage.models.undeclared_inputs(family.home) <= copies.lineage.origins or not new
            if is_rebuilt and is_in_order and not family.is_stateful:
                new = self._db.name(family.home)
            if not doubted.isdisjoint(copies.lineage.models.inputs(family.home)):
                new = None
                doubted.add(family.home)
            columns = {t: self.uncovered(family, t, since, str(family.home) in unsure) for t in family.tables}
            if any(columns[table] for table in family.tables if table.schema == VERSION_SCHEMA):
                unshare_versions(self._db, copies.state, family.tables)
            differing = [
                table for table in family.tables if columns[table] and self._differs(table, columns[table], new)
            ]
            doubted.update(differing)
            if kept := [table for table in differing if not self._drop_if_old(table)]:
                self._left += _why_in_doubt(copies, family, {table: columns[table] for table in kept})
            for entry in copies.state.ledger.addresses.values() if since and model.materialized == "external" else ():
                if entry.node_id == model.node_id and entry.built_at and since and entry.built_at < since:
                    self._left.append(f"The files of {model.name} have the rows until a build publishes it again.")

    def uncovered(self, family: Family, table: Relation, since: datetime | None, is_unsure: bool) -> list[str]:
        """The columns in which something of theirs may be left, once the rows with their key or value are gone."""
        lineage, stored, keys = family.lineage, self._db.columns(table), self._copies.lineage.keys
        if has_unloaded_rows := self._has_unloaded_rows(family, table):
            keys = [(self._request.column,)]  # The raw table cannot tell whose their keys were.
        elif not since:
            return []
        paths = [path.within(stored) for path in lineage.paths]
        names = set(stored) if lineage.is_unknown else lineage.columns if is_unsure else set(lineage.mixed)
        names |= {name for path in paths if not path.identifiers(keys) for name in path.held}
        names |= family.cannot_be_blanked & {name for path in paths if path.is_optional for name in path.held}
        if not any(path.identifiers(keys) and not path.is_optional for path in paths):
            names |= stored.keys() - self._db.columns(family.home).keys()  # An earlier form of the model had them.
        if family.is_stateful and table == family.home and not has_unloaded_rows:
            names |= lineage.totals  # No build corrects these. Old publications keep theirs.
        return [name for name in stored if name in names and not name.startswith(_SNAPSHOT_COLUMNS)]

    def _has_unloaded_rows(self, family: Family, table: Relation) -> bool:
        """Whether it was built while the raw table had a file that was then unloaded."""
        version, state = self._copies.version_in(table), self._states.get(family.model.node_id if family.model else "")
        time = version.kept_at if version else state.built_at if state else None
        return bool(time and any(start <= time <= end for start, end in self._unloaded))

    def _differs(self, table: Relation, columns: Sequence[str], new: str | None) -> bool:
        """Whether it has a row, in these columns, that `new` lacks or has less often."""
        db, kinds = self._db, self._db.columns(table)
        if db.name(table) == new:
            return False
        values = {db.column(table, name): kinds[name] for name in columns}
        # A sum of floats depends on the order of its terms.
        texts = [text_sql(db, f"round({v}, 6)" if kind == "float" else v, kind) for v, kind in values.items()]
        row = fingerprint([f"nullif({db.uncollated(text)}, '')" for text in texts])
        stored = f"select {row} as v from {db.name(table)} where {row} is not null"
        anew = f"select {row} as v from {new} as anew" if new else f"{stored} and false"
        progress.say(f"Comparing {table} with a build without the rows")
        try:
            return TableDiff(db, stored, anew, ["v"], by_digest=False).counts().removed > 0
        except WarehouseError:
            return True

    def search(self, value: Sequence[str], texts: Sequence[str]) -> dict[str, str]:
        """Reads every table for the value, and those that lineage does not cover for the rows' other texts too.

        Gives what it says of tables that have only such texts. No later search knows those.
        """
        copies, raw = self._copies, read_tables(self._db)
        beside = {overruled_table(state.source, table.name): table for table, state in raw.items()}
        beside |= {history_table(table): table for table in raw if history_table(table) in raw}
        traced = {*copies.followed, *raw, *beside, *HOLD_VALUES}
        with_value = self._mentioning(value, ())
        with_texts = self._mentioning(texts, {*traced, *with_value})
        is_loaded_elsewhere = any(table in raw or table in beside for table in with_value)
        for table, columns in with_value.items():
            text = f"{table} has the value in {listed(columns)}."
            if (loaded := beside.get(table, table)) in raw and loaded.schema != ENRICHED:
                command = f"rowcall erase {raw[loaded].source}.{loaded.name} --where {columns[0]}=..."
                self._left.append(f"{text} If those rows must go too, run `{command}`.")
            elif is_loaded_elsewhere:
                self._left.append(text)
            elif not self._drop_if_old(table):
                self._left.append(f"{text} No model's SQL explains that: delete it by hand, and run this again.")
        return {
            str(table): f"{table} has the person's values in {listed(columns)}, which no SQL explains. Delete them."
            for table, columns in with_texts.items()
            if not self._drop_if_old(table)
        }

    def _mentioning(self, texts: Sequence[str], but: Collection[Relation]) -> dict[Relation, Sequence[str]]:
        """The tables that have any of the texts, with the columns."""
        db, copies = self._db, self._copies
        found: dict[Relation, Sequence[str]] = {}
        tables: dict[Relation, Sql] = {table: db for table, entry in copies.state.catalog.items() if not entry.is_view}
        tables |= dict.fromkeys(db.landing.relations() if db.capabilities.separate_landing else (), db.landing)
        with ExitStack() as stack:
            wanted = cache(lambda holder: as_rows(holder, stack, texts))
            for table in sorted(tables.keys() - {*but, *self._dealt_with}) if texts else ():
                if table.schema != LEDGER or table in HOLD_VALUES:
                    progress.say(f"Searching {table}")
                    with noting_failure(self._left, table):
                        found[table] = mentioning(tables[table], table, wanted(tables[table]))
        found = {table: columns for table, columns in found.items() if columns}
        # Storage that versions share does not tell which of them has the text.
        return self._mentioning(texts, but) if unshare_versions(db, copies.state, found) else found

    def _drop_if_old(self, table: Relation) -> bool:
        self._dealt_with.add(table)
        if (publications := self._copies.drop_old_version(table)) is None:
            return False
        with_it = f", with the publications {listed(list(map(str, publications)))}" if publications else ""
        self._done.append(f"Dropped the old version {table}, which may have had the person's rows{with_it}.")
        return True


def _why_in_doubt(copies: Copies, family: Family, columns: dict[Relation, list[str]]) -> list[str]:
    """One line for the model, and one for each copy of it that was set aside."""
    assert family.model
    aside = [table for table in columns if (version := copies.version_in(table)) and version.origin == "set aside"]
    lines = [f"{t}, which was set aside from {family.name}, may have the person's rows. Drop it." for t in aside]
    if not (tables := [table for table in columns if table not in aside]):
        return lines
    if family.model.kind == "snapshot":
        home = next((t for t in family.tables if not t.schema.startswith(LEDGER)), family.home)
        advice = f"Delete the person's data from {home}, and run `rowcall build --take-over`"
    elif family.is_stateful and family.home in tables:
        advice = f"Run `rowcall build --select {family.name} --full-refresh`, which loses rows that only it has"
    else:
        advice = f"Let a build publish {family.name}, which `rowcall status` may show as held back or paused"
    shown = [table for table in tables if table.schema != VERSION_SCHEMA] or tables
    names = list(dict.fromkeys(name for table in tables for name in columns[table]))
    return [
        *lines,
        f"{shown[-1]} may still have, or count, their rows in {listed(names)}, and they cannot be told from other "
        f"people's. {advice}; then run this again.",
    ]
