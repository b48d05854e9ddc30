"""Runs the stages for a command. A stage that fails stops no other; the exit status remembers it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import httpx
import typer

from rowcall.cli.console import complain, remark, say, showing_progress
from rowcall.cli.summaries import show_build, show_enrichment, show_lakehouse, show_load, show_no_model
from rowcall.config.project import Project
from rowcall.config.read import read_project
from rowcall.core.errors import RowcallError
from rowcall.enrich.inputs import Inputs
from rowcall.enrich.providers import has_model
from rowcall.enrich.report import EnrichReport
from rowcall.ledger.connect import open_warehouse
from rowcall.orchestration.flows import run_flow
from rowcall.orchestration.idle import idle_report
from rowcall.scaffold.upgrade import require_current
from rowcall.serving.server import configured_api, may_be_configured, pointed_at, serving_api
from rowcall.serving.standby import local_api
from rowcall.sources.kinds import load_flows


class Work:
    def __init__(self, project: Project, stack: ExitStack) -> None:
        """`stack` holds the server, from the first stage that needs one."""
        self.project, self._stack = project, stack
        self._is_connected = False
        self.exit_code = 0
        self.checks_lakehouse = False

    def run(self) -> None:
        """New answers can change another enrichment's input, so those two stages take turns until they rest."""
        self.checks_lakehouse = True
        self.load()
        built = self.build()
        if not self.project.enrichments:
            return
        if not has_model(self.project):
            if built:
                show_no_model(self.project)
            return
        report = self.enrich()
        while report.changed:
            self.build()
            with open_warehouse(self.project).read() as db:
                reads = Inputs(db, self.project).upstream_enrichments
                names = [name for name in self.project.enrichments if reads(name).intersection(report.changed)]
            report = self.enrich(names) if names else EnrichReport()

    def load(self, sources: Sequence[str] = (), resync: list[str] | None = None) -> None:
        if not self.project.sources and self.project.has_rowcall_layout:
            say("There are no sources yet. `rowcall add NAME URL` makes one.")
        flows = load_flows(self.project)
        for name in sources or self.project.sources:
            source = self.project.sources[name]
            if name not in flows:
                if sources:
                    say(f"{name}: {'another tool loads it' if source.is_on else 'off, since its url is empty'}.")
            elif report := self.flow(flows[name], name, source=name, resync=resync):
                show_load(report)

    def build(self, **options: object) -> bool:
        """Whether any model was built."""
        if report := self.flow("transform", "build", **options):
            show_build(report)
        return bool(report and report.built)

    def enrich(self, names: list[str] | None = None, *, retry_failed: bool = False) -> EnrichReport:
        report: EnrichReport = self.flow("enrich", "enrich", names=names, retry_failed=retry_failed) or EnrichReport()
        show_enrichment(report)
        return report

    def connect(self) -> None:
        if not self._is_connected:
            self._stack.enter_context(connected(self.project))
            self._is_connected = True

    def write_lakehouse(self) -> None:
        """The last stage of every command."""
        if self.project.lakehouse and (report := self.flow("lakehouse", "lakehouse", check=self.checks_lakehouse)):
            show_lakehouse(report)

    def flow(self, name: str, subject: str, /, **parameters: object) -> Any:
        """The flow's report, or None after an error, which is printed."""
        try:
            report = None if self._is_connected else idle_report(self.project, name, parameters)
        except Exception as error:  # A fault, which is shown as that of a flow is.
            from rowcall.orchestration.boundary import UnexpectedError

            self._fail(subject, UnexpectedError.of(error))
            return None
        if not report:
            self.connect()
        try:
            report = report or run_flow(self.project, name, **parameters)
        except RowcallError as error:
            self._fail(subject, error)
            return None
        self.exit_code = max(self.exit_code, 1 if report.failures else 0)
        return report

    def _fail(self, subject: str, failure: RowcallError) -> None:
        from rowcall.orchestration.boundary import UnexpectedError

        original = failure.original if isinstance(failure, UnexpectedError) else None
        if original and (isinstance(original, OSError) or _http_cause(original)):
            raise original  # A full disk or a lost server stops every stage, and has a message of its own.
        complain(f"{subject}: {failure.detail}")
        self.exit_code = max(self.exit_code, failure.exit_code)


@contextmanager
def working(target: str | None, sources: Sequence[str] = ()) -> Iterator[Work]:
    """Settings and names are checked first. Without a server, none is started until a stage has work."""
    project = read_project(target)
    require_current(project.root)
    for name in sources:
        project.source(name)
    os.environ["ROWCALL_PROJECT"] = str(project.root)
    with showing_progress(), ExitStack() as stack:
        work = Work(project, stack)
        if project.uses_blocks or (may_be_configured() and configured_api()) or serving_api(project.prefect_dir):
            work.connect()
        yield work
        work.write_lakehouse()
    if work.exit_code:
        raise typer.Exit(work.exit_code)


@contextmanager
def connected(project: Project) -> Iterator[None]:
    """Points this process, and those that it starts, at a Prefect server."""
    with ExitStack() as stack:
        if not (url := configured_api()):
            url, standby = stack.enter_context(local_api(project.prefect_dir))
            stack.enter_context(pointed_at(url))
            if standby:
                stack.callback(remark, str(standby))
        with _server_errors(url):
            yield


def _http_cause(error: Exception) -> httpx.HTTPError | None:
    cause = error.__cause__ if isinstance(error, RuntimeError) else error
    return cause if isinstance(cause, httpx.HTTPError) else None


@contextmanager
def _server_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, httpx.HTTPError) as error:
        if not (cause := _http_cause(error)):
            raise
        what = (
            f"answered {cause.response.status_code}"
            if isinstance(cause, httpx.HTTPStatusError)
            else "cannot be reached"
        )
        raise RowcallError(
            f"The Prefect server at {httpx.URL(url).copy_with(userinfo=b'')} {what}. Check PREFECT_API_URL and "
            "PREFECT_API_KEY, then run this again: what was committed stays, and the rest is still due."
        ) from None
