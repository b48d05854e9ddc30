"""Bounds the tables of the ledger that grow with time rather than with the data."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime, timedelta

from rowcall.core.relation import Relation
from rowcall.ledger.calls import Spent
from rowcall.ledger.state import utc_now
from rowcall.warehouse.change import Counts
from rowcall.warehouse.interface import Sql

KEPT_FOR = timedelta(days=30)


@dataclass(frozen=True)
class _History:
    table: str
    by: Sequence[str]
    times: Sequence[str]
    counts: Sequence[str]
    condition: str = "true"

    def old(self) -> str:
        return f"from rowcall.{self.table} where {self.times[0]} < ? and {self.condition}"


_ROWS = ("read", "loaded", "quarantined", "overruled", *(count.name for count in fields(Counts)))
_HISTORIES = (
    _History(
        "loads",
        ("source", "schema_name", "table_name"),
        ("loaded_at",),
        ("files", *(f"rows_{what}" for what in _ROWS)),
        # `unload` goes by each commit of a table of files, however old.
        "source in (select source from rowcall.postgres_positions union select source from rowcall.python_sources"
        " except select source from rowcall.files)",
    ),
    _History("builds", (), ("finished_at", "started_at"), ("models_built", "tests_passed", "failures")),
    _History("calls", ("enrichment",), ("ended_at", "reserved_at"), [count.name for count in fields(Spent)]),
)


def has_old_entries(db: Sql) -> bool:
    """Only once a day has gathered, so that the hourly sweep seldom writes."""
    before = utc_now() - KEPT_FOR - timedelta(days=1)
    return _has_several(db, _HISTORIES, before)


def sum_up_old_entries(db: Sql) -> None:
    """Those of each table or enrichment become one, with the last one's times, so that every total stays as it is."""
    before = utc_now() - KEPT_FOR
    for history in (history for history in _HISTORIES if _has_several(db, [history], before)):
        names = [*history.by, *history.times, *history.counts]
        sums = (db.landing.cast(f"sum({name})", "integer") for name in history.counts)
        values = ", ".join([*history.by, *(f"max({name})" for name in history.times), *sums])
        with db.transaction():
            rows = db.landing.rows(f"select {values} {history.old()}{_grouped(history)}", [before])
            db.landing.execute(f"delete {history.old()}", [before])
            db.landing.insert(Relation("rowcall", history.table), [dict(zip(names, row, strict=True)) for row in rows])


def _has_several(db: Sql, histories: Sequence[_History], before: datetime) -> bool:
    parts = [f"select count(*) {history.old()}{_grouped(history)} having count(*) > 1" for history in histories]
    return bool(db.landing.rows(f"{' union all '.join(parts)} limit 1", [before] * len(parts)))


def _grouped(history: _History) -> str:
    return f" group by {', '.join(history.by)}" if history.by else ""
