"""The steps from each format of the ledger to the next, in order.

DDL cannot share a transaction with the format's number, so a step must be safe to interrupt and to repeat. It finds
every table of `schema/`; one that was missing has been made in its latest form. A released step never changes.
"""

from collections.abc import Callable

from rowcall.ledger.migrations import (
    format_2,
    format_3,
    format_4,
    format_5,
    format_6,
    format_7,
    format_8,
    format_9,
    format_10,
    format_11,
    format_12,
)
from rowcall.warehouse.interface import Session

MIGRATIONS: dict[int, Callable[[Session], None]] = {
    2: format_2.migrate,
    3: format_3.migrate,
    4: format_4.migrate,
    5: format_5.migrate,
    6: format_6.migrate,
    7: format_7.migrate,
    8: format_8.migrate,
    9: format_9.migrate,
    10: format_10.migrate,
    11: format_11.migrate,
    12: format_12.migrate,
}
"""By the format that each leads to."""
