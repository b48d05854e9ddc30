"""Tells whoever is watching what long work is doing. The command line shows it on one line."""

import logging

logger = logging.getLogger("rowcall.progress")


def say(activity: str) -> None:
    logger.info(activity)


def say_waiting(reason: str) -> None:
    """Shown at once, also by a command that shows no progress."""
    logger.warning(reason)
