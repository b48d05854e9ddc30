"""Takes a file's rows out of a raw table, and gives each of their keys to the row that then wins.

Every row that a file has brought is in the raw table or among the overruled ones, so the winner is found in the two.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime

import pyarrow as pa

from rowcall.core.names import DELETED, FILE, LINE, MODIFIED, SYNCED
from rowcall.raw.erased import without_erased
from rowcall.raw.overruled import OVERRULED_AT, OVERWRITTEN_AT, OverruledRows, is_delivered, is_marked_sql
from rowcall.sources.files.unload.outcome import Outcome
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.spool import Spool

NO_TAG = datetime(9000, 1, 1)
"""Stands for NULL in `OVERWRITTEN_AT`: the path's present version, which is its newest."""
_VERSIONS = {"file": "text", "role": "text", "tag": "timestamp", "row_time": "timestamp", "true_time": "timestamp"}


@contextmanager
def prepare_rows(db: Loading, outcome: Outcome, kept: OverruledRows) -> Iterator["Rows"]:
    """Runs DDL."""
    with ExitStack() as stack:
        spool = stack.enter_context(closing(Spool(pa.Table.from_pylist(_versions(outcome)))))
        yield Rows(db, outcome, kept, stack.enter_context(db.temp_table(spool, _VERSIONS)))


def _versions(outcome: Outcome) -> list[dict[str, object]]:
    """What the SQL needs to know of each file. One that `stays` has the path of one that `goes`."""
    rows: list[tuple[str, str, datetime, datetime, datetime]] = []
    gone = [version for version in outcome.gone if version.entry.status != "refused"]
    for path in sorted({version.entry.file for version in gone}):
        for version in (v for v in outcome.records.versions(path) if v.entry.status != "refused"):
            tag = version.overwritten_at or NO_TAG
            role = "goes" if version in gone else "is uncovered" if tag == outcome.tag_of(path) else "stays"
            rows.append((path, role, tag, outcome.row_time(version), version.entry.content_modified))
    rows += [(path, "returns", NO_TAG, NO_TAG, NO_TAG) for path in outcome.returning]
    rows += [(path, "stands", NO_TAG, NO_TAG, NO_TAG) for path in outcome.standing]
    return [dict(zip(_VERSIONS, row, strict=True)) for row in rows]


