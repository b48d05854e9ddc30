"""One stage of the engine, or one command, as a process to kill. Its imports come first, so no kill falls in them."""

import logging
import os

import rowcall.lakehouse.writer
import rowcall.sources.python.from_dlt
import rowcall.transform.run  # noqa: F401
from rowcall.core import progress
from rowcall.operations.load import load
from rowcall.sources.postgres import pieces
from rowcall.sources.postgres.sync import sync_source
from rowcall.sources.python import load as python_load
from tests.chaos.commands import COMMANDS
from tests.support.project import TestProject


def work(root, stage, pipe):
    """It says through the pipe what it is doing."""

    class Handler(logging.Handler):
        def emit(self, record):
            pipe.send(record.getMessage())

    progress.logger.addHandler(Handler())
    progress.logger.setLevel(logging.INFO)
    pieces.SMALLEST_PIECE = 300_000  # So that a first sync is killed between pieces too.
    python_load.PAUSE_FOR_A_COMMIT = 0  # And a function between any two checkpoints.
    project = TestProject(root)
    stages = {
        "load": lambda: project.load("shop"),
        "sync": lambda: sync_source(project.settings, "shop"),
        "call": lambda: load(project.settings, "shop"),
        "build": project.build,
    }
    progress.say("Starting")
    failures = stages[stage]().failures if stage in stages else COMMANDS[stage].run(project)
    pipe.send(str(failures))
    os._exit(bool(failures))
