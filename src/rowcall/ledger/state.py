"""Single values in the ledger: its format, its random id, its clock and the like."""

from datetime import UTC, datetime, timedelta

from rowcall.ledger.records import is_among
from rowcall.warehouse.interface import Sql


def utc_now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def get_state(db: Sql, name: str) -> str | None:
    value: str | None = db.cached("state").value("select value from rowcall.state where name = ?", [name])
    return value


def set_state(db: Sql, name: str, value: str) -> None:
    if not db.cached("state").execute("update rowcall.state set value = ? where name = ?", [value, name]):
        db.cached("state").execute("insert into rowcall.state (name, value) values (?, ?)", [name, value])


def delete_state(db: Sql, *names: str) -> None:
    db.cached("state").execute(f"delete from rowcall.state where {is_among('name', names)}", names)


def tick(db: Sql) -> datetime:
    """The time of this commit: later than every one before it, even if this machine's clock is behind."""
    now = utc_now()
    if last := get_state(db, "clock"):
        now = max(now, datetime.fromisoformat(last) + timedelta(microseconds=1))
    set_state(db, "clock", now.isoformat())
    return now


def names_with_state(db: Sql, value: str) -> set[str]:
    return {name for (name,) in db.cached("state").rows("select name from rowcall.state where value = ?", [value])}


def states_with_prefix(db: Sql, prefix: str) -> dict[str, str]:
    """The values by their names, less the prefix."""
    rows = db.cached("state").rows(
        f"select name, value from rowcall.state where left(name, {len(prefix)}) = ? order by 1", [prefix]
    )
    return {name.removeprefix(prefix): value for name, value in rows}
