"""Notices changes in tables that another tool, such as Fivetran, loads."""

from rowcall.config.project import Project
from rowcall.warehouse.interface import Session


def notice_external_changes(db: Session, project: Project) -> None:
    """Marks such a table changed in the ledger, which makes its models due."""
