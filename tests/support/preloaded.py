"""What each fork finds loaded. Only the fork server imports it, and nothing here may leave a thread running."""

import atexit
import gc
import logging
import os
import runpy
import sys
import tempfile
import threading
import time
import traceback
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import spec_from_loader
from pathlib import Path

from tests.support import caches

_MODULES = """
    typer rich.console rich.table psycopg pyarrow.compute pyarrow.parquet pyarrow.dataset dbt.task.build
    dbt.adapters.duckdb sqlglot.dialects.duckdb rowcall.sources.files.load rowcall.transform.build
"""
_PREFECT_MODULES = "prefect.main prefect.flow_engine prefect.task_engine prefect.artifacts prefect_dbt.core.runner"
_DBT_PROJECT = {
    "dbt_project.yml": "{name: warm, profile: warm}",
    "profiles.yml": "warm: {target: dev, outputs: {dev: {type: duckdb}}}",
    "models/a.sql": "select 1 as id from {{ source('raw', 't') }}",
    "models/a.yml": "{sources: [{name: raw, tables: [{name: t}]}],"
    " models: [{name: a, columns: [{name: id, data_tests: [unique]}]}]}",
}


class _Hidden:
    """Keeps a loaded package out of sight until a fork imports it, and then repeats what importing it does."""

    def __init__(self, package, on_import):
        self._package, self._modules, self._on_import = package, _forget(package), on_import
        sys.meta_path.insert(0, self)

    def find_spec(self, name, *_):
        return spec_from_loader(name, self) if name == self._package else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        sys.modules.update(self._modules)
        self._on_import()


def _read_prefect_settings():
    sys.modules["prefect.context"].refresh_global_settings_context()
    sys.modules["prefect.logging.configuration"].setup_logging(incremental=False)


def _forget(package):
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == package}


def _parse_a_project():
    """dbt generates much of its code when it first needs it. The second parse reads what the first has saved."""
    from dbt.cli.main import dbtRunner

    with tempfile.TemporaryDirectory(prefix="rowcall-dbt-") as folder:
        Path(folder, "models").mkdir()
        for name, text in _DBT_PROJECT.items():
            Path(folder, name).write_text(text)
        quiet = ["--log-level", "none", "--log-level-file", "none", "--no-static-parser"]  # That starts threads.
        for _ in range(2):
            assert dbtRunner().invoke(["parse", "--project-dir", folder, "--profiles-dir", folder, *quiet]).success


def run_as_main(arguments, folder, environment, outputs):
    """Does what the interpreter does with these arguments, from its start to its exit."""
    for stream, file in zip((sys.stdout, sys.stderr), outputs, strict=True):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream.fileno())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    tempfile.tempdir = None
    sys.path[:] = [*filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)), *_PATH]
    if Path(PathFinder.find_spec("rowcall").origin) != Path(sys.modules["rowcall"].__file__):
        _forget("rowcall")
    try:
        match arguments:
            case ["-m", module, *rest]:
                sys.argv[:] = [module, *rest]
                runpy.run_module(module, run_name="__main__", alter_sys=True)
            case ["-c", code, *rest]:
                sys.argv[:] = ["-c", *rest]
                exec(code, {"__name__": "__main__"})
            case [script, *_]:
                sys.argv[:] = arguments
                sys.path.insert(0, str(Path(script).resolve().parent))
                runpy.run_path(os.path.abspath(script), run_name="__main__")
    except Exception:
        traceback.print_exc()
        sys.exit(1)
    finally:
        threading._shutdown()
        atexit._run_exitfuncs()  # A fork would end without them, and Prefect sends its last logs and events there.


_PATH = [path for path in sys.path if path and path not in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
gc.disable()
caches.install()
for _module in (*_MODULES.split(), *_PREFECT_MODULES.split()):
    import_module(_module)
_parse_a_project()
logging.root.handlers.clear()
_Hidden("prefect", _read_prefect_settings)
_Hidden("dbt", logging.basicConfig)  # Its tracker calls that, and Prefect then logs in another way.
_Hidden("prefect_dbt", lambda: [import_module(name) for name in ("prefect", "dbt")])
gc.freeze()  # Or each fork would copy the memory that its collector walks.
gc.enable()
