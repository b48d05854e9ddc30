"""Python's garbage collector."""

import atexit
import gc
import sys
import threading
import time
from importlib import import_module

_COLLECT_SECONDS = 30


def reduce_gc() -> None:
    """Prefect and dbt make millions of lasting objects as they load, and by default it walks them again and again."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # Nor need it walk them on the way out.


def collect_regularly() -> None:
    """For a process that stays up. Each request leaves cycles, which after `reduce_gc` would pile up for hours."""

    def collect() -> None:
        while True:
            time.sleep(_COLLECT_SECONDS)
            gc.collect()

    gc.freeze()  # What it has loaded stays for good, so the collector need not walk it.
    threading.Thread(target=collect, name="rowcall-gc", daemon=True).start()


def preload(module: str) -> None:
    """Imports a large module with the collector off, and keeps what it made out of later collections."""
    if module not in sys.modules and gc.isenabled():
        gc.disable()
        try:
            import_module(module)
        finally:
            gc.freeze()
            gc.enable()
