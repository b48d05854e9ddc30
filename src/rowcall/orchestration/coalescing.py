"""Lets runs that events started, and that would all do the same, become one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout
from prefect import get_run_logger
from prefect.context import FlowRunContext

from rowcall.config.project import Project
from rowcall.core.locks import file_lock


@contextmanager
def coalesced(project: Project, work: str) -> Iterator[bool]:
    """Gives false if another run on this machine waits to do this work, and so will see all that this one would.

    So one run works, one waits, and any other ends at once. The locks go with a process that is killed, which Prefect's
    own limits do not. A run that a command or another flow started is never merged: its caller needs the work done.
    """
    context = FlowRunContext.get()
    if not (context and context.flow_run and context.flow_run.deployment_id):
        yield True
        return
    folder = project.state_dir / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            with FileLock(folder / f"{work}-{project.target}.next").acquire(timeout=0):
                stack.enter_context(file_lock(folder / f"{work}-{project.target}.now", f"Waiting for another {work}"))
        except Timeout:
            get_run_logger().info("Another run is waiting to do the same, so this one ends.")
            is_needed = False
        else:
            is_needed = True
        yield is_needed
