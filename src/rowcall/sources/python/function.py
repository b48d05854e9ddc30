"""Imports and calls a source's function, and checks what it yields."""

import inspect
import json
import os
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, chdir
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

import pyarrow as pa

from rowcall.config.python import PythonSource
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.extras import require_extra
from rowcall.core.telemetry import NO_TELEMETRY
from rowcall.sources.python.failures import own_code
from rowcall.sources.python.items import Checkpoint, Rows, State
from rowcall.sources.python.secrets import secret_in

_DICTS_AT_ONCE, _COLUMN_ROWS_AT_ONCE = 1000, 100_000


def read_source(
    root: Path, name: str, settings: PythonSource, saved: str | None, *, is_sample: bool = False
) -> Generator[Rows | Checkpoint, None, None]:
    """Calls the function with the saved state, in the project's folder. The last item is always a checkpoint.

    With `is_sample`, a dlt source stops after a few seconds.
    """
    path, attribute = settings.function
    file, state = (root / Path(path).expanduser()).resolve(), json.loads(saved or "{}")
    if not file.is_file():
        raise SettingsError(f"There is no file {path} in {root}.")
    with chdir(root), own_code(file, str(path)), ExitStack() as stack:
        function = getattr(_import(file), attribute, None)
        if not callable(function):
            raise SettingsError(f"{path} has no function {attribute}. It needs `def {attribute}(state):`.")
        extraction = None
        if "dlt" in sys.modules and not inspect.isgeneratorfunction(function):  # Making a source may read its state.
            extraction = stack.enter_context(_extraction(name, state))
        result = function if _is_dlt(function) else function(state)
        if _is_dlt(result):
            extraction = extraction or stack.enter_context(_extraction(name, state))
            yield from extraction.rows(result, is_sample=is_sample)
        else:
            stack.callback(getattr(result, "close", lambda: None))
            yield from _items(result, state, f"{path}:{attribute}")
        yield Checkpoint(_as_json(state), is_last=True)


def _import(file: Path) -> ModuleType:
    """Runs the file anew. Modules beside it can be imported, but never in the place of an installed one."""
    for variable, value in NO_TELEMETRY.items():
        os.environ.setdefault(variable, value)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    name = f"rowcall_sources.{file.stem}"  # dlt looks for a source's secrets under the last part.
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except ModuleNotFoundError as error:
        if error.name == "dlt":
            require_extra("A dlt source", "dlt", "dlt")
        raise
    return module


def _is_dlt(thing: object) -> bool:
    if isinstance(thing, list | tuple):
        return bool(thing) and all(map(_is_dlt, thing))
    return any(kind.__module__.startswith("dlt.") for kind in type(thing).__mro__)


def _extraction(name: str, state: State) -> Any:
    from rowcall.sources.python.from_dlt import extraction

    return extraction(name, state)


def _items(result: Any, state: State, function: str) -> Iterator[Rows | Checkpoint]:
    if not isinstance(result, Iterable) or isinstance(result, Mapping | str):
        raise RowcallError(
            f"{function} returns {type(result).__name__}. It must yield `(table, rows)`, or return a dlt source or "
            "resource, and cannot be `async`."
        )
    for item in result:
        if item is state:
            yield Checkpoint(_as_json(state))
        elif isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str):
            yield from _parts(*item)
        else:
            raise RowcallError(
                f"{function} yields a {type(item).__name__}. It must yield `(table, rows)`, or for a checkpoint the "
                "very `state` that it was given."
            )


def _parts(table: str, rows: Any) -> Iterator[Rows]:
    """Gives the rows a few at a time. The first part has none, and says that the table was yielded."""
    yield Rows(table, [])
    if type(rows).__module__.startswith("pandas") and hasattr(rows, "columns"):
        frame = rows.reset_index() if any(name is not None for name in rows.index.names) else rows
        for start in range(0, len(frame), _COLUMN_ROWS_AT_ONCE):
            part = frame.iloc[start : start + _COLUMN_ROWS_AT_ONCE].copy()
            columns = [values.tolist() if values.dtype == object else pa.array(values) for _, values in part.items()]
            yield Rows(table, _named(table, list(map(str, frame.columns)), columns))
    elif hasattr(rows, "__arrow_c_stream__"):
        yield from (Rows(table, columns) for columns in arrow_columns(table, pa.RecordBatchReader.from_stream(rows)))
    elif isinstance(rows, Iterable) and not isinstance(rows, Mapping | str | bytes):
        rest = iter(rows)
        while some := [
            row.copy() if type(row) is dict else _as_dict(table, row) for row in islice(rest, _DICTS_AT_ONCE)
        ]:
            yield Rows(table, some)
    else:
        raise RowcallError(
            f"The rows of {table} are a {type(rows).__name__}. Yield a list of dicts, an Arrow table or a DataFrame."
        )


def arrow_columns(table: str, batches: Iterable[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    for batch in batches:
        for start in range(0, batch.num_rows, _COLUMN_ROWS_AT_ONCE):
            yield _named(table, batch.schema.names, batch.slice(start, _COLUMN_ROWS_AT_ONCE).columns)


def _named(table: str, names: list[str], columns: list[Any]) -> dict[str, Any]:
    if len(set(names)) < len(names):
        raise RowcallError(f"Two columns of {table} are named {max(names, key=names.count)!r}. Rename one.")
    whole = (values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values for values in columns)
    return dict(zip(names, whole, strict=True))


def _as_dict(table: str, row: object) -> dict[str, Any]:
    if not isinstance(row, Mapping):
        raise RowcallError(f"A row of {table} is a {type(row).__name__}. Each must be a dict.")
    return dict(row)


def _as_json(state: State) -> str:
    """The next load must get back exactly what this one left."""
    try:
        text = json.dumps(state, sort_keys=True, allow_nan=False)
    except (TypeError, ValueError):
        text = "null"
    if json.loads(text) != state:
        raise RowcallError(
            "`state` may hold only JSON: text, numbers, booleans, None, lists, and dicts whose keys are text. "
            "Keep a time as its `isoformat()`."
        )
    if variable := secret_in(text):
        raise RowcallError(
            f"`state` holds the value of {variable}, and would be stored in the ledger. Keep only the cursor there, "
            "and not a URL with a token in it."
        )
    return text
