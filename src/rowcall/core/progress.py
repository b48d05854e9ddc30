"""Tells whoever is watching what long work is doing. The command line shows it on one line."""

import logging

logger = logging.getLogger("rowcall.progress")
terminal_log = logging.getLogger("rowcall.dbt")
"""For what may quote a row. It has no handler, unless `rowcall --verbose` gives it one."""
terminal_log.propagate = False


def say(activity: str) -> None:
    logger.info(activity)


def say_waiting(reason: str) -> None:
    """Shown at once, also by a command that shows no progress."""
    logger.warning(reason)
