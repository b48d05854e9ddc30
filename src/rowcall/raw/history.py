"""Keeps `<table>__history`: every version of a raw table's rows, with the time in which each was live."""

from dataclasses import replace

from rowcall.core.names import HISTORY_SUFFIX, ROW_ID, START
from rowcall.warehouse.interface import Relation


def history_table(table: Relation) -> Relation:
    return replace(table, name=table.name + HISTORY_SUFFIX)


def history_key(key: tuple[str, ...]) -> tuple[str, ...]:
    """The columns that tell versions apart, given those that tell the raw table's rows apart."""
    return (*(key or (ROW_ID,)), START)
