"""Has dlt extract a source, with the state that the ledger keeps, and reads the rows out of its load package.

dlt does not normalize them, so nested values stay in their row as JSON and a column never gets a variant.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dlt
import pyarrow.parquet as pq
from dlt.common.json import json as typed_json
from dlt.sources import DltResource, DltSource

from rowcall.core.column_types import MAX_PRECISION, ColumnType
from rowcall.core.names import snake_case
from rowcall.sources.python.function import arrow_columns
from rowcall.sources.python.items import Hints, Rows, State

_STATE_KEY = "dlt"
_SAMPLE = {"max_items": 1000, "max_time": 3}
_TYPES = {"bigint": "integer", "double": "float", "bool": "boolean"} | {
    same: same for same in ("text", "date", "timestamp", "json")
}
_REMOVE_AT_END_OF_INPUT = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextmanager
def extraction(name: str, state: State) -> Iterator["Extraction"]:
    """Makes a pipeline that starts from the saved state, and that leaves nothing behind."""
    with _private_folder() as folder:
        # It is never loaded to. It only has dlt leave names as they are.
        nowhere = dlt.destinations.destination(destination_callable=_load_nothing, naming_convention="direct")
        pipeline = dlt.pipeline(name, pipelines_dir=folder, destination=nowhere)
        try:
            with pipeline.managed_state() as own:
                own["sources"] = typed_json.typed_loads(json.dumps(state.get(_STATE_KEY, {})))
            yield Extraction(pipeline, state)
        finally:
            if pipeline.is_active:
                pipeline.deactivate()


def _load_nothing(items: Any, table: Any) -> None:
    raise AssertionError("Rowcall loads the rows itself.")


@contextmanager
def _private_folder() -> Iterator[str]:
    """dlt writes rows there before they are masked. So another process removes it, also if this one is killed."""
    with tempfile.TemporaryDirectory(prefix="rowcall-dlt-") as folder:
        command = [sys.executable, "-I", "-S", "-c", _REMOVE_AT_END_OF_INPUT, folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as remover:
            try:
                yield folder
            finally:
                remover.kill()


@dataclass(frozen=True)
class Extraction:
    _pipeline: Any
    _state: State

    def rows(self, data: Any, *, is_sample: bool) -> Iterator[Rows]:
        """Takes a source, a resource, a function that `dlt.source` decorates, or a list of them."""
        given = data if isinstance(data, list | tuple) else [data]
        parts = [part if isinstance(part, DltSource | DltResource) else part() for part in given]
        for part in parts if is_sample else ():
            part.add_limit(**_SAMPLE)
        pipeline, extracted = self._pipeline, set()
        for load_id in pipeline.extract(parts).loads_ids:
            package = pipeline.get_load_package_info(load_id)
            tables = pipeline.schemas[package.schema_name].tables
            for job in sorted(package.jobs["new_jobs"], key=lambda job: job.created_at):
                table = tables[name := job.job_file_info.table_name]
                if not name.startswith("_dlt_") and table.get("write_disposition") != "skip":
                    extracted.add(table.get("resource"))
                    yield Rows(name, [], hints := _hints(table))
                    yield from (Rows(name, rows, hints) for rows in _read(name, Path(job.file_path)))
        for resource in (each for part in parts for each in _selected(part) if each.name not in extracted):
            if isinstance(resource.table_name, str) and not resource.has_other_dynamic_hints:
                yield Rows(resource.table_name, [], _hints(resource.compute_table_schema()))
        self._state[_STATE_KEY] = json.loads(typed_json.typed_dumps(pipeline.state.get("sources", {})))


def _selected(part: DltSource | DltResource) -> list[Any]:
    return list(part.selected_resources.values()) if isinstance(part, DltSource) else [part]


def _read(table: str, file: Path) -> Iterator[Any]:
    """A file of the package is Parquet, or has a list of items on each line."""
    if file.suffix == ".parquet":
        with pq.ParquetFile(file) as parquet:
            for columns in arrow_columns(table, parquet.iter_batches()):
                yield {name: values for name, values in columns.items() if not name.startswith("_dlt_")}
        return
    with file.open("rb") as stream:
        is_packed = stream.read(2) == b"\x1f\x8b"
    with (gzip.open if is_packed else open)(file, "rb") as lines:
        for line in filter(bytes.strip, lines):
            yield [item if isinstance(item, dict) else {"value": item} for item in typed_json.typed_loadb(line)]


def _hints(table: Any) -> Hints:
    columns = {snake_case(name): each for name, each in table["columns"].items() if not name.startswith("_dlt_")}

    def having(hint: str, value: object = True) -> tuple[str, ...]:
        return tuple(name for name, column in columns.items() if column.get(hint) == value)

    types = {name: kind for name, column in columns.items() if name and (kind := _type(column))}
    disposition = table.get("write_disposition")
    hints = Hints(disposition if disposition in ("merge", "replace") else "append", having("primary_key"), types)
    if hints.mode != "merge":
        return hints
    strategy = table.get("x-merge-strategy") or "delete-insert"
    unsupported = None if strategy in ("delete-insert", "upsert") else f"the merge strategy {strategy}"
    return replace(
        hints,
        mode="merge" if hints.key or having("merge_key") else "append",  # As dlt does.
        merge_key=having("merge_key") if strategy == "delete-insert" else (),
        latest_by=next(iter(having("dedup_sort", "desc")), None),
        deleted_by=next(iter(having("hard_delete")), None),
        unsupported="dedup_sort: asc" if having("dedup_sort", "asc") else unsupported,
    )


def _type(column: Any) -> ColumnType | None:
    """Gives None where the values tell the type better."""
    if column.get("data_type") == "decimal" and 0 < (precision := column.get("precision") or 0) <= MAX_PRECISION:
        return f"decimal({precision},{column.get('scale') or 0})"
    return _TYPES.get(column.get("data_type"))
