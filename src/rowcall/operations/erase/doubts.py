"""After the build: finds what lineage could not vouch for, and wherever the value still stands."""

import mmap
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from rowcall.core import progress
from rowcall.core.names import ENRICHED, LEDGER
from rowcall.core.wording import listed
from rowcall.ledger.builds import read_nodes
from rowcall.ledger.erasures import HOLD_VALUES
from rowcall.ledger.tables import history_table, read_tables
from rowcall.operations.erase.copies import Copies, Family, noting_failure
from rowcall.operations.erase.matching import identifiers_in
from rowcall.operations.erase.texts import as_rows, mentioning
from rowcall.raw.erased import WORD_END, WORD_START, text_sql
from rowcall.raw.overruled import overruled_table
from rowcall.warehouse.damage import WarehouseDamaged
from rowcall.warehouse.interface import Relation, Session, WarehouseError

_SNAPSHOT_COLUMNS = "dbt_"


class Review:
    """An old version that is in doubt is dropped. Anything else is named in `left`."""

    def __init__(self, db: Session, copies: Copies, done: list[str], left: list[str]) -> None:
        self._db, self._copies, self._done, self._left = db, copies, done, left
        self._dealt_with: set[Relation] = set()

    def compare_with_new_builds(self, since: datetime, unmatched: Collection[Relation]) -> None:
        """A column that no identifier covers is clear if a build without the erased rows has each of its values."""
        copies, states, doubted = self._copies, read_nodes(self._db), set[Relation]()
        for family in copies.families:
            if not (model := family.model):
                continue
            state, has_clear_inputs = states.get(model.node_id), doubted.isdisjoint(copies.trails.inputs(family.home))
            is_rebuilt = bool(state and state.is_good and state.built_at and state.built_at > since)
            new = f"(\n{model.sql_text}\n)" if model.sql_text else None
            if is_rebuilt and not family.has_history:
                new = self._db.name(family.home)
            if not has_clear_inputs:
                new = None
                doubted.add(family.home)
            for table in family.tables:
                columns = self._uncovered(family, table, is_unmatched=table in unmatched)
                if columns := [name for name in columns if self._differs(table, name, new)]:
                    doubted.add(table)
                    self._give_up(table, _why_in_doubt(family, table, columns))
            for entry in copies.versions.addresses.values() if model.materialized == "external" else ():
                if entry.node_id == model.node_id and entry.built_at and entry.built_at < since:
                    self._left.append(f"The files of {model.name} have the rows until a build publishes it again.")

    def _uncovered(self, family: Family, table: Relation, *, is_unmatched: bool) -> list[str]:
        reach, stored, keys = family.reach, self._db.columns(table), self._copies.trails.keys
        if reach.is_unknown or is_unmatched:
            return list(stored)
        names = {name for name, pool in reach.pools.items() if not pool.value or (pool.is_list and family.has_history)}
        names |= {name for trail in reach.trails if not identifiers_in(trail, keys, stored) for name in trail.held}
        names |= family.cannot_be_blanked & {*reach.pools, *(n for t in reach.trails if t.is_optional for n in t.held)}
        if not any(identifiers_in(trail, keys, stored) and not trail.is_optional for trail in reach.trails):
            names |= stored.keys() - self._db.columns(family.home).keys()  # An earlier form of the model had them.
        return [name for name in stored if name in names and not name.startswith(_SNAPSHOT_COLUMNS)]

    def _differs(self, table: Relation, column: str, new: str | None) -> bool:
        db, name = self._db, self._db.column(table, column)
        text = text_sql(db, name, db.columns(table)[column])
        values = f"select {text} as v from {db.name(table)} where {text} <> ''"
        try:
            others = f" except select {text} from {new} as anew" if new else ""
            return bool(db.rows(f"select 1 from ({values}{others}) as unexplained limit 1"))
        except WarehouseDamaged:
            raise
        except WarehouseError:
            return True

    def search(self, value: Sequence[str], texts: Sequence[str]) -> None:
        """Reads every table for the value. One that lineage does not know is also read for the rows' other texts."""
        db, copies, raw = self._db, self._copies, read_tables(self._db)
        tables = [
            table
            for table, entry in sorted(copies.seals.catalog.items())
            if not entry.is_view and table not in self._dealt_with and (table.schema != LEDGER or table in HOLD_VALUES)
        ]
        beside = {overruled_table(state.source, table.name): table for table, state in raw.items()}
        beside |= {history_table(table): table for table in raw if history_table(table) in raw}
        traced = {*copies.owned, *raw, *beside, *HOLD_VALUES}
        found: dict[Relation, Sequence[str]] = {}
        with ExitStack() as stack:
            known, unknown = (as_rows(db, stack, each) if each else None for each in (value, texts))
            for table in tables:
                if wanted := known if table in traced else unknown:
                    progress.say(f"Searching {table}")
                    with noting_failure(self._left, table):
                        found[table] = mentioning(db, table, wanted)
        found = {table: columns for table, columns in found.items() if columns}
        is_loaded_elsewhere = any(table in raw or table in beside for table in found)
        for table, columns in found.items():
            text = f"{table} has {'the value' if table in traced else 'values of theirs'} in {listed(columns)}."
            if (loaded := beside.get(table, table)) in raw and loaded.schema != ENRICHED:
                command = f"rowcall erase {raw[loaded].source}.{loaded.name} --where {columns[0]}=..."
                self._left.append(f"{text} If those rows must go too, run `{command}`.")
            elif is_loaded_elsewhere:
                self._left.append(text)
            else:
                self._give_up(table, f"{text} Lineage does not lead there: delete it by hand, and run this again.")

    def _give_up(self, table: Relation, problem: str) -> None:
        self._dealt_with.add(table)
        if (publications := self._copies.drop_old_version(table)) is None:
            self._left.append(problem)
        else:
            with_it = f", with the publications {listed(list(map(str, publications)))}" if publications else ""
            self._done.append(f"Dropped the old version {table}, which lineage could not clear{with_it}.")


def _why_in_doubt(family: Family, table: Relation, columns: Sequence[str]) -> str:
    assert family.model
    if family.model.kind == "snapshot":
        advice = "Delete their rows from the snapshot, and run `rowcall build --take-over`"
    elif family.has_history:
        advice = f"Run `rowcall build --select {family.name} --full-refresh`"
    else:
        advice = f"Let a build publish {family.name}, which `rowcall status` may show as held back or paused"
    return (
        f"{table} may have values of theirs in {listed(columns)}, which lineage cannot follow. {advice}; then run "
        "this again."
    )


def files_with(value: str, folder: Path, known: Collection[Path]) -> Iterator[Path]:
    """Those below a folder that have the value among their bytes, apart from the `known`."""
    plain = value.encode()
    as_a_word = re.compile(WORD_START.encode() + re.escape(plain) + WORD_END.encode())
    # Not `rglob`, which fails on a folder that a running flow removes.
    for path in sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        try:
            if path.is_file() and path.resolve() not in known and path.stat().st_size:
                with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    is_text = content.find(b"\0", 0, 4096) < 0
                    has_it = content.find(plain) >= 0 and (not is_text or bool(as_a_word.search(content)))
                if has_it:
                    yield path
        except FileNotFoundError:  # A running server has removed it.
            continue
