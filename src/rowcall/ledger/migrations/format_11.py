"""A Postgres source has a clock for its history tables, and a load counts the rows that it writes to one."""

from rowcall.ledger.migrations.columns import add_columns
from rowcall.warehouse.interface import Session


def migrate(db: Session) -> None:
    add_columns(db, "postgres_positions", clock="timestamp")
    add_columns(db, "loads", rows_in_history="integer")
