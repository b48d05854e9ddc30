"""Checks dbt's `freshness` rules without starting dbt. A stale source needs attention, and holds nothing back."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

from rowcall.core.attention import Attention
from rowcall.core.relation import Relation
from rowcall.core.wording import counted
from rowcall.dbt_project.artifacts import sources_text, write_artifacts
from rowcall.dbt_project.freshness import FreshnessRule
from rowcall.dbt_project.project import DbtProject
from rowcall.ledger.observations import read_freshness_rules
from rowcall.ledger.state import utc_now
from rowcall.ledger.tables import read_tables
from rowcall.warehouse.interface import Session, WarehouseError


@dataclass(frozen=True)
class Freshness:
    rule: FreshnessRule
    status: Literal["pass", "warn", "error", "runtime error"]
    """These are dbt's words."""
    checked_at: datetime
    loaded_at: datetime | None = None
    """The time of its newest row, in UTC."""

    @property
    def age(self) -> timedelta | None:
        return self.checked_at - self.loaded_at if self.loaded_at else None


def check_freshness(db: Session) -> list[Freshness]:
    """A table that is not there yet is left out: its pipeline waits, or its models fail."""
    if not (rules := read_freshness_rules(db)):
        return []
    loaded = {str(table): state.loaded_at for table, state in read_tables(db).items()}
    existing = set(map(str, db.catalog({Relation.parse(r.relation).database for r in rules if r.relation} - {""})))
    due = (rule for rule in rules if not rule.relation or rule.relation in existing)
    return [_check(db, rule, loaded.get(rule.relation or "")) for rule in due]


def report_freshness(db: Session, dbt: DbtProject) -> list[Attention]:
    """Checks the sources for a build, and leaves sources.json."""
    checked = check_freshness(db)
    return [
        *stale_sources(checked),
        *write_artifacts(dbt, {"sources.json": sources_text(map(_as_dbt_has_it, checked))}),
    ]


def stale_sources(checked: Iterable[Freshness]) -> list[Attention]:
    """Says nothing of a row's time but how old it is, in round numbers."""
    items = []
    for each in (each for each in checked if each.status != "pass"):
        name = each.rule.name
        if each.status == "runtime error":
            text = f"The freshness of {name} cannot be checked. `rowcall dbt source freshness` says why."
            items.append(Attention("warning" if each.rule.query else "note", "source", name, text))
            continue
        found = f"its newest row is {in_words(each.age)} old" if each.age else "it has no rows"
        limit, is_error = f"{each.status}_after", each.status == "error"
        text = f"{name} is stale: {found}, and its `{limit}` is {in_words(each.rule.limit(limit))}."
        items.append(
            Attention("warning" if is_error else "note", "source", name, text, alert="overdue" if is_error else "")
        )
    return items


def in_words(age: timedelta | None) -> str:
    minutes = max(int((age or timedelta()).total_seconds()) // 60, 0)
    unit, size = ("day", 1440) if minutes >= 2880 else ("hour", 60) if minutes >= 120 else ("minute", 1)
    return counted(minutes // size, unit)


def _as_dbt_has_it(found: Freshness) -> dict[str, object]:
    entry: dict[str, object] = {"unique_id": found.rule.node_id, "status": found.status}
    if found.status == "runtime error":
        return entry | {"error": None}
    loaded_at = found.loaded_at or datetime.min
    return entry | {
        "max_loaded_at": loaded_at.replace(tzinfo=UTC).isoformat(),
        "snapshotted_at": found.checked_at.replace(tzinfo=UTC).isoformat(),
        "max_loaded_at_time_ago_in_s": (found.checked_at - loaded_at).total_seconds(),
        "criteria": json.loads(found.rule.criteria),
        "adapter_response": {},
        "timing": [],
        "thread_id": "main",
        "execution_time": 0,
    }


def _check(db: Session, rule: FreshnessRule, last_load: datetime | None) -> Freshness:
    now = utc_now()
    try:
        newest = _in_utc(db.value(rule.query) if rule.query else last_load or _last_altered(db, rule))
    except (WarehouseError, TypeError):
        return Freshness(rule, "runtime error", now)

    def is_past(name: str) -> bool:
        return (limit := rule.limit(name)) is not None and (not newest or now - newest > limit)

    return Freshness(
        rule, "error" if is_past("error_after") else "warn" if is_past("warn_after") else "pass", now, newest
    )


def _last_altered(db: Session, rule: FreshnessRule) -> object:
    """It fails on a warehouse that keeps no such record, as dbt does."""
    table = Relation.parse(rule.relation or "no.table")
    tables = db.name(Relation("information_schema", "tables", table.database))
    query = f"select max(last_altered) from {tables} where lower(table_schema) = ? and lower(table_name) = ?"
    return db.value(query, [table.schema, table.name])


def _in_utc(value: object) -> datetime | None:
    """A time without a zone is in UTC, as for dbt."""
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    if isinstance(value, date):
        return datetime.combine(value, time())
    if value is None:
        return None
    raise TypeError
