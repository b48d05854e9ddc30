"""Runs start cold with a Prefect whose runner is not as Rowcall knows it."""

import asyncio
import os
import sys

import pytest
from prefect.runner import _starter_engine

from rowcall.core.processes import child
from rowcall.prefect_internals import warm_start
from tests.support.project import eventually
from tests.support.served import ROWCALL

# Prefect's own code keeps the module, and Rowcall no longer finds it.
MOVED = """
import importlib
find = importlib.import_module
importlib.import_module = lambda name, package=None: find(name.replace("._starter_engine", "._moved"), package)
"""


@pytest.mark.slow
def test_a_served_run_starts_cold_where_the_hook_is_missing(project, prefect, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(MOVED)
    project.configure(targets={"cold": {"warehouse": {"type": "duckdb"}}})
    log, path = tmp_path / "serve.log", os.pathsep.join([str(tmp_path / "site"), *sys.path])
    with child([*ROWCALL, "serve"], log, {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}, cwd=project.root):
        eventually(lambda: "sweep: done" in log.read_text(), 300)
    assert "some seconds to start" in (project.root / ".rowcall/prefect/runner-cold.log").read_text()


def test_a_call_of_another_form_goes_to_prefects_own_function(monkeypatch):
    async def start_cold(**options):
        return options

    monkeypatch.setattr(_starter_engine, "run_process", start_cold)
    monkeypatch.setattr(warm_start.forkserver, "ensure_running", lambda: None)
    warm_start.use_warm_starts("rowcall.serving.preloaded")
    assert _starter_engine.run_process is not start_cold
    assert asyncio.run(_starter_engine.run_process(environment={})) == {"environment": {}}
