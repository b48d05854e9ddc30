"""All that commands print. Results go to standard output; progress and errors to standard error."""

import logging
import math
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from decimal import Decimal
from typing import Any

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rowcall.core import progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PIPED_WIDTH = 100_000
_QUIET_SECONDS = 5

out = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def harmless(text: str) -> str:
    """Data and file names must not steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str = "", style: str = "") -> None:
    out.print(harmless(text), style=style, soft_wrap=True)


def complain(text: str) -> None:
    err.print(harmless(text), style="red", soft_wrap=True)


def remark(text: str, style: str = "dim") -> None:
    err.print(harmless(text), style=style, soft_wrap=True)


def show_log(logger: logging.Logger, show: Callable[[logging.LogRecord], None]) -> logging.Handler:
    """Has each of the logger's records shown, from INFO up."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            show(record)

    logger.addHandler(handler := Handler())
    logger.setLevel(logging.INFO)
    return handler


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, group_digits: bool = True) -> None:
    """Numbers stand to the right. No cell is cut short."""
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        is_number = any(type(row[index]) in (int, float, Decimal) for row in rows)
        table.add_column(Text(harmless(header)), justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        cells = (f"{v:,}" if group_digits and type(v) is int else "" if v is None else str(v) for v in row)
        table.add_row(*(Text(harmless(cell)) for cell in cells))
    out.print(table)


def show_json(document: object) -> None:
    sys.stdout.buffer.write(_as_json(document) + b"\n")
    sys.stdout.flush()


def show_json_array(parts: Iterable[list[Any]]) -> None:
    """As `show_json` of one list, which need not be in memory at once. No part is empty."""
    before = b"["
    for part in parts:
        sys.stdout.buffer.write(before + _as_json(part)[1:-2])
        before = b","
    sys.stdout.buffer.write(b"[]\n" if before == b"[" else b"\n]\n")
    sys.stdout.flush()


def _as_json(document: object) -> bytes:
    """Decimals stay exact. JSON has no NaN or infinity, so those are given as text."""
    return msgspec.json.format(msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode(_finite(document)))


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return str(Decimal(value)) if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def showing_progress() -> Iterator[None]:
    """One line that changes on a terminal. In a log, a line every few seconds at most."""
    last = time.monotonic() - _QUIET_SECONDS + 1
    spinner = out.status("Working") if out.is_terminal else None

    def show(record: logging.LogRecord) -> None:
        nonlocal last
        if spinner:
            spinner.update(Text(harmless(record.getMessage()), no_wrap=True, overflow="ellipsis"))
        elif record.levelno > logging.INFO or time.monotonic() - last >= _QUIET_SECONDS:
            last = time.monotonic()
            remark(f"... {record.getMessage()}", "")

    handler = show_log(progress.logger, show)
    progress.logger.propagate = False
    try:
        with spinner or nullcontext():
            yield
    finally:
        progress.logger.removeHandler(handler)
