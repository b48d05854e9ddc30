"""How often the anomaly checks hold back an ordinary publication, and how often a planted incident.

Each replay is judged twice: as a raw table, by its loads, and as a model is, by its whole profile. The tables are read
by Rowcall's own SQL, but no dbt runs. An ordinary publication that is held back is accepted, as a person would.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from benchmarks import replays
from benchmarks.measure import Bench
from benchmarks.replays import Replay
from rowcall.anomalies.judging import judge
from rowcall.anomalies.profile import PUBLICATIONS_NEEDED, Profile
from rowcall.anomalies.reading import Arrivals, Look, read_all
from rowcall.anomalies.series import Grade
from rowcall.warehouse.local import LocalSession, local_session

_INCIDENTS_EVERY = 7
_FEWEST_ROWS = 20
"""The least that a table has, and five the least that a delivery has, for an incident to be planted in it."""


@dataclass
class _Table:
    db: LocalSession
    replay: Replay
    is_raw: bool
    profile: Profile

    def deliver(self, number: int, select: str = "*", rows: str = "delivered") -> None:
        own = f"timestamp '{datetime(2024, 1, 1) + timedelta(number)}', '{number}.csv', 1, false"
        self.db.execute(f"insert into replayed select {select}, {own} from {rows}")

    def judge(self, accepted: Iterable[str] = ()) -> tuple[set[str], set[str], Profile]:
        """Gives the checks that find a gross change, and those that find a mild one."""
        look = Look(self.db, "replayed", self.db.query_types("replayed"))
        if self.is_raw:
            look.arrivals, look.words = (
                Arrivals("replayed", "_fivetran_synced", self.profile.newest, True),
                self.profile.words,
            )
        found, after = judge(self.profile, read_all(self.db, [look])[0], is_source=self.is_raw, accepted=set(accepted))
        return *({a.check for a in found if a.grade == grade} for grade in (Grade.GROSS, Grade.MILD)), after

    def incidents(self, number: int, stored: int, delivered: int) -> Iterator[str]:
        """Leaves the table with one incident after the other."""
        amount, required = self.replay.amount, self.replay.required
        changes = {"a column goes NULL": f"* replace (null as {required})"}
        if amount:
            changes["amounts in cents"] = f"* replace ({amount} * 100 as {amount})"
            changes["amounts in thousands"] = f"* replace ({amount} / 1000 as {amount})"
        for name in [
            *(changes if delivered >= 5 else ()),
            *(("most rows gone", "rows doubled") if stored >= _FEWEST_ROWS else ()),
        ]:
            self.db.execute("begin")
            self.arrive(number, changes.get(name, "*"))
            if name == "most rows gone":
                self.db.execute("update replayed set _fivetran_deleted = true where rowid % 10 > 0")
            elif name == "rows doubled":
                live = "(from replayed where not _fivetran_deleted)"
                self.deliver(number, "* exclude (_fivetran_synced, _file, _line, _fivetran_deleted)", live)
            yield name
            self.db.execute("rollback")

    def arrive(self, number: int, select: str = "*") -> None:
        if self.replay.starts_anew(number):
            self.db.execute("delete from replayed")
        self.deliver(number, select)


def replay(each: Replay, *, is_raw: bool) -> Counter[str]:
    counts = Counter[str]()
    with local_session() as db:
        db.connection.register("given", each.rows)
        db.execute("create temp table every as from given")
        own = "null::timestamp _fivetran_synced, '' _file, 1 _line, false _fivetran_deleted"
        db.execute(f"create temp table replayed as select * exclude delivery, {own} from every limit 0")
        for name in filter(None, [each.amount]):
            db.execute(f"alter table replayed alter {name} type double")
        table = _Table(db, each, is_raw, Profile("replayed"))
        for number, delivered in db.rows("select delivery, count(*) from every group by 1 order by 1"):
            db.execute(
                "create or replace temp view delivered as"
                f" select * exclude delivery from every where delivery = {number}"
            )
            has_history = number > PUBLICATIONS_NEEDED
            if has_history and number % _INCIDENTS_EVERY == 0:
                for incident in table.incidents(number, table.profile.rows or 0, delivered):
                    counts.update([incident, *([f"held: {incident}"] if table.judge()[0] else [])])
            table.arrive(number)
            gross, mild, after = table.judge()
            table.profile = table.judge(gross)[2] if gross and has_history else after
            if has_history:
                counts.update(ordinary=1, held=bool(gross), warned=bool(mild and not gross))
    return counts


def anomalies(_: Bench | None = None) -> None:
    """`BENCH_SERIES=tuning` replays the series on which the thresholds were set."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for each in replays.for_tuning() if os.environ.get("BENCH_SERIES") == "tuning" else replays.held_out():
        found = replay(each, is_raw=True) + replay(each, is_raw=False)
        totals[each.name] += found
    totals["All"] = sum(totals.values(), Counter())
    print("\n| Series | Ordinary | Held back | Warned of | Incidents | Held back |\n|---|---|---|---|---|---|")
    kinds = [name.removeprefix("held: ") for name in totals["All"] if name.startswith("held: ")]
    for name, counts in totals.items():
        planted, caught = sum(counts[kind] for kind in kinds), sum(counts[f"held: {kind}"] for kind in kinds)
        cells = [f"{count:,}" for count in (counts["ordinary"], counts["held"], counts["warned"], planted)]
        print(f"| {name} | {' | '.join(cells)} | {caught / planted:.1%} |")
    print("; ".join(f"{kind}: {totals['All'][f'held: {kind}'] / totals['All'][kind]:.0%}" for kind in kinds))
