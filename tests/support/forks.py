"""Runs Python as a fork of a process that has loaded Prefect and dbt, which takes a new process seconds.

A fork has its own folder, environment, output and exit status. A test of start-up, of what is imported or of signals
starts a new process instead.
"""

import multiprocessing
import os
import subprocess
import tempfile
import threading
from contextlib import chdir
from functools import cache
from multiprocessing import forkserver
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_STARTING = threading.Lock()
_SECONDS = 600


@cache
def _start_server():
    _CONTEXT.set_forkserver_preload(["tests.support.preloaded"])
    with chdir(Path(__file__).parents[2]):
        forkserver.ensure_running()


def start(target, *arguments):
    """Calls the function in a fork, and gives the process."""
    with _STARTING:
        _start_server()
    process = _CONTEXT.Process(target=target, args=arguments)
    process.start()
    return process


def python(*arguments, cwd, **variables):
    """Runs `-m MODULE`, `-c CODE` or a script, as `subprocess.run` would. `variables` add to the environment."""
    arguments = list(map(str, arguments))
    with tempfile.TemporaryDirectory(prefix="rowcall-output-") as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = start(_run, arguments, cwd, os.environ | variables, outputs)
        try:
            process.join(_SECONDS)
            assert process.exitcode is not None, "it never ended"
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(file.read_text() for file in outputs))


def _run(*arguments):
    from tests.support.preloaded import run_as_main

    run_as_main(*arguments)
