"""The demo from start to end: make a project, fill the stores, run, and show what came of it."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from rowcall.cli.adoption_tour import show_adoption
from rowcall.cli.anomaly_tour import show_anomaly_and_trace
from rowcall.cli.console import say, showing_progress
from rowcall.cli.init import new_project
from rowcall.cli.query import show_result
from rowcall.cli.serve import note, serve_project
from rowcall.cli.work import connected, working
from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.config.read import read_project
from rowcall.core import progress
from rowcall.core.telemetry import OFFLINE
from rowcall.core.wording import listed
from rowcall.demo import chinook, films, movielens, support
from rowcall.demo.example import Example, Workspace
from rowcall.enrich.providers import has_model
from rowcall.enrich.status import enrichment_statuses
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.publications import read_addresses
from rowcall.operations.report.page import write_report
from rowcall.scaffold.upgrade import upgrade_project
from rowcall.sources.kinds import open_source

_EXAMPLES = (movielens, chinook, support, films)
_TARGET = "local"
_ADOPTED, _TILLS = "bakery", "tills"
_DRIP_SECONDS = 30


def run_demo(folder: Path, data: Path | None, *, live: bool = False) -> None:
    root = folder.resolve()
    os.environ.update(OFFLINE, ROWCALL_PROJECT=str(root))
    os.environ.pop("AWS_PROFILE", None)
    marker = root / ".rowcall" / "demo"
    if marker.exists():  # A second demo goes on in the project of the first.
        upgrade_project(root)
    else:
        new_project(root, examples=True)
        marker.touch()
    say(f"Rowcall demo, in {folder}", "bold")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rowcall-demo-")))
        examples = _prepare(Workspace(root, scratch, data and data.resolve(), stack))
        _follow_urls()
        stack.callback(_leave_emulators, examples)
        with ExitStack() as server:
            with showing_progress():
                server.enter_context(connected(read_project(_TARGET)))
            with working(_TARGET) as work:
                for example in examples:
                    if example.after_first_load:
                        work.load([example.name])
                        example.after_first_load()
                work.run()
                _show_results(work.project, examples)
            if not (live or (root / _ADOPTED).exists()):
                show_adoption(root / _ADOPTED)
            if not (live or (root / _TILLS).exists()):
                show_anomaly_and_trace(root / _TILLS)
        if live:
            _keep_arriving(work.project, examples)
        say(f"\nEvery row, from source to mart: {write_report(work.project, None)}", "bold")
    _show_next_steps(folder)


def _prepare(workspace: Workspace) -> list[Example]:
    examples = []
    with showing_progress():
        for module in _EXAMPLES:
            progress.say(f"Setting up {module.__name__.rpartition('.')[2]}")
            example = module.prepare(workspace)
            os.environ.update(example.environment)
            say(f"  {example.name}: {example.description}")
            examples.append(example)
    say()
    return examples


def _follow_urls() -> None:
    """An example's files lie in an emulator while the demo runs, and in `landing/` after it."""
    project = read_project(_TARGET)
    for name, source in project.sources.items():
        if isinstance(source, FileSource) and source.is_on:
            open_source(project, name).accept_move()


def _leave_emulators(examples: list[Example]) -> None:
    for name in {name for example in examples for name in example.environment}:
        del os.environ[name]
    _follow_urls()


def _show_results(project: Project, examples: list[Example]) -> None:
    with open_warehouse(project).read() as db:
        published = {entry.address for entry in read_addresses(db).values() if entry.built_at}
        for example in examples:
            for title, query in {example.title: example.query, **example.more_results}.items():
                is_there = any(re.search(rf"\b{re.escape(address)}\b", query) for address in published)
                if is_there and (result := db.arrow(query)).num_rows:
                    say(f"\n{title}", "bold")
                    show_result(result)
        if lacking := [name for each in enrichment_statuses(db, project) for name in each.waiting_models]:
            what = listed(list(dict.fromkeys(lacking)))
            how = "`rowcall status` says why" if has_model(project) else "`make demo-model` runs one on the CPU"
            say(f"\nNot published, since no language model has answered: {what}. {how}.", "yellow")


def _keep_arriving(project: Project, examples: list[Example]) -> None:
    drips = [(example.name, example.drip) for example in examples if example.drip]
    seconds = count()

    def each_second() -> None:
        number, rest = divmod(next(seconds) + _DRIP_SECONDS // 2, _DRIP_SECONDS)
        if not rest:
            name, drip = drips[(number - 1) % len(drips)]
            note(f"{name}: {drip(number)} arrived", "cyan")

    say()
    serve_project(project, each_second=each_second)


def _show_next_steps(folder: Path) -> None:
    say("\nTry next", "bold")
    if not shutil.which("rowcall"):
        say(f'  export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"')
    say(f"  cd {shlex.quote(str(folder))}")
    say("  rowcall status")
    say('  rowcall query "select * from movielens.dim_movies limit 5"')
    say("  cp samples/ratings-late.csv landing/movielens/ && rowcall run   # builds the models downstream")
    say("  cp samples/ratings-bad.csv landing/movielens/ && rowcall run    # refused, with the line and the reason")
