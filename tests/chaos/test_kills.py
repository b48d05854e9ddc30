"""SIGKILL at seeded moments. After the next run, all is as if nothing had happened.

CHAOS_ROUNDS sets the number of kills.
"""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import pytest

from tests.chaos import scenes

# The stage that is killed, and what it prints when the moments of interest begin.
MOMENTS = {
    "file load": ("load", "Starting"),
    "first sync": ("sync", "Starting"),
    "change sync": ("sync", "Starting"),
    "dbt build": ("build", "Building"),
    "publish": ("build", "Publishing"),
}
ROUNDS = [(list(MOMENTS)[seed % len(MOMENTS)], seed) for seed in range(int(os.environ.get("CHAOS_ROUNDS", 5)))]


def run(project, moment, kill_after=None):
    """The seconds from the moment's beginning to the process's end, and whether the kill came first."""
    stage, cue = MOMENTS[moment]
    command = [sys.executable, Path(__file__).with_name("victim.py"), stage]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, text=True) as victim:
        assert any(line.startswith(cue) for line in victim.stdout)
        began = time.monotonic()
        if kill_after is not None:
            time.sleep(kill_after)
            victim.kill()
        printed = victim.stdout.read()
    assert victim.returncode in (0, -signal.SIGKILL), printed
    return time.monotonic() - began, victim.returncode != 0


@pytest.fixture(scope="module")
def scene(tmp_path_factory, postgres_cluster):
    """Gives, for a moment, a new project that is about to reach it."""
    base = scenes.built_from_files(tmp_path_factory.mktemp("files"))

    def make(moment):
        root = tmp_path_factory.mktemp("round") / "project"
        if "sync" in moment:
            return scenes.on_postgres(postgres_cluster, root, with_changes=moment == "change sync")
        project = scenes.copy_of(base, root)
        if moment != "file load":
            project.load("shop")
        return nullcontext(project)

    return make


@pytest.fixture(scope="module")
def undisturbed(scene):
    @cache
    def of(moment):
        with scene(moment) as project:
            seconds, _ = run(project, moment)
            scenes.finish(project)
            return seconds, scenes.outcome(project)

    return of


@pytest.mark.parametrize(("moment", "seed"), ROUNDS)
def test_a_kill_loses_nothing_doubles_nothing_and_leaves_nothing(scene, undisturbed, moment, seed):
    seconds, wanted = undisturbed(moment)
    delay, was_killed = random.Random(seed).random() * seconds, False
    while not was_killed:  # A process that ends before its kill proves nothing.
        with scene(moment) as project:
            before = scenes.marts(project) if "sync" not in moment else None
            _, was_killed = run(project, moment, kill_after=delay)
            if before:  # Readers see all the old marts, or all the new.
                assert scenes.marts(project) in (before, [wanted["out.items"], wanted["out.events"]])
            scenes.finish(project)
            assert scenes.outcome(project) == wanted
        delay *= 0.6