class Rows:
    """In its SQL, `t` is a row of the raw table and `k` a kept one."""

    def __init__(self, db: Loading, outcome: Outcome, kept: OverruledRows, versions: str) -> None:
        self._db, self._kept, self._versions, self._table = db, kept, versions, outcome.table
        self._raw, self._columns = db.name(kept.raw), db.columns(kept.raw)
        self._key = [db.quote(name) for name in outcome.table.identity]
        self._file, self._modified, self._tag = map(db.quote, (FILE, MODIFIED, OVERWRITTEN_AT))
        self._is_merge = outcome.table.settings.mode == "merge"

    def apply(self, now: datetime) -> None:
        """Runs no DDL. No row may have been kept at `now` before."""
        db, kept, at = self._db, self._kept, self._db.quote(OVERRULED_AT)
        moment = db.timestamp(now)
        self._drop_kept_rows()
        self._uncover()
        returning = f"select {self._keys('k')} from {kept.name} as k where {self._is_returning}"
        leaving = f"select {self._keys('t')} from {self._raw} as t where {self._must_leave}"
        open_keys = f"({returning} union {leaving})"
        # The stored rows of those keys wait among the kept ones, so that one query can choose from all.
        kept.add_stored(f"{self._raw} as t where {self._has_key('t', open_keys)} and not {self._is_unloaded}", now)
        waiting = f"select {self._keys('k')} from {kept.name} as k where k.{at} = {moment}"
        self._keep_keys_of_unloaded_rows(now)
        open_keys = f"({returning} union {waiting})"
        db.execute(f"delete from {self._raw} as t where {self._has_key('t', open_keys)}")
        self._insert_winners(open_keys, moment)
        is_spent = f"k.{self._file} is null or not {is_delivered(db, 'k', self._columns)}"
        db.execute(f"delete from {kept.name} as k where k.{at} = {moment} and ({is_spent})")

    def came_with_unloaded(self, row: str) -> str:
        """SQL for whether a row has the path and the time of an unloaded file."""
        return self._is(row, ["goes"], row_time=f"{row}.{self._modified}")

    def _keep_keys_of_unloaded_rows(self, now: datetime) -> None:
        """Marks them as open, with a row that is of no file and so never wins."""
        names = [name for name in self._table.identity if name != FILE]
        if FILE in self._table.identity:  # Such a key has a rival only at its own path, which is `returning`.
            self._db.execute(f"delete from {self._raw} as t where {self._is_unloaded}")
        else:
            values = {name: f"t.{self._db.quote(name)}" for name in names}
            self._kept.add(values, f"{self._raw} as t where {self._is_unloaded}", now)

    def _drop_kept_rows(self) -> None:
        tag = f"coalesce(k.{self._tag}, {self._no_tag})"
        if self._is_merge:  # A version's rows can be overruled long after its path was overwritten.
            time = f"k.{self._modified}"
            is_anothers = self._is("k", ["stays", "is uncovered"], row_time=time, tag=tag)
            condition = f"{self._is('k', ['goes'], row_time=time)} and not {is_anothers}"
        else:
            condition = self._is("k", ["goes"], tag=tag)
        self._db.execute(f"delete from {self._kept.name} as k where {condition}")

    def _uncover(self) -> None:
        """The rows of an earlier version become those of its path, with the age that they first had."""
        modified = f"case when k.{self._modified} = v.row_time then v.true_time else k.{self._modified} end"
        self._db.execute(
            f"update {self._kept.name} as k set {self._tag} = null, {self._modified} = {modified}"
            f" from {self._versions} as v where v.role = 'is uncovered' and v.file = k.{self._file}"
            f" and v.tag = k.{self._tag}"
        )

    def _insert_winners(self, open_keys: str, now: str) -> None:
        db, deleted = self._db, self._db.quote(DELETED)
        counts = f"{self._is('k', ['stands'])} and {is_delivered(db, 'k', self._columns)}"
        counts += "" if self._is_merge else f" and k.{self._tag} is null"
        rivals = (
            f"select k.*, case when {counts} then 1 else 0 end as is_counted from {self._kept.name} as k"
            f" where k.{self._file} is not null and {self._has_key('k', open_keys)}"
        )
        age = [f"case when {'true' if self._is_merge else 'is_counted = 0'} then {self._modified} end"]
        order = [
            "is_counted",
            *(age if self._table.goes_by_time else []),
            self._file,
            f"coalesce({self._tag}, {self._no_tag})",
            *(self._modified, db.quote(LINE), db.quote(OVERRULED_AT)),
        ]
        place = f"row_number() over (partition by {', '.join(self._key)} order by {' desc, '.join(order)} desc)"
        is_marked = is_marked_sql(db, "w", self._columns)
        values = {name: db.quote(name) for name in self._columns} | {
            DELETED: f"is_counted = 0 or {is_marked}",
            SYNCED: f"case when is_counted = 0 and not {deleted} then {now} else {db.quote(SYNCED)} end",
        }
        winners = f"(select * from ({rivals}) as r qualify {place} = 1)"
        db.execute(
            f"insert into {self._raw} ({', '.join(map(db.quote, values))}) select {', '.join(values.values())}"
            f" from {without_erased(db, self._kept.raw, winners, self._columns)} as w"
        )

    @property
    def _is_unloaded(self) -> str:
        """Outside `merge`, the live rows of a path are those of its present version, whatever their time."""
        at_its_time = self.came_with_unloaded("t")
        if self._is_merge:
            return at_its_time
        is_present = self._is("t", ["goes"], tag=self._no_tag)
        return f"(case when {is_delivered(self._db, 't', self._columns)} then {is_present} else {at_its_time} end)"

    @property
    def _must_leave(self) -> str:
        if self._table.settings.mode != "replace":
            return self._is_unloaded
        return f"({self._is_unloaded} or (not t.{self._db.quote(DELETED)} and not {self._is('t', ['stands'])}))"

    @property
    def _is_returning(self) -> str:
        """Also the earlier rows of an unloaded path, which may have to stand as deleted ones."""
        return self._is("k", ["returns", "goes"])

    @property
    def _no_tag(self) -> str:
        return self._db.timestamp(NO_TAG)

    def _is(self, row: str, roles: Sequence[str], **equal: str) -> str:
        """Whether the row is of a version in one of these roles. Snowflake takes a correlated query in few places."""
        equal, among = {"file": f"{row}.{self._file}", **equal}, ", ".join(f"'{role}'" for role in roles)
        versions = f"select {', '.join(equal)} from {self._versions} where role in ({among})"
        return self._db.is_among({value: _VERSIONS[name] for name, value in equal.items()}, versions)

    def _keys(self, row: str) -> str:
        return ", ".join(f"{row}.{column}" for column in self._key)

    def _has_key(self, row: str, keys: str) -> str:
        return f"exists (select 1 from {keys} as o where {' and '.join(f'o.{c} = {row}.{c}' for c in self._key)})"
