"""Stands between Prefect and the function of each flow and task, where an error leaves Rowcall.

Prefect stores an exception's text and those of its causes. Here it gets only a safe message, and the run is labelled
with how it ended.
"""

import logging
import os
import shlex
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, aclosing, contextmanager, suppress
from functools import cache, partial, wraps
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction
from pathlib import Path
from types import TracebackType
from typing import Any, ParamSpec, TypeVar, overload

import httpx
import prefect
from prefect.context import FlowRunContext

import rowcall
from rowcall.core import progress
from rowcall.core.errors import RowcallError
from rowcall.core.redact import HIDDEN
from rowcall.events.failure_kind import LABEL, failure_kind_of
from rowcall.prefect_internals import store_plain_parameters_as_they_are

_PACKAGE = Path(rowcall.__file__).parent
_HOW_TO_SEE = "To see the whole error, run"
_COMMANDS = {"transform": "build", "enrich": "enrich", "sweep": "run", "verify": "verify", "lakehouse": "lakehouse"}
P = ParamSpec("P")
R = TypeVar("R")


class UnexpectedError(RowcallError):
    """Stands for any other exception, whose text may quote a row. Only its type and its place are told."""

    def __init__(self, message: str, detail: str = "", original: Exception | None = None) -> None:
        super().__init__(message, detail)
        self.original = original

    @classmethod
    def of(cls, error: Exception) -> "UnexpectedError":
        place = next(_own_places(error))
        reason = f": {os.strerror(error.errno)}" if isinstance(error, OSError) and isinstance(error.errno, int) else ""
        message = f"{type(error).__name__} at {place}{reason} {HIDDEN}"
        return cls(message, "".join(traceback.format_exception(error)).strip(), error)


@overload
def flow(function: Callable[P, R], /, **options: Any) -> "prefect.Flow[P, R]": ...
@overload
def flow(**options: Any) -> Callable[[Callable[P, R]], "prefect.Flow[P, R]"]: ...
def flow(function: Any = None, /, **options: Any) -> Any:
    """Prefect's decorator, with its options. The run stores no result, and of an error only what is safe."""
    if function is None:
        return partial(flow, **options)
    _show_whole_errors()

    @contextmanager
    def as_a_run() -> Iterator[None]:
        try:
            with _logging_waits(), _safe_errors():
                yield
        except RowcallError as error:
            _explain(error, function.__name__)
            raise

    made = prefect.flow(_within(as_a_run, function), **{"persist_result": False, **options})
    store_plain_parameters_as_they_are(made)
    return made


def _within(context: Callable[[], AbstractContextManager[None]], function: Callable[P, R]) -> Callable[P, R]:
    """A function of the same kind, whose body runs in the context. Prefect tells by the kind how to run it."""
    body: Any = function

    def plain(*arguments: Any, **keywords: Any) -> Any:
        with context():
            return body(*arguments, **keywords)

    def generator(*arguments: Any, **keywords: Any) -> Any:
        with context():
            return (yield from body(*arguments, **keywords))

    async def coroutine(*arguments: Any, **keywords: Any) -> Any:
        with context():
            return await body(*arguments, **keywords)

    async def async_generator(*arguments: Any, **keywords: Any) -> Any:
        with context():
            async with aclosing(body(*arguments, **keywords)) as items:
                async for item in items:
                    yield item

    kinds = {isgeneratorfunction: generator, iscoroutinefunction: coroutine, isasyncgenfunction: async_generator}
    wrapper: Any = next((each for is_its_kind, each in kinds.items() if is_its_kind(body)), plain)
    return wraps(function)(wrapper)


@contextmanager
def _logging_waits() -> Iterator[None]:
    """A run that waits says why in its own log. It may say so from another thread, which has no run's context."""
    run_log = prefect.get_run_logger() if FlowRunContext.get() else None

    def copy_to_run_log(record: logging.LogRecord) -> bool:
        if run_log and record.levelno >= logging.WARNING:
            run_log.warning(record.getMessage())
        return True

    progress.logger.addFilter(copy_to_run_log)
    try:
        yield
    finally:
        progress.logger.removeFilter(copy_to_run_log)


def guarded(function: Callable[P, R]) -> Callable[P, R]:
    """Lets only a RowcallError out, without its causes. What has not come through Rowcall's code is left as it is."""
    return _within(_safe_errors, function)


@contextmanager
def _safe_errors() -> Iterator[None]:
    try:
        yield
    except RowcallError as error:
        error.__cause__, error.__suppress_context__ = None, True
        raise
    except Exception as error:
        if not any(_own_places(error)):
            raise
        raise UnexpectedError.of(error) from None


@cache
def _show_whole_errors() -> None:
    usual_hook = sys.excepthook

    def show_whole(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        """For `python flows/<name>.py`. A scheduler or a worker that starts it so keeps its output as a log."""
        usual_hook(kind, error, trace)
        if isinstance(error, RowcallError) and _HOW_TO_SEE in str(error) and sys.stderr.isatty():
            print(f"\n{error.detail}", file=sys.stderr)

    sys.excepthook = show_whole


def _explain(error: RowcallError, flow: str) -> None:
    """Tells a person how to see the whole error, and the listener what kind of failure it is."""
    context = FlowRunContext.get()
    is_hidden = HIDDEN in str(error) or error.detail != str(error)
    command = _command(flow, (context and context.parameters) or {})
    if is_hidden and _HOW_TO_SEE not in str(error) and command:
        error.args = (f"{error}\n{_HOW_TO_SEE} `{command}` in a terminal.",)
    if context and context.flow_run and context.flow_run.deployment_id:
        with suppress(httpx.HTTPError):  # The listener tries again after a run that has no label.
            context.client.update_flow_run_labels(context.flow_run.id, {LABEL: failure_kind_of(error)})


def _command(flow: str, parameters: Mapping[str, Any]) -> str | None:
    """What failed stays due, so the command that does this flow's work meets the same error."""
    if "source" in parameters:
        command = ["load", str(parameters["source"])]
    elif flow in _COMMANDS:
        command = [_COMMANDS[flow]]
    else:
        return None
    target = ["--target", str(parameters["target"])] if parameters.get("target") else []
    return shlex.join(["rowcall", *command, *target])


def _own_places(error: BaseException) -> Iterator[str]:
    """The lines of Rowcall that the exception, or one that led to it, came through. The innermost first."""
    waiting, seen = [error], set()
    while waiting:
        seen.add(id(error := waiting.pop()))
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            path = Path(frame.f_code.co_filename)
            if path.is_relative_to(_PACKAGE) and str(path) != __file__:
                yield f"{path.relative_to(_PACKAGE.parent)}:{line}"
        linked = [error.__cause__, error.__context__, *(error.exceptions if isinstance(error, ExceptionGroup) else ())]
        waiting += [other for other in linked if other and id(other) not in seen]
