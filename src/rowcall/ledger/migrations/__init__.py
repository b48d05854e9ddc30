"""The steps from each released format of the ledger to the next, in order.

DDL cannot share a transaction with the format's number, so a step must be safe to interrupt and to repeat. It finds
every table of `schema/`; one that was missing has been made in its latest form. What a released step does
never changes.
"""

from collections.abc import Callable

from rowcall.ledger.migrations import format_11, format_12
from rowcall.warehouse.interface import WholeSession

MIGRATIONS: dict[int, Callable[[WholeSession], None]] = {11: format_11.migrate, 12: format_12.migrate}
"""By the format that each leads to."""
