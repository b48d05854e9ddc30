"""SIGKILL at seeded moments. After the next run, all is as if nothing had happened.

CHAOS_ROUNDS sets the number of kills. By default there is one of each load, stage of a build and command.
"""

import multiprocessing
import os
import random
import shutil
import signal
import time
from contextlib import contextmanager, suppress
from functools import cache
from itertools import cycle

import pytest

from tests.chaos import scenes, victim
from tests.chaos.commands import COMMANDS
from tests.support import forks
from tests.support.lakehouse import Lake

# The stage that is killed, and what it says when the moments of interest begin.
MOMENTS = {
    "file load": ("load", "Starting"),
    "first sync": ("sync", "Starting"),
    "change sync": ("sync", "Starting"),
    "python load": ("call", "Starting"),
    "dlt load": ("call", "Starting"),
    "dbt build": ("build", "Building"),
    "publish": ("build", "Publishing"),
}
KINDS = [*MOMENTS, *COMMANDS]
ROUNDS = [
    pytest.param(kind, seed, marks=[] if kind in ("file load", "publish") else [pytest.mark.extended])
    for seed, kind in zip(range(int(os.environ.get("CHAOS_ROUNDS", len(KINDS)))), cycle(KINDS))
]
LAYERS = [table for table in scenes.CONTENTS if not table.startswith("rowcall.")]


def run(project, moment, kill_after=None):
    """The seconds from the moment's beginning to the process's end, and whether the kill came first."""
    stage, cue = MOMENTS.get(moment, (moment, "Starting"))
    reader, writer = multiprocessing.Pipe(duplex=False)
    process = forks.start(victim.work, project.root, stage, writer)
    writer.close()
    while not reader.recv().startswith(cue):
        pass
    began, said = time.monotonic(), []
    if kill_after is not None:
        time.sleep(kill_after)
        process.kill()
    with reader, suppress(EOFError, OSError):
        while True:
            said.append(reader.recv())
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL), said
    return time.monotonic() - began, process.exitcode != 0


@contextmanager
def removed_after(project):
    yield project
    shutil.rmtree(project.root)


def finish(project, moment):
    """After a kill, a command is run again. Gives the outcome."""
    if moment in scenes.FUNCTIONS:
        return scenes.finish_function(project)
    if moment not in COMMANDS:
        scenes.finish(project)
        return scenes.outcome(project)
    COMMANDS[moment].run(project)
    outcome = scenes.outcome(project)
    assert scenes.in_lakehouse(project, LAYERS) == [outcome[table] for table in LAYERS]
    return outcome | {"also": COMMANDS[moment].observe(project), "lakehouse": Lake(project).tables()}


@pytest.fixture(scope="module")
def scene(tmp_path_factory, postgres_cluster):
    """Gives, for a moment, a new project that is about to reach it."""
    base = scenes.built_from_files(tmp_path_factory.mktemp("files"))

    @cache
    def before(command):
        project = scenes.copy_of(before(None) if command else base, tmp_path_factory.mktemp("before") / "project")
        if command:
            COMMANDS[command].prepare(project)
        else:
            scenes.finish(project)
            Lake(project).update()
        return project

    def make(moment):
        root = tmp_path_factory.mktemp("round") / "project"
        if moment in COMMANDS:
            return removed_after(scenes.copy_of(before(moment), root))
        if moment in scenes.FUNCTIONS:
            return removed_after(scenes.from_function(root, moment))
        if moment.endswith(" sync"):
            return scenes.on_postgres(postgres_cluster, root, with_changes=moment == "change sync")
        project = scenes.copy_of(base, root)
        if moment != "file load":
            project.load("shop")
        return removed_after(project)

    return make


@pytest.fixture(scope="module")
def undisturbed(scene):
    @cache
    def of(moment):
        with scene(moment) as project:
            seconds, _ = run(project, moment)
            return seconds, finish(project, moment)

    return of


@pytest.mark.parametrize(("moment", "seed"), ROUNDS)
def test_a_kill_loses_nothing_doubles_nothing_and_leaves_nothing(scene, undisturbed, moment, seed):
    seconds, wanted = undisturbed(moment)
    delay, was_killed = random.Random(seed).random() * seconds, False
    while not was_killed:  # A process that ends before its kill proves nothing.
        with scene(moment) as project:
            has_marts = moment not in ("first sync", "change sync", "repair", *scenes.FUNCTIONS)
            before = scenes.marts(project) if has_marts else None
            in_lakehouse = scenes.in_lakehouse(project, ["out.items", "out.events"]) if moment in COMMANDS else ()
            _, was_killed = run(project, moment, kill_after=delay)
            if before:  # Readers see all the old marts, or all the new.
                for found in (scenes.marts(project), scenes.in_readers_file(project)):
                    assert found in (before, [wanted["out.items"], wanted["out.events"]])
            if before and moment in COMMANDS:  # Delta commits one table at a time.
                marts = ["out.items", "out.events"]
                for table, found, old in zip(marts, scenes.in_lakehouse(project, marts), in_lakehouse, strict=True):
                    assert found in (old, wanted[table])
            assert finish(project, moment) == wanted
        delay *= 0.6
