"""Gives a project's warehouse, in whose sessions the ledger exists and has this release's format."""

from rowcall.config.project import Project
from rowcall.ledger.format import all_tables, cached_tables, check_format, is_current, open_ledger
from rowcall.ledger.state import get_state, set_state
from rowcall.warehouse import make_warehouse
from rowcall.warehouse.interface import Landing, LedgerHooks, Warehouse

HOOKS = LedgerHooks(open_ledger, is_current, check_format, get_state, set_state, all_tables(), cached_tables())


def open_warehouse(project: Project) -> Warehouse:
    """Nothing connects until a session is opened."""
    return make_warehouse(project, HOOKS)


def open_landing(project: Project) -> Landing:
    """For work on raw tables and the ledger alone."""
    return open_warehouse(project).landing
