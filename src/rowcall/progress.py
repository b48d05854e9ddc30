"""Tells whoever is watching what long work is doing. The command line shows it on one line."""

import logging

logger = logging.getLogger("rowcall.progress")


def say(activity: str) -> None:
    logger.info(activity)


def counted(number: int, noun: str) -> str:
    """`1 file`, `2,000 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
