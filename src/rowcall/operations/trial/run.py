"""Runs the trial's steps, cleans up, and keeps the names of the account out of what it reports."""

import platform
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from rowcall import __version__
from rowcall.config.lakehouse import LakehouseSettings
from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.checks import CheckResult
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.wording import counted
from rowcall.lakehouse.landing import NO_LAKEHOUSE
from rowcall.lakehouse.stores import open_store
from rowcall.ledger.connect import open_warehouse
from rowcall.operations.trial.steps import Trial

_LONGEST_PROBLEM = 1500


def run_trial(project: Project) -> Iterator[CheckResult]:
    """It stops at the first step that fails. If it cannot begin it raises, with a message for the user alone."""
    with TemporaryDirectory(prefix="rowcall-trial-") as folder, ExitStack() as stack:
        scratch = stack.enter_context(open_warehouse(project).scratch())
        private = {folder: "<trial>", str(project.root): "<project>", str(Path.home()): "~", **scratch.private}
        private[platform.node()] = "<machine>"
        releases = f"Python {platform.python_version()}, dbt {version('dbt-core')}, {scratch.version}"
        yield CheckResult(f"Rowcall {__version__}", [], releases)
        steps = Trial.create(Path(folder), scratch.settings, stack.enter_context(_lakehouse(project))).steps()
        for done, (subject, step) in enumerate(steps.items(), 1):
            result = _attempt(subject, step, private)
            if result.problems:
                yield CheckResult(subject, [*result.problems, f"Not tried: {counted(len(steps) - done, 'step')}."])
                break
            yield result
        yield _attempt("clean up", stack.close, private)


@contextmanager
def _lakehouse(project: Project) -> Iterator[LakehouseSettings | None]:
    """A warehouse that reads the lakehouse gets a folder of it for the trial's own tables, which is emptied again."""
    if not project.warehouse.reads_the_lakehouse:
        yield None
        return
    if not (own := project.lakehouse):
        raise SettingsError(NO_LAKEHOUSE)
    url = str(project.root / str(own.url)) if own.kind == "folder" else own.url
    settings = own.model_copy(update={"url": f"{url}/_rowcall-trial-{uuid4().hex}"})
    (store := open_store(replace(project, lakehouse=settings))).connect()
    try:
        yield settings
    finally:
        store.delete([file.path for file in store.list()])


def _attempt(subject: str, step: Callable[[], object], private: Mapping[str, str]) -> CheckResult:
    """An error's whole text may be shown, since every row in a trial is made up."""
    progress.say(f"Trial: {subject}")
    try:
        step()
    except RowcallError as error:
        problem = error.detail
    except Exception as error:  # A bug is what the report is for.
        place = traceback.extract_tb(error.__traceback__)[-1]
        problem = f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}: {error}"
    else:
        return CheckResult(subject, [])
    return CheckResult(subject, [_without(private, " ".join(problem.split()))[:_LONGEST_PROBLEM]])


def _without(private: Mapping[str, str], text: str) -> str:
    """Also takes out every URL and IP address. The name `rowcall` is nobody's own, and stays."""
    text = re.sub(r"\w+://\S+|\b\d{1,3}(\.\d{1,3}){3}\b", "<address>", text)
    labels = {word.lower(): label for word, label in private.items() if word.lower() not in ("", "/", "rowcall")}
    words = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    return re.sub(rf"(?<![a-z0-9])({words})(?![a-z0-9])", lambda found: labels[found[0].lower()], text, flags=re.I)
