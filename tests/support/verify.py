"""Spoils raw tables by hand, and says in short what `verify` finds."""

from rowcall.core.errors import unredacted
from rowcall.operations.erase import run as erasing
from rowcall.operations.verify import verify


def by_hand(project, *statements):
    with project.warehouse.write() as db:
        for statement in statements:
            db.execute(statement)


def verified(project, source, **options):
    """Each table's result, by its name. Nothing may keep one from being compared."""
    report = verify(project.settings, source, **options)
    assert not report.all_problems, list(map(unredacted, report.all_problems))
    return {found.table.name: found for found in report.tables}


def differing(project, source, **options):
    """The missing, extra and different rows of each table that has any."""
    found = verified(project, source, **options)
    return {name: tuple(table.differences.counts.values()) for name, table in found.items() if table.differences}


def erase(project, table, where):
    erasing.erase(project.settings, erasing.prepare(project.settings, table, where))
