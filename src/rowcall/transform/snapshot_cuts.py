"""Takes runs out of a copy of a snapshot, by the times in its rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from rowcall.core.names import SYNCED
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Node
from rowcall.warehouse.interface import Session


@dataclass(frozen=True)
class SnapshotCut:
    dropped: int
    apply: Callable[[Relation], None]
    """Changes a copy of the snapshot."""


class SnapshotRows:
    def __init__(self, db: Session, rows: Relation, node: Node) -> None:
        assert node.snapshot
        self._db, self._rows, self._settings, self._key = db, rows, node.snapshot, ", ".join(node.unique_key)
        self._meta = dict(node.snapshot.meta_columns)
        self._id, self._from, self._to = (
            db.column(rows, self._meta[name]) for name in ("dbt_scd_id", "dbt_valid_from", "dbt_valid_to")
        )
        self._open = node.snapshot.valid_to_current or "null"
        self.is_dated_by_its_runs = node.snapshot.is_dated_by_its_runs

    @property
    def is_dated_by_arrival(self) -> bool:
        """Whether a version that came after a moment is dated after it."""
        return self.is_dated_by_its_runs or str(self._settings.updated_at).lower() == SYNCED

    def as_before(self, moment: datetime) -> SnapshotCut:
        db, is_later = self._db, self._is_since(self._from, moment)

        def apply(copy: Relation) -> None:
            db.execute(f"delete from {db.name(copy)} where {is_later}")
            db.execute(f"update {db.name(copy)} set {self._to} = {self._open} where {self._is_since(self._to, moment)}")

        return SnapshotCut(self.count(is_later), apply)

    def without_first_runs(self, moments: Sequence[datetime]) -> SnapshotCut | None:
        """The first run that changed anything after each moment. None if there has been none."""
        db, name = self._db, self._db.name(self._rows)
        ends = f"select {self._to} from {name} where {self._to} is distinct from {self._open}"
        times = f"(select {self._from} as run from {name} union {ends}) as times"
        firsts = {db.value(f"select min(run) from {times} where {self._is_since('run', m)}") for m in moments}
        runs = [db.cast(f"'{at}'", "timestamptz" if at.tzinfo else "timestamp") for at in sorted(firsts - {None})]

        def apply(copy: Relation) -> None:
            for run in runs:
                self._take_out(db.name(copy), run)

        return SnapshotCut(self.count(f"{self._from} in ({', '.join(runs)})"), apply) if runs else None

    def _take_out(self, copy: str, run: str) -> None:
        """What the run ended lasts until its key's next change. If that only set it right again, the two are one."""
        db, id, start, end, key = self._db, self._id, self._from, self._to, self._key

        def following(value: str) -> str:
            return f"lead({value}) over (partition by {key} order by {start})"

        new_end = (
            f"case when {following(start)} = {run} then {following(end)}"
            f" else coalesce({following(start)}, {self._open}) end"
        )
        its = f"t.{id} = n.found and t.{start} = n.s"
        bounds = f"select {id} as found, {start} as s, {new_end} as new_end from {copy}"
        db.execute(db.update_from(copy, f"{end} = n.new_end", bounds, f"{its} and t.{end} = {run}"))
        db.execute(f"delete from {copy} where {start} = {run}")
        is_alike = " and ".join(f"({column} is not distinct from {following(column)})" for column in self._compared)
        pairs = (
            f"select {id} as found, {start} as s, {following(end)} as new_end from {copy}"
            f" qualify {start} < {run} and {end} > {run} and {end} = {following(start)} and {is_alike}"
        )
        db.execute(db.update_from(copy, f"{end} = n.new_end", pairs, its))
        covered = (
            f"select {id} as found, {start} as s from {copy} qualify {start} > {run}"
            f" and lag({start}) over (partition by {key} order by {start}) is not null"
            f" and {end} is not distinct from lag({end}) over (partition by {key} order by {start})"
        )
        db.execute(f"delete from {copy} as t where exists (select 1 from ({covered}) as n where {its})")

    @property
    def _compared(self) -> list[str]:
        """The columns in which a change makes a new version."""
        columns, given = self._db.columns(self._rows), self._settings.check_cols
        own = [self._db.column(self._rows, name) for name in columns if name not in self._meta.values()]
        is_deleted = [self._db.column(self._rows, name) for name in columns if name == self._meta["dbt_is_deleted"]]
        return [*(own if given is None else given), *is_deleted]

    def _is_since(self, column: str, moment: datetime) -> str:
        """A run's time is in the zone in which dbt works."""
        db = self._db
        if not self.is_dated_by_its_runs:
            return f"{db.cast(column, 'timestamp')} >= {db.timestamp(moment)}"
        time = db.with_zone(column, db.columns(self._rows)[self._meta["dbt_valid_from"]])
        return f"{time} >= {db.cast(repr(f'{moment}+00:00'), 'timestamptz')}"

    def count(self, condition: str = "true") -> int:
        return int(self._db.value(f"select count(*) from {self._db.name(self._rows)} where {condition}"))
