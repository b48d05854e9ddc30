"""The direct path: the warehouse reads a source's clean files from its external stage."""

import re
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

from rowcall.config.files import FileSource
from rowcall.core import progress
from rowcall.core.errors import SettingsError
from rowcall.core.names import ROW_ID
from rowcall.core.wording import counted
from rowcall.ledger.files import FileEntry
from rowcall.sources.files.batch import Batch
from rowcall.sources.files.clean import has_plain_ends, is_complete_copy, layout_of, may_be_clean
from rowcall.sources.files.column_names import ColumnNames
from rowcall.sources.files.formats.header import SAMPLE_ROWS
from rowcall.sources.files.plan import Plan, entry_of
from rowcall.sources.files.stores.interface import REQUESTS_AT_ONCE, FileUnreadable, Store, StoredFile, split_url
from rowcall.warehouse.external_stage import Copied, CopiedLines, LineFormat, Member
from rowcall.warehouse.interface import Session, WarehouseError

_FILES_AT_ONCE = 1000  # The most that one COPY INTO may name.


class DirectReader:
    """Reads the files of one table. `known` are the columns that it has already."""

    def __init__(self, source: FileSource, store: Store, plan: Plan, known: Iterable[str], notes: list[str]) -> None:
        self._stage, self._prefix = (source.stage or "").removeprefix("@"), split_url(source.url or "")[1]
        if not re.fullmatch(r"[A-Za-z_][\w$]*(\.[A-Za-z_][\w$]*){0,2}", self._stage, re.ASCII):
            raise SettingsError(f"`stage` of the source {plan.table.source} must be a name, such as stages.shop_s3.")
        self._store, self._plan, self._table, self._notes = store, plan, plan.table, notes
        self._names = ColumnNames(plan.table.settings, known)

    def shares(self, files: Sequence[StoredFile]) -> list[list[StoredFile]]:
        """The files that are worth trying, in as many parts as it takes."""
        hopeful = [file for file in files if may_be_clean(self._table, file) and not file.problem]
        return [hopeful[start : start + _FILES_AT_ONCE] for start in range(0, len(hopeful), _FILES_AT_ONCE)]

    def read(self, db: Session, files: Sequence[StoredFile]) -> Generator[Batch, None, None]:
        """A batch for each header, of the files that prove clean. Each is good until the next is asked for."""
        progress.say(f"Copying {counted(len(files), 'file')} from the stage {self._stage}")
        try:
            with db.copy_lines(self._stage, [file.path for file in files]) as lines:
                for header, group in self._by_header(lines, files).items():
                    if layout := layout_of(self._table, header, self._names):
                        plain = [
                            f for f, copy in group.items() if has_plain_ends(self._table, copy, layout, self._names)
                        ]
                        yield from self._parse(lines, layout, plain) if plain else ()
        except WarehouseError as error:
            self._notes.append(f"The stage {self._stage} cannot be read. {error}")

    def _parse(self, lines: CopiedLines, layout: LineFormat, files: Sequence[StoredFile]) -> Iterator[Batch]:
        with lines.parse(layout, [self._member(file) for file in files]) as parsed:
            if entries := [self._entry(file, parsed.clean[file.path]) for file in files if file.path in parsed.clean]:
                yield Batch(self._plan, entries, columns=_columns(layout), stored_rows=parsed.rows)

    def _by_header(self, lines: CopiedLines, files: Sequence[StoredFile]) -> dict[str, dict[StoredFile, Copied]]:
        """COPY INTO cannot ask for a version, so the store must show the same one after it as before."""
        copies = lines.files(first_lines=SAMPLE_ROWS)
        if not copies.keys() & {self._prefix + file.path for file in files}:
            self._notes.append(
                f"The stage {self._stage} gave no file of {self._table.relation}. If they are plain text, check that "
                "its URL is the source's url, with / at the end."
            )
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            unchanged = list(pool.map(self._is_unchanged, files))
        groups: dict[str, dict[StoredFile, Copied]] = defaultdict(dict)
        for file in compress(files, unchanged):
            copied = copies.get(self._prefix + file.path)
            if copied and is_complete_copy(file, copied):
                groups[copied.start[0]][file] = copied
        return groups

    def _is_unchanged(self, file: StoredFile) -> bool:
        try:
            return self._store.stat(file.path) == file
        except FileUnreadable:  # The worker tries it next, and reports it.
            return False

    def _member(self, file: StoredFile) -> Member:
        values = self._table.pattern.values(file.path)
        return Member(self._prefix + file.path, file.path, file.content_modified, values)

    def _entry(self, file: StoredFile, rows: int) -> FileEntry:
        return entry_of(file, "loaded", settings=self._table.reading_hash, rows_read=rows, rows_loaded=rows)


def _columns(layout: LineFormat) -> dict[str, str]:
    return {**layout.columns, **({ROW_ID: "text"} if layout.needs_row_id else {})}
