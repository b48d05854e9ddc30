"""Proposes the settings of one table, from a sample of its files."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from rowcall.config.file_pattern import FilePattern
from rowcall.config.files import FileTable
from rowcall.core import progress
from rowcall.core.names import FILE, LINE
from rowcall.core.relation import Relation
from rowcall.core.wording import counted, listed
from rowcall.sources.files.batch import PROVENANCE
from rowcall.sources.files.formats.bare_nulls import SQL_NULLS
from rowcall.sources.files.plan import Table
from rowcall.sources.files.propose.changes import find_operation, propose_changes
from rowcall.sources.files.propose.given import OF_THE_MODE, Given, validated
from rowcall.sources.files.propose.grouping import Group, folder_name
from rowcall.sources.files.propose.keys import propose_key, propose_repeated_key
from rowcall.sources.files.propose.modes import propose_mode, says_whole
from rowcall.sources.files.propose.periods import Repetition
from rowcall.sources.files.propose.sample import Sample
from rowcall.sources.files.propose.types import propose_type
from rowcall.sources.files.repeats import advice
from rowcall.sources.proposal import TableProposal
from rowcall.warehouse.local import LocalSession, local_session
from rowcall.warehouse.merge import DELETED_IN_FILE

_NOT_DECLARABLE = ("binary", "time")
_SPELLING = ("date_order", "decimal_mark", "null_values")
_CHANGED_ROWS = 0.5


def propose_table(
    relation: Relation,
    group: Group,
    sample: Sample,
    foreign: Collection[str],
    marked: Collection[str],
    given: Given,
    notes: list[str],
) -> TableProposal:
    """`foreign` are other tables' keys, and `marked` the folders with an end marker."""
    table, rows = relation.name, sample.rows.row_count
    progress.say(f"Finding the types of {table}")
    columns = [name for name in sample.columns if name != DELETED_IN_FILE]
    is_delta = sample.settings.get("format") == "delta"
    settings: dict[str, Any] = {"files": group.files}
    with local_session() as db, db.temp_table(sample.rows, sample.columns | PROVENANCE) as batch:
        declared, spelling = _declare(db, batch, table, sample, notes)
        if OF_THE_MODE.isdisjoint(given.table):
            settings |= _Modes(db, batch, rows, table, group, notes).propose(
                declared, columns, foreign, marked, is_delta
            )
    settings |= {name: value for name, value in given.table.items() if name not in (*given.reading, "files")}
    by_folder = settings.get("mode") == "partitions" or bool(settings.get("parts"))
    is_ordered = not is_delta and "period" not in settings and settings.get("mode") != "partitions"
    settings |= {"order_by": "path"} if is_ordered and group.is_in_order(by_folder=by_folder) else {}
    settings |= {name: value for name, value in sample.settings.items() if name not in ("files", "columns")}
    notes += [f"{table} has {_shown({name: settings[name]})}: {why}." for name, why in sample.reasons.items()]
    if sample.left_out and not group.part:
        notes.append(
            f"{table} leaves out {listed(list(sample.left_out))}, which needs a table too, or a place in its `ignore`."
        )
    if sample.numbered:
        settings["rename"] = sample.numbered | settings.get("rename", {})
        notes.append(
            f"{table} has `rename`: {listed(list(sample.numbered))} would share a name. Choose better ones there."
        )
    settings |= spelling | {"columns": declared}
    checked = validated(FileTable, settings, f"The table {table}")
    read = len(sample.headers)
    origin = counted(len(group.paths), "file") + (f" ({read:,} read)" if read < len(group.paths) else "")
    types = {name: declared.get(name) or sample.columns[name] for name in columns}
    return TableProposal(
        table,
        relation,
        settings,
        checked.as_stored(types | {name: "text" for name in checked.period if name not in types}),
        checked.key,
        (FILE, LINE),
        f"{'a Delta table' if is_delta else origin}, {counted(rows, 'row')}",
        has_any_name=True,
    )


