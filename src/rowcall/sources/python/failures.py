"""Turns what a source's own code raises into an error that is safe to log, and says whether to try again."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rowcall
from rowcall.core.errors import RowcallError, TransientError
from rowcall.core.redact import HIDDEN
from rowcall.sources.python.secrets import without_secrets

_PACKAGE = Path(rowcall.__file__).parent
# By name, since each HTTP library has classes of its own.
_TRANSIENT = {"ConnectionError", "TimeoutError", "Timeout", "NetworkError", "TimeoutException", "IncompleteRead"}
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}


@contextmanager
def own_code(file: Path, shown_as: str) -> Iterator[None]:
    """An exception's text may quote a token or a row, so only its type, its line and an HTTP status are told."""
    try:
        yield
    except RowcallError:
        raise
    except (Exception, SystemExit) as error:
        chain = list(_chain(error))
        own = [(each, line) for each in chain if (line := _line_in(file, each))]
        cause, place = (own[0][0], f"{shown_as}:{own[0][1]}") if own else (error.__cause__ or error, shown_as)
        status = next(filter(None, map(_status, chain)), None)
        message = f"{place} raised {type(cause).__name__}{f', after HTTP status {status}' if status else ''}"
        names = {kind.__name__ for each in chain for kind in type(each).__mro__}
        is_transient = status in _TRANSIENT_STATUSES if status else bool(names & _TRANSIENT)
        detail = without_secrets(f"{message}:\n{_traceback(cause, file)}")
        raise (TransientError if is_transient else RowcallError)(f"{message} {HIDDEN}", detail) from None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _line_in(file: Path, error: BaseException) -> int | None:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == str(file)]
    return error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else None


def _status(error: BaseException) -> int | None:
    """Gives the status of an error of requests, httpx, aiohttp or urllib."""
    found = getattr(getattr(error, "response", None), "status_code", None) or getattr(error, "status", None)
    return found if isinstance(found, int) and 100 <= found < 600 else None


def _traceback(error: BaseException, file: Path) -> str:
    """Gives the frames that are neither Rowcall's nor a library's, and the exception's own words."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_relative_to(file.parent) and "site-packages" not in frame.filename
        if not Path(frame.filename).is_relative_to(_PACKAGE)
    ]
    return "".join([*traceback.format_list(frames), *traceback.format_exception_only(error)]).rstrip()
