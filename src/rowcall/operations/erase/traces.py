"""Clears what only quotes or copies rows for a person to look at, and can be made again."""

import mmap
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from rowcall.config.project import Project
from rowcall.dbt_project.artifacts import artifacts_dir
from rowcall.dbt_project.graph import TESTS, reach
from rowcall.dbt_project.project import DbtProject
from rowcall.ledger.audit import ModelEntry
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.erasures import forget_samples
from rowcall.operations.erase.copies import Copies, noting_failure
from rowcall.operations.report.page import renew_report
from rowcall.publishing.readers import update_readers_file
from rowcall.raw.erased import WORD_END, WORD_START
from rowcall.warehouse.interface import Session, Warehouse

_STORED_FAILURES = "dbt_test__audit"


def clear_samples(db: Session, nodes: Mapping[str, ModelEntry], copies: Copies, left: list[str]) -> None:
    """The failing rows of each test below the table, also in `store_failures` tables, and the audit's samples."""
    homes = {*copies.lineage.origins, *(family.home for family in copies.families)}
    children: dict[str, list[str]] = {}
    for node in nodes.values():
        for parent in node.parent_ids:
            children.setdefault(parent, []).append(node.node_id)
    below = reach((id for id, node in nodes.items() if node.table in homes), lambda id: children.get(id, ()))
    forget_samples(db, below)
    tests = {node.name.lower(): id in below for id, node in nodes.items() if node.kind in TESTS}
    for relation, entry in copies.state.catalog.items():
        # dbt shortens a long name, so one that is no test's may be any test's.
        if relation.schema.endswith(_STORED_FAILURES) and not entry.is_view and tests.get(relation.name, True):
            with noting_failure(left, relation):
                db.execute(f"delete from {db.name(relation)}")


def renew_readers_file(db: Session) -> list[str]:
    """Writes it anew, and deletes those before it. Gives what it did."""
    if not db.capabilities.readers_file:
        return []
    return [
        "The readers' file was rewritten.",
        *(
            f"{program} still has an earlier one open, which is deleted. It sees the rows until it connects again."
            for program in update_readers_file(db, anew=True)
        ),
    ]


def drop_sandboxes(project: Project, names: Collection[str], left: list[str]) -> list[str]:
    """Their models are edited ones, which the ledger does not know. Gives what it did."""
    done = []
    for name in names:
        with noting_failure(left, f"The sandbox {name}"):
            open_warehouse(project).sandboxes.drop(name)
            done.append(f"Dropped the sandbox {name}.")
    return done


def clear_files(project: Project, warehouse: Warehouse, left: list[str]) -> list[str]:
    """A macro can put a value into compiled SQL. Call it outside any session."""
    work = project.state_dir / "dbt" / project.target
    for target in (work / "target", artifacts_dir(DbtProject(project.dbt_dir, work, project.dbt_vars))):
        for folder in (target / "compiled", target / "run", work / "by-hand"):
            shutil.rmtree(folder, ignore_errors=True)
    renew_report(project)
    return drop_sandboxes(project, warehouse.sandboxes.names(), left)


def files_with(value: str, folder: Path, known: Collection[Path]) -> Iterator[Path]:
    """Those below a folder that have the value among their bytes, apart from the `known`."""
    plain = value.encode()
    as_a_word = re.compile(WORD_START.encode() + re.escape(plain) + WORD_END.encode())
    # Not `rglob`, which fails on a folder that a running flow removes.
    for path in sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        try:
            if path.is_file() and path.resolve() not in known and path.stat().st_size:
                with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    is_text = content.find(b"\0", 0, 4096) < 0
                    has_it = content.find(plain) >= 0 and (not is_text or bool(as_a_word.search(content)))
                if has_it:
                    yield path
        except FileNotFoundError:  # A running server has removed it.
            continue
