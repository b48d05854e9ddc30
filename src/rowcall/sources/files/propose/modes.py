"""Proposes a mode for files that an engine wrote in parts. In doubt it is the one that keeps every folder's rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from rowcall.config.files import FileTable
from rowcall.core.names import FILE
from rowcall.sources.files.formats.file_names import is_part
from rowcall.sources.files.layouts import is_engine_output
from rowcall.sources.files.plan import Table
from rowcall.sources.files.propose.grouping import Group
from rowcall.warehouse.interface import Loading

_ANY_FOLDER = Table("", "", FileTable(files="**", mode="partitions"))
_SAYS_WHOLE = re.compile(r"(?<![a-z])(snapshots?|full|dumps?|as_?of)(?![a-z])", re.IGNORECASE)
_SAYS_EXPORT = re.compile(r"(?<![a-z])(extract|export|run|load)[a-z_]*=", re.IGNORECASE)
_LEAST_REPEATED = 0.5


@dataclass(frozen=True)
class Mode:
    settings: dict[str, Any]
    reason: str


def is_end_marker(path: str) -> bool:
    return _ANY_FOLDER.is_end_marker(path)


def says_whole(group: Group) -> bool:
    """Whether its folders are named as snapshots of a whole table."""
    return bool(_SAYS_WHOLE.search(group.folder))


def propose_mode(
    db: Loading, relation: str, group: Group, same_row: Sequence[str], marked: Collection[str]
) -> Mode | None:
    """`same_row` are the columns by which a row is known again; `marked` are the folders with an end marker."""
    folders = {path.rpartition("/")[0] for path in group.paths}
    is_hive = "={" in group.folder
    is_marked = any(f"{folder}/".startswith(f"{top}/" if top else "") for folder in folders for top in marked)
    # A manifest beside files with plain names says nothing about them.
    is_marked = is_marked and ("*" in group.folder or is_hive or any(map(is_part, group.paths)))
    is_from_job = all(is_engine_output(path.rpartition("/")[2]) for path in group.paths)
    is_export = group.has_random_names and group.has_folder_for_each_run
    is_from_job = is_from_job or is_export
    is_in_parts = is_from_job or is_marked or (len(folders) < len(group.paths) and all(map(is_part, group.paths)))
    # One varying folder, such as a date. Any deeper layout divides a table, and does not repeat it.
    is_series = len(re.findall(r"[^/]*[*{][^/]*", group.folder)) == 1 or (not is_hive and "*" in group.folder)
    if (
        is_in_parts
        and is_series
        and (not is_hive or _SAYS_WHOLE.search(group.folder) or _SAYS_EXPORT.search(group.folder))
    ):
        repeats = len(folders) > 1 and _folders_repeat(db, relation, same_row)
        if repeats or (len(folders) == 1 and _SAYS_WHOLE.search(group.folder)):
            seen = "each folder repeats most rows of the one before" if repeats else "its folder is named as a snapshot"
            return Mode({"mode": "replace", "parts": True}, f"{seen}, so the parts in the newest are the whole table")
        if len(folders) == 1 and is_export:
            reason = "its parts lie in a folder of their own, as those of a whole export do"
            return Mode({"mode": "replace", "parts": True}, reason)
    if not (is_from_job or is_marked or (is_hive and all(map(is_part, group.paths)))):
        return None
    reason = "a job writes it in parts, and the rows of parts that it replaces must go"
    if is_series and not is_hive:
        reason += ". If each folder is the whole table, set `mode: replace` and `parts: true`"
    return Mode({"mode": "partitions"}, reason)


def _folders_repeat(db: Loading, relation: str, same_row: Sequence[str]) -> bool:
    if not same_row:
        return False
    values = ", ".join(map(db.quote, same_row))
    rows = f"select distinct regexp_replace({FILE}, '[^/]*$', '') as folder, row({values}) as id from {relation}"
    found = db.rows(
        f"with ranked as (select dense_rank() over (order by folder) as place, id from ({rows}))"
        " select count(*), count(later.id) from ranked left join ranked as later"
        " on later.place = ranked.place + 1 and later.id = ranked.id group by ranked.place order by ranked.place"
    )
    return len(found) > 1 and all(kept >= count * _LEAST_REPEATED for (count, kept), _ in pairwise(found))
