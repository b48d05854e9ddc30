"""Delta tables. A store shows each as one file, named as its log's folder, that holds the table's current version.

Its Parquet files cannot be loaded one by one: the log says which of them count, and which of their rows.
"""

import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa

from rowcall.config.file_pattern import FilePattern
from rowcall.config.files import DELTA_LOG, FileSource
from rowcall.core.extras import require_extra
from rowcall.sources.files.formats.block import Refused, check_expansion
from rowcall.sources.files.stores.interface import FileChanged, FileUnreadable, Store, StoredFile

_COMMIT = re.compile(rf"(?:(?P<folder>.*)/)?{DELTA_LOG}/(?P<version>\d{{20}})\.json")
_LOG_FILE = re.compile(rf"{DELTA_LOG}/(?P<version>\d{{20}})\.(?P<kind>json|checkpoint\.parquet|checkpoint\..*)")
_SIGNS_OF_A_LOG = (f"{0:020}.json", "_last_checkpoint")
_PLAIN_ALLOWANCE = 10


def delta_folders(paths: Iterable[str]) -> set[str]:
    """Each with `/` at its end, unless it is the top."""
    commits = (_COMMIT.fullmatch(path) for path in paths if DELTA_LOG in path)
    return {f"{commit['folder']}/" if commit["folder"] else "" for commit in commits if commit}


class DeltaView:
    """A store, with the Delta tables that the source declares as files. Parquet files of any other are unreadable."""

    def __init__(self, store: Store, source: FileSource) -> None:
        self._store = store
        self._patterns = [FilePattern(table.files) for table in source.tables.values() if table.format == "delta"]
        self._tables: dict[str, list[StoredFile]] = {}
        """By the path under which each is shown, its files as they were last listed."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def list(self) -> Iterator[StoredFile]:
        files = list(self._store.list())
        folders = tuple(sorted(delta_folders(file.path for file in files), key=len, reverse=True))
        tables = defaultdict(list)
        for file in files:
            if not file.path.startswith(folders):
                yield file
            elif self._is_declared(log := next(filter(file.path.startswith, folders)) + DELTA_LOG):
                tables[log].append(file)
            else:
                yield _undeclared(file)
        self._tables = dict(tables)
        for log, members in tables.items():
            commit = max((file for file in members if _COMMIT.fullmatch(file.path)), key=lambda file: file.path)
            version, size = f"{commit.path[-25:-5]}-{commit.version}", sum(file.size for file in members)
            yield replace(commit, path=log, version=version, size=size, checksum=None)

    def stat(self, path: str) -> StoredFile | None:
        above, is_log, _ = path.partition(DELTA_LOG)
        if is_log and self._is_declared(above + DELTA_LOG):
            return next((file for file in self.list() if file.path == above + DELTA_LOG), None)
        file = self._store.stat(path)
        if file is None or not path.endswith(".parquet"):
            return file
        log = re.sub(r"([^/]*=[^/]*/)*[^/]*$", "", path, count=1) + DELTA_LOG
        if self._is_declared(log):
            return None
        return _undeclared(file) if any(self._store.stat(f"{log}/{sign}") for sign in _SIGNS_OF_A_LOG) else file

    def fetch(self, file: StoredFile) -> IO[bytes]:
        if file.path not in self._tables:
            return self._store.fetch(file)
        require_extra("`format: delta`", "delta", "deltalake")
        folder = file.path.removesuffix(DELTA_LOG)
        members = {member.path.removeprefix(folder): member for member in self._tables[file.path]}
        with tempfile.TemporaryDirectory(prefix="rowcall-") as copy:
            try:
                return _Copy(self._store, members, Path(copy)).as_parquet(int(file.version[:20]), file.size)
            except FileChanged:
                raise FileChanged(file.path) from None
            except Refused as reason:
                raise FileUnreadable(f"The Delta table {folder or '.'} cannot be read: {reason}") from None

    def verify(self, file: StoredFile) -> None:
        """A version of a Delta table never changes."""
        if file.path not in self._tables:
            self._store.verify(file)

    def _is_declared(self, log: str) -> bool:
        return any(pattern.matches(log) for pattern in self._patterns)


def _undeclared(file: StoredFile) -> StoredFile:
    problem = (
        f"{file.path} is refused: it belongs to a Delta table, whose log may have removed it. Set `format: delta`."
    )
    return replace(file, problem=problem) if file.path.endswith(".parquet") else file


class _Copy:
    """What one version needs, in a local folder: the library gets no credentials, and follows no path of the log."""

    def __init__(self, store: Store, members: Mapping[str, StoredFile], folder: Path) -> None:
        self._store, self._members, self._folder = store, members, folder

    def as_parquet(self, version: int, size: int) -> IO[bytes]:
        import pyarrow.parquet as pq
        from deltalake import DeltaTable, QueryBuilder
        from deltalake.exceptions import DeltaError

        self._download(self._log())
        result = tempfile.TemporaryFile(prefix="rowcall-")  # noqa: SIM115
        try:
            table = DeltaTable(self._folder, version=version)
            live = [unquote(path) for path in pa.table(table.get_add_actions())["path"].to_pylist()]
            if lacking := [path for path in live if path not in self._members]:
                raise Refused(f"its log names {lacking[0]}, which is not in its folder.")
            self._download([*live, *(path for path in self._members if "deletion_vector_" in path)])
            rows = pa.RecordBatchReader.from_stream(QueryBuilder().register("t", table).execute("select * from t"))
            expanded = 0
            with pq.ParquetWriter(result, rows.schema) as writer:
                for batch in rows:
                    expanded += batch.nbytes
                    check_expansion(size, expanded // _PLAIN_ALLOWANCE)
                    writer.write_batch(batch)
        except (DeltaError, pa.ArrowException) as error:
            raise Refused(f"it is damaged, or uses a feature that is not known ({type(error).__name__}).") from None
        result.seek(0)
        return result

    def _log(self) -> list[str]:
        """From the last checkpoint that is one file. The commits before it add nothing."""
        found = [match for match in map(_LOG_FILE.fullmatch, self._members) if match]
        start = max((match["version"] for match in found if match["kind"] == "checkpoint.parquet"), default="")
        sidecars = [path for path in self._members if path.startswith(f"{DELTA_LOG}/_sidecars/")]
        return [match[0] for match in found if match["version"] >= start] + sidecars

    def _download(self, paths: Collection[str]) -> None:
        for path in paths:
            if not (target := self._folder / path).resolve().is_relative_to(self._folder.resolve()):
                raise Refused(f"{path} lies outside its folder.")
            target.parent.mkdir(parents=True, exist_ok=True)
            with self._store.fetch(self._members[path]) as stream, target.open("wb") as file:
                shutil.copyfileobj(stream, file)
            self._store.verify(self._members[path])
