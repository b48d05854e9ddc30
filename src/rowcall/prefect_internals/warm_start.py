"""Starts each served flow run as a fork of a process that has imported Prefect and dbt, which takes them seconds.

It replaces a part of Prefect's runner that is not public. Where that is missing or has changed, runs start cold.
"""

import logging
import multiprocessing
import os
import runpy
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from multiprocessing import forkserver
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskStatus
from prefect import engine
from prefect.context import refresh_global_settings_context

from rowcall.prefect_internals import send_logs_and_events

_OPTIONS = {"task_status", "task_status_handler", "env", "cwd"}
_FORKS = multiprocessing.get_context("forkserver")


def use_warm_starts(*preloaded: str) -> None:
    """Has every Runner of this process fork its runs from one that has imported the modules `preloaded`."""
    try:
        starter: Any = import_module("prefect.runner._starter_engine")
        start_cold = starter.run_process
    except (ImportError, AttributeError):
        logging.getLogger(__name__).warning("With this version of Prefect, each run takes some seconds to start.")
        return

    async def run_process(*arguments: Any, **options: Any) -> Any:
        if arguments or not options.keys() >= _OPTIONS:
            return await start_cold(*arguments, **options)
        return await _run_process(**options)

    _FORKS.set_forkserver_preload(list(preloaded))
    forkserver.ensure_running()
    starter.run_process = run_process


async def _run_process(
    *,
    task_status: TaskStatus[Any],
    task_status_handler: Callable[[Any], Any],
    env: Mapping[str, str],
    cwd: Path | None,
    **_: object,
) -> None:
    """Takes the place of `python -m prefect.engine`."""
    process = _FORKS.Process(target=_run_engine, args=(env, cwd or Path.cwd()))
    await anyio.to_thread.run_sync(process.start)
    try:
        task_status.started(task_status_handler(process))
        await anyio.wait_readable(process.sentinel)
    finally:
        if process.is_alive():  # The runner stops first.
            process.terminate()
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(process.join)


def _run_engine(environment: Mapping[str, str], folder: Path) -> None:
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    refresh_global_settings_context()
    sys.argv[1:] = []
    try:
        runpy.run_path(engine.__file__, run_name="__main__")
    finally:
        send_logs_and_events()  # A fork ends without running `atexit`.
