"""What each publication changed, and what caused it."""

import json
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rowcall.core.errors import SettingsError
from rowcall.core.relation import Relation
from rowcall.core.wording import counted, listed
from rowcall.dbt_project.graph import reach
from rowcall.ledger.audit import read_models
from rowcall.ledger.exposures import exposures_on, read_exposures
from rowcall.ledger.publications import INPUTS, MEASURES, Address, Publication, PublicationLedger, Version
from rowcall.transform.diff import Diff, compare
from rowcall.warehouse.interface import Session


@dataclass(frozen=True)
class PublicationSummary:
    id: int
    pipeline: str
    published_at: datetime
    tables: dict[str, int | None]
    """The rows of each. None for a view."""
    changed: dict[str, int | None]
    """Those that the publication before had in another version, with the rows that they had then."""
    cause: dict[str, Any]

    @property
    def changes(self) -> list[str]:
        def change(name: str, before: int | None) -> str:
            now = self.tables[name]
            return name if now is None else f"{name} ({'' if before in (None, now) else f'{before:,} to '}{now:,})"

        return [change(name, before) for name, before in self.changed.items()]

    @property
    def causes(self) -> list[str]:
        cause, texts = self.cause, []
        if note := cause.get("note"):
            texts.append(note)
        if files := cause.get("files"):
            texts.append(f"files {listed(files, of=cause['file_count'])}")
        texts += [f"{source} up to {lsn} in its log" for source, lsn in cause.get("positions", {}).items()]
        is_explained = files or cause.get("positions")
        if tables := [*([] if is_explained else cause.get("tables", [])), *cause.get("changed_by_others", [])]:
            texts.append(f"changes in {listed(tables)}")
        texts += [f"new answers: {version}" for version in cause.get("answers", [])]
        if edited := cause.get("edited"):
            texts.append(f"edits of {listed(edited)}")
        if dropped := cause.get("dropped"):
            texts.append(f"dropped {', '.join(dropped)}")
        if commit := cause.get("commit"):
            texts.append(
                f"{'uncommitted edits on' if cause.get('uncommitted_edits') else 'code at'} commit {commit[:10]}"
            )
        return texts


@dataclass(frozen=True)
class ModelDiff:
    address: str
    before: int | None
    after: int
    diff: Diff
    publications: list[PublicationSummary]
    """Those between the two in which it changed, oldest first."""
    exposures: list[str]
    """Those that rest on it."""


def read_history(db: Session, pipeline: str | None = None) -> list[PublicationSummary]:
    """Newest first."""
    ledger = PublicationLedger.of(db)
    if pipeline:
        require_pipeline(ledger, pipeline)
    return [summary for summary in reversed(summarise(ledger)) if pipeline in (None, summary.pipeline)]


def require_pipeline(ledger: PublicationLedger, name: str) -> None:
    if name not in (names := sorted({entry.pipeline for entry in ledger.addresses.values()})):
        raise SettingsError(f"The last build knew no pipeline {name}. Its pipelines: {', '.join(names) or 'none'}.")


def summarise(ledger: PublicationLedger) -> list[PublicationSummary]:
    """Oldest first. A table goes by its own name, unless two in the publication share one."""
    summaries = []
    last: dict[str, dict[str, int]] = {}
    for publication in ledger.publications:
        ids, before = publication.version_ids, last.get(publication.pipeline, {})
        last[publication.pipeline] = ids
        uses = Counter(Relation.parse(address).name for address in ids)
        names = {a: name if uses[name := Relation.parse(a).name] == 1 else a for a in sorted(ids)}

        def rows(id: int | None) -> int | None:
            return ledger.versions[id].row_count if id in ledger.versions and id else None

        tables = {name: rows(ids[address]) for address, name in names.items()}
        changed = {name: rows(before.get(a)) for a, name in names.items() if before.get(a) != ids[a]}
        facts = publication.id, publication.pipeline, publication.published_at
        cause = {key: value for key, value in json.loads(publication.cause).items() if key not in (INPUTS, MEASURES)}
        summaries.append(PublicationSummary(*facts, tables, changed, cause))
    return summaries


def diff_model(db: Session, name: str, before: int | None = None, after: int | None = None) -> ModelDiff:
    """By default between its last two publications. A model that is published alone has those in which it changed."""
    ledger = PublicationLedger.of(db)
    entry = _entry(db, ledger, name)
    having = [each for each in ledger.publications if entry.address in each.version_ids]
    ids = {each.id: each.version_ids[entry.address] for each in having}
    if unknown := [id for id in (before, after) if id is not None and id not in ids]:
        kept = ", ".join(map(str, ids)) or "none"
        raise SettingsError(f"No publication {unknown[0]} with {entry.address} is kept. Those that are: {kept}.")
    if not ids:
        raise SettingsError(f"Rowcall keeps no version of {entry.address}: it is not published yet, or dbt builds it.")
    after = after or max(ids)
    earlier = [id for id in ids if id < after]
    differing = [id for id in earlier if ids[id] != ids[after]]
    before = before or max((differing if entry.is_alone else None) or earlier, default=None)
    old, new = (_version(db, ledger, entry, ids[id]) if id else None for id in (before, after))
    assert new and new.rows
    diff = (
        Diff() if old == new else compare(db, old.rows if old else None, new.rows, json.loads(entry.row_keys or "[]"))
    )
    between = _between(ledger, having, entry, before or 0, after)
    return ModelDiff(entry.address, before, after, diff, between, _exposures(db, entry))


def _exposures(db: Session, entry: Address) -> list[str]:
    models = read_models(db)
    above = {
        name: sorted(reach(ids, lambda id: models[id].parent_ids if id in models else ()))
        for name, ids in read_exposures(db).items()
    }
    return exposures_on(above, [entry.node_id or ""])


def _between(
    ledger: PublicationLedger, having: list[Publication], entry: Address, one: int, other: int
) -> list[PublicationSummary]:
    versions = [each.version_ids[entry.address] for each in having]
    changing = {each.id for each, now, then in zip(having, versions, [None, *versions], strict=False) if now != then}
    return [each for each in summarise(ledger) if each.id in changing and min(one, other) < each.id <= max(one, other)]


def _entry(db: Session, ledger: PublicationLedger, name: str) -> Address:
    """By its model's name, its own name or its address."""
    models, entries = read_models(db), ledger.addresses.values()
    of_model = [
        e for e in entries if e.node_id in models and e.node_id and models[e.node_id].name.lower() == name.lower()
    ]
    found = of_model[:1] or [entry for entry in entries if name.lower() in (entry.address, entry.relation.name)]
    if len(found) != 1:
        what = (
            f"{counted(len(found), 'table')}: {listed([e.address for e in found])}" if found else "no published table"
        )
        raise SettingsError(f"{name} names {what}. `rowcall history --json` lists them.")
    return found[0]


def _version(db: Session, ledger: PublicationLedger, entry: Address, id: int) -> Version:
    if not (version := ledger.versions.get(id)):
        raise SettingsError(f"That version of {entry.address} is no longer kept.")
    if not version.rows:
        models = read_models(db)
        inputs = listed([models[id].name for id in entry.read_ids if id in models])
        raise SettingsError(f"{entry.address} is a view, which holds no rows. Compare what it reads: {inputs}.")
    return version
