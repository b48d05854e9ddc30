"""Starts each served flow run as a fork of a process that has imported Prefect and dbt, which takes them seconds.

It replaces a part of Prefect's runner that is not public, so pyproject.toml holds Prefect to one minor version.
"""

import multiprocessing
import os
import runpy
import sys
from collections.abc import Callable, Mapping
from multiprocessing import forkserver
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskStatus
from prefect import engine
from prefect.context import refresh_global_settings_context
from prefect.runner import _starter_engine

from rowcall.orchestration.server import send_logs_and_events

_FORKS = multiprocessing.get_context("forkserver")


def use_warm_starts() -> None:
    """For every Runner of this process."""
    _FORKS.set_forkserver_preload(["rowcall.orchestration.preloaded"])
    forkserver.ensure_running()
    _starter_engine.run_process = _run_process  # type: ignore[attr-defined, assignment]


async def _run_process(
    *,
    task_status: TaskStatus[Any],
    task_status_handler: Callable[[Any], Any],
    env: Mapping[str, str],
    cwd: Path | None,
    **_: object,
) -> None:
    """In the place of `python -m prefect.engine`."""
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
