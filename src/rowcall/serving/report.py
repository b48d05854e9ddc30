"""Keeps the report current under `rowcall serve`. A process of its own writes it, so that serving never waits."""

import sys
import time
from contextlib import ExitStack
from subprocess import Popen

from rowcall.config.project import Project
from rowcall.core.processes import child

_LEAST_PAUSE_SECONDS, _PAUSE_FACTOR = 30, 10
"""Writing it holds up loads on DuckDB, so it takes at most a tenth of the time."""


class ReportKeeper:
    def __init__(self, project: Project, stack: ExitStack) -> None:
        """`stack` ends a report that is being written."""
        self._project, self._writing = project, stack.enter_context(ExitStack())
        self._process: Popen[bytes] | None = None
        self._shown: int | None = None
        self._started, self._not_before = 0.0, time.monotonic() + _LEAST_PAUSE_SECONDS
        self.log = project.prefect_dir / f"report-{project.target}.log"
        project.change_file.touch()

    def step(self) -> bool:
        """Call it every second. Gives whether a report has just failed."""
        now, project = time.monotonic(), self._project
        if process := self._process:
            if process.poll() is None:
                return False
            self._writing.close()
            self._process = None
            self._not_before = now + max(_LEAST_PAUSE_SECONDS, _PAUSE_FACTOR * (now - self._started))
            return process.returncode != 0
        if now >= self._not_before and (changed := project.last_change()) != self._shown:
            command = [sys.executable, "-P", "-m", "rowcall", "report", "--target", project.target]
            self._process = self._writing.enter_context(child(command, self.log, cwd=project.root))
            self._shown, self._started = changed, now
        return False
