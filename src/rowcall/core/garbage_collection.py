"""Python's garbage collector."""

import atexit
import gc
import sys
from importlib import import_module


def reduce_gc() -> None:
    """Prefect and dbt make millions of lasting objects as they load, and by default it walks them again and again."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # Nor need it walk them on the way out.


def preload(module: str) -> None:
    """Imports a large module with the collector off, and keeps what it made out of later collections."""
    if module not in sys.modules and gc.isenabled():
        gc.disable()
        try:
            import_module(module)
        finally:
            gc.freeze()
            gc.enable()
