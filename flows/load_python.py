"""Loads what a Python function, or the dlt source that it returns, has that is new."""

import sys

from rowcall.api import Report, flow, load_source, read_project


@flow(name="load-python", flow_run_name="load {source}")
def load_python(source: str, target: str | None = None, resync: list[str] | None = None) -> Report:
    """With an empty list as `resync`, the function reads from its start."""
    return load_source(source, target, resync=resync)


if __name__ == "__main__":
    for name in sys.argv[1:] or read_project().sources_of_kind("python"):
        load_python(name)
