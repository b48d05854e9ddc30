"""A source of files: a bucket, a container, or a folder on this machine or an SFTP server."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from rowcall.config.file_pattern import FilePattern, is_marker
from rowcall.config.files import FileSource, FileTable, split_password
from rowcall.config.project import Project
from rowcall.core.checks import CheckResult, ProblemsAndNote, run_check
from rowcall.core.column_types import ColumnType
from rowcall.core.names import HISTORY_SUFFIX
from rowcall.core.relation import Relation
from rowcall.core.wording import counted
from rowcall.ledger.connect import open_landing
from rowcall.ledger.loads import LoadReport
from rowcall.ledger.tables import TableState
from rowcall.raw.history import history_key, history_table
from rowcall.sources.files.load import due_loads, load_files, report_if_up_to_date
from rowcall.sources.files.modes import column_types
from rowcall.sources.files.notices import add_status
from rowcall.sources.files.place import accept_move, moved_problem, place_of
from rowcall.sources.files.plan import Table
from rowcall.sources.files.reread import FileRereader
from rowcall.sources.files.stores import open_queue, open_store
from rowcall.sources.files.verify import verify_files
from rowcall.sources.files.watchers import ListingWatcher, QueueWatcher
from rowcall.sources.interface import DueLoad, Source, SourcesStatus, TableOrigin
from rowcall.sources.proposal import Proposal
from rowcall.sources.rereading import Rereader
from rowcall.sources.unloading import Unload
from rowcall.sources.verification import VerifyReport
from rowcall.sources.watching import Inbox, Watcher
from rowcall.warehouse.interface import Loading, Session

_LISTED = 10_000
_FETCHED_BYTES = 64 << 20


class Files(Source[FileSource]):
    task_name = "load files"

    @property
    def slow_imports(self) -> list[str]:
        return ["rowcall.sources.files.load", f"rowcall.sources.files.stores.{self.settings.kind}"]

    @classmethod
    def propose(cls, project: Project, name: str, url: str, credentials: str | None) -> Proposal:
        return cls.propose_with(project, name, url, credentials, {})

    @classmethod
    def propose_with(
        cls, project: Project, name: str, url: str, credentials: str | None, given: Mapping[str, Any]
    ) -> Proposal:
        from rowcall.sources.files.propose.tables import propose_files

        return propose_files(project, name, url, credentials, given)

    def is_at(self, url: str) -> bool:
        own = self.settings.url or ""
        if "://" in url:
            return split_password(url)[0].rstrip("/") == own.rstrip("/")
        return Path(url).expanduser().resolve() == (self.project.root / Path(own).expanduser()).resolve()

    def propose_more(self) -> Proposal:
        return self.propose_more_with({})

    def propose_more_with(self, given: Mapping[str, Any]) -> Proposal:
        from rowcall.sources.files.propose.tables import propose_more

        return propose_more(self.project, self.name, self.settings, given)

    @property
    def masks_columns(self) -> bool:
        return any(table.masked for table in self.settings.tables.values())

    @property
    def flow(self) -> str:
        return f"load_{self.settings.kind}"

    def load(self, paths: Collection[str] | None = None, resync: Collection[str] | None = None) -> LoadReport:
        return load_files(self.project, self.name, paths=paths, resync=resync)

    def report_if_up_to_date(self) -> LoadReport | None:
        return report_if_up_to_date(self.project, self.name)

    def accept_move(self) -> str:
        return accept_move(self.project, self.name)

    def plan_unload(self, files: Sequence[str]) -> AbstractContextManager[Unload]:
        from rowcall.sources.files.unload.request import plan_unload

        return plan_unload(self.project, self.name, files)

    def due_loads(self) -> list[DueLoad]:
        return due_loads(self.project, self.name)

    def verify(self, *, repair: bool = False) -> VerifyReport:
        return verify_files(self.project, self.name, repair=repair)

    def rereader(self, table: Relation, known: Mapping[str, ColumnType]) -> Rereader | None:
        return FileRereader(self.project, self.settings, table.name, known) if self.may_own(table) else None

    def keys(self) -> dict[Relation, tuple[str, ...]]:
        tables = Table.all_of(self.name, self.settings)
        histories = {history_table(t.relation): history_key(t.settings.key) for t in tables if t.keeps_history}
        return {t.relation: t.settings.key if t.keeps_newest else () for t in tables} | histories

    def check(self, *, has_warehouse: bool) -> Iterator[CheckResult]:
        yield run_check(self.name, lambda: self._check_place(has_warehouse) or self._check_store())
        if _has_queue(self.settings):
            yield run_check(f"{self.name}'s queue", self._check_queue)

    def _check_place(self, has_warehouse: bool) -> ProblemsAndNote | None:
        if not has_warehouse:
            return None
        with open_landing(self.project).read() as db:
            problem = moved_problem(db, self.name, place_of(self.project, self.settings))
        return ([problem], "") if problem else None

    def _check_store(self) -> ProblemsAndNote:
        store = open_store(self.project, self.settings)
        files = [file for file in islice(store.list(), _LISTED) if file.path and not is_marker(file.path)]
        patterns = {name: FilePattern(table.files) for name, table in self.settings.tables.items()}
        taken = [file for file in files if any(pattern.matches(file.path) for pattern in patterns.values())]
        if files and not taken:
            problem = f"No table's `files` takes any of its files, such as {files[0].path}. Globs start below the url."
            return [problem], ""
        if taken and (smallest := min(taken, key=lambda file: file.size)).size < _FETCHED_BYTES:
            store.fetch(smallest).close()
        empty = [name for name, pattern in patterns.items() if not any(pattern.matches(file.path) for file in taken)]
        return [], counted(len(taken), "file") + (f"; none for {', '.join(empty)}" if empty and taken else "")

    def _check_queue(self) -> ProblemsAndNote:
        open_queue(self.settings).check()
        return [], ""

    @classmethod
    def watch(cls, project: Project, inboxes: Mapping[str, Inbox]) -> list[Watcher]:
        pending = {name: inbox.pending for name, inbox in inboxes.items()}
        watchers: list[Watcher] = []
        shared: dict[tuple[str | None, ...], dict[str, FileSource]] = defaultdict(dict)
        for name in inboxes:
            source = project.source_of(name, FileSource)
            if not _has_queue(source):
                watchers.append(ListingWatcher(project, name, pending[name]))
            else:  # A queue that goes by a name, not by a URL, is known only within its account.
                shared[source.queue, None if "://" in (source.queue or "") else source.credentials][name] = source
        unreadable = project.state_dir / "unreadable"
        return [*watchers, *(QueueWatcher(sources, pending, unreadable) for sources in shared.values())]

    @property
    def how_watched(self) -> str:
        return f"{self.settings.url}, {'by its queue' if _has_queue(self.settings) else 'by listing it'}"

    @classmethod
    def add_status(cls, db: Session, project: Project, status: SourcesStatus) -> None:
        add_status(db.landing, project, status)

    @property
    def declared_tables(self) -> set[Relation]:
        return {Relation(self.settings.raw_schema(self.name), table) for table in self._tables}

    @cached_property
    def _tables(self) -> dict[str, FileTable]:
        """The settings of each, also under the name of its history."""
        tables = self.settings.tables
        return tables | {name + HISTORY_SUFFIX: tables[name] for name in tables if self.settings.keeps_history(name)}

    @property
    def declared_columns(self) -> dict[Relation, dict[str, ColumnType]]:
        tables = [table for table in Table.all_of(self.name, self.settings) if table.settings.columns]
        columns = {t.relation: column_types(t, dict.fromkeys(t.pattern.columns, "text"), {}) for t in tables}
        return columns | {history_table(t.relation): columns[t.relation] for t in tables if t.keeps_history}

    def may_own(self, table: Relation) -> bool:
        return table.schema == self.settings.raw_schema(self.name) and table.name in self._tables

    def still_loads(self, db: Loading, table: Relation) -> bool:
        return self.may_own(table)

    def origin(self, table: Relation, state: TableState | None) -> TableOrigin | None:
        return TableOrigin(self.name, "files", self._tables[table.name].files) if self.may_own(table) else None

    def expected_every(self, table: Relation) -> timedelta | None:
        own = self.settings.tables.get(table.name)
        if not own and table.name.endswith(HISTORY_SUFFIX):
            return None
        return (own and own.expect_every) or self.settings.expect_every


def _has_queue(source: FileSource) -> bool:
    return bool(source.queue) and source.is_bucket