@dataclass(frozen=True)
class _Modes:
    """Chooses a table's mode and key, and notes why. `batch` is SQL for the rows that were read."""

    db: LocalSession
    batch: str
    rows: int
    table: str
    group: Group
    notes: list[str]

    def propose(
        self,
        declared: dict[str, str],
        columns: list[str],
        foreign: Collection[str],
        marked: Collection[str],
        is_delta: bool,
    ) -> dict[str, Any]:
        db, batch, group = self.db, self.batch, self.group
        key, overruled = propose_key(db, batch, self.table, list(declared), foreign, self.rows)
        if is_delta:
            return self._keyed(key, overruled, list(declared))
        if changes := self._of_changes(key, list(declared), columns):
            return changes
        repetition = Repetition(db, batch, self.rows, group, declared)
        same_row = key or [name for name in declared if name not in FilePattern(group.files).columns]
        mode = repetition.by_path() or propose_mode(db, batch, group, same_row, marked)
        settings = (
            mode.settings | ({"key": list(key)} if key and mode.settings.get("parts") else {})
            if mode
            else self._keyed(key, overruled, list(declared))
        )
        if "key" not in settings and "period" not in settings:
            is_whole = settings.get("mode") == "replace"
            is_named_whole = is_whole and says_whole(group)
            if better := (None if is_named_whole else repetition.by_column()) or (
                None if is_whole else repetition.as_extracts()
            ):
                mode, settings = better, better.settings
            elif repetition.repeats and not is_whole:
                self._note_repeats(repetition, settings, declared)
        if mode:
            self.notes.append(f"{self.table} has {_shown(mode.settings)}: {mode.reason}.")
        if settings.get("mode") == "replace" and "key" not in settings and "={" not in group.folder:
            self.notes.append(
                f"{self.table} has `max_changed_rows: {_CHANGED_ROWS}`: a delivery that lacks more of the "
                "table's rows is refused, since it may not be the whole table."
            )
            return settings | {"max_changed_rows": _CHANGED_ROWS}
        return settings

    def _note_repeats(self, repetition: Repetition, settings: Mapping[str, Any], declared: dict[str, str]) -> None:
        first, table = (
            repetition.repeats[0],
            Table("", "", FileTable.model_validate({"files": "**", "columns": declared, **settings})),
        )
        if FilePattern(self.group.files).columns:
            self.notes.append(
                f"{self.table}: {first.delivery} repeats rows of {first.earlier}. Both count, and the columns "
                "of their paths tell them apart. If only the newest should, set `period` or `mode: replace`."
            )
        else:
            self.notes.append(f"{first.delivery} will be refused: {first.share}. {advice(table)}")

    def _of_changes(self, key: tuple[str, ...], declared: list[str], columns: list[str]) -> dict[str, Any] | None:
        db, batch, table = self.db, self.batch, self.table
        if not (operation := find_operation(db, batch, columns)):
            return None
        named = (propose_repeated_key(db, batch, name, declared) for name in (table, folder_name(self.group.folder)))
        key = key or next((found[:1] for found in named if found), ())
        if key and (mode := propose_changes(db, batch, key, *operation)):
            self.notes.append(
                f"{table} has {_shown(mode.settings)}: {mode.reason}. Files count in the order of their times, "
                "so copy them with those."
            )
            return {"key": list(key)} | mode.settings
        self.notes.append(
            f"{table} has no key, so every row is kept, whatever {operation[0]} says. If its rows are changes to one "
            f"table, set `key`, `repeated_keys: last` and `deleted_when`, such as `{{{operation[0]}: D}}`."
        )
        return {"mode": "append"}

    def _keyed(self, key: tuple[str, ...], overruled: int, declared: list[str]) -> dict[str, Any]:
        table, notes = self.table, self.notes
        repeated = None if key or not self.rows else propose_repeated_key(self.db, self.batch, table, declared)
        if repeated and repeated[1] and self.group.is_series:
            notes.append(
                f"{table} has `repeated_keys: last`: rows share their {repeated[0]}, and the later one always has a "
                f"later {repeated[1]}. Take it and `key` out to keep all."
            )
            return {"repeated_keys": "last", "key": [repeated[0]]}
        if repeated:
            notes.append(
                f"{table} has no key: {repeated[0]} repeats within a file, so every row is kept. If a later row "
                f"replaces an earlier one, set `key: {repeated[0]}` and `repeated_keys: last`."
            )
        elif overruled and not self.group.is_series:  # North and south can each have their own number 1.
            return {}
        elif overruled:
            notes.append(
                f"{table}: another file has a newer version of {counted(overruled, 'row')}, by the key. "
                "The newest counts; take `key` out to keep all."
            )
        return {"key": list(key)} if key else {}


def _shown(settings: Mapping[str, Any]) -> str:
    def spelled(value: Any) -> str:
        return (
            str(value).lower()
            if isinstance(value, bool)
            else value
            if isinstance(value, str)
            else str(value).replace("'", "")
        )

    return " and ".join(f"`{name}: {spelled(value)}`" for name, value in settings.items())


def _declare(
    db: LocalSession, batch: str, table: str, sample: Sample, notes: list[str]
) -> tuple[dict[str, str], dict[str, Any]]:
    """The columns to declare with their types, and the settings that their spelling calls for."""
    declared: dict[str, str] = {}
    given = {name: value for name, value in sample.settings.items() if name in _SPELLING}
    has_nulls = _means_null(db, batch, table, sample, notes)
    spelling: dict[str, Any] = {"unquoted_null": True} if has_nulls else {}
    for name, kind in sample.columns.items():
        # Outside JSON, a file that lacks a declared column is refused.
        if not (sample.is_json or name in sample.shared_columns) or kind in _NOT_DECLARABLE or name == DELETED_IN_FILE:
            continue
        if name in sample.settings.get("columns", ()):
            kind = sample.settings["columns"][name]
        elif kind == "text" and sample.formats.isdisjoint(("parquet", "delta")):
            typed = propose_type(db, _without_nulls(db, batch, name) if has_nulls else batch, name, given)
            if typed.doubt:
                notes.append(f"{table}.{name} stays text: {typed.doubt}.")
            if all(spelling.get(setting, value) == value for setting, value in typed.settings.items()):
                kind, spelling = typed.type, spelling | typed.settings
        declared[name] = kind
    return declared, spelling


def _means_null(db: LocalSession, batch: str, table: str, sample: Sample, notes: list[str]) -> bool:
    """Whether the word NULL stands among numbers or dates, which shows that its writer means no value by it."""
    if not sample.formats <= {"csv", "tsv"} or "unquoted_null" in sample.settings or not sample.rows.row_count:
        return False
    texts = [name for name, kind in sample.columns.items() if kind == "text"]
    counts = db.rows(
        f"select 0{''.join(f', count(*) filter ({db.quote(name)} in {SQL_NULLS})' for name in texts)} from {batch}"
    )
    with_nulls = [name for name, count in zip(texts, counts[0][1:], strict=True) if count]
    for name in with_nulls:
        if propose_type(db, _without_nulls(db, batch, name), name, {}).type != "text":
            notes.append(f"{table} has `unquoted_null: true`: NULL stands among the values of {name}.")
            return True
    if with_nulls:
        notes.append(
            f"{table}: NULL loads as a word in {listed(with_nulls)}. If it has no quotes and means no value, "
            "set `unquoted_null: true`."
        )
    return False


def _without_nulls(db: LocalSession, batch: str, name: str) -> str:
    return f"(select * from {batch} where {db.quote(name)} not in {SQL_NULLS})"
