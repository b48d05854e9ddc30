"""What counts as unusual, without dbt."""

import pytest

from benchmarks import replays
from benchmarks.anomalies import replay
from rowcall.anomalies.judging import judge
from rowcall.anomalies.profile import Profile, Reading, Suspect
from rowcall.anomalies.reading import Look, read_all
from rowcall.anomalies.series import Grade
from rowcall.warehouse.local import local_session
from tests.support.project import needs_data

STEADY, GROWING = [1000, 1010, 990] * 4, list(range(100, 1300, 100))
WEEKS, MONTH = [500, 520, 480, 510, 490, 100, 90] * 2, list(range(100, 3100, 100))


@pytest.mark.parametrize(
    ("counts", "grade"),
    [
        ([*STEADY, 100], Grade.GROSS),
        ([*STEADY, 0], Grade.GROSS),
        ([*STEADY, 2000], Grade.GROSS),
        ([*STEADY, 750], Grade.MILD),
        ([*STEADY, 1400], Grade.MILD),
        ([*STEADY, 100, 1000], None),
        ([*STEADY, 3000, 1000], None),
        ([*STEADY, 100, *STEADY, 100], Grade.GROSS),
        ([*GROWING, 1300], None),
        ([*GROWING, 2500], Grade.GROSS),
        ([2**n for n in range(4, 9)] + [380], None),
        ([*WEEKS, 500], None),
        ([*WEEKS, 500, 110], Grade.BY_DESIGN),
        ([*WEEKS, 500, 0], Grade.GROSS),
        ([*MONTH, *MONTH, 100], Grade.BY_DESIGN),
        ([*MONTH, *range(100, 3100, 10), 100], Grade.BY_DESIGN),
        ([*MONTH, *MONTH[:10], 100], Grade.GROSS),
        ([8, 9, 7] * 4 + [2], None),
    ],
)
def test_a_row_count_is_judged_by_the_tables_own_past(counts, grade):
    profile = Profile("t")
    for rows in counts:
        found, profile = judge(profile, Reading(rows), is_source=False)
    assert [anomaly.grade for anomaly in found] == ([grade] if grade else [])


def test_a_table_that_is_held_back_for_lost_rows_stays_so_while_it_grows():
    profile = Profile("t")
    for rows in GROWING:
        profile = judge(profile, Reading(rows), is_source=False)[1]
    profile.suspects = [Suspect("loss", "", 1, 700)]
    assert [anomaly.grade for anomaly in judge(profile, Reading(800), is_source=False)[0]] == [Grade.GROSS]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("update t set amount = amount * 100 where id % 20 = 0", [("sizes", "amount", Grade.GROSS)]),
        ("update t set amount = amount * 1.05", []),
        ("update t set city = null", [("nulls", "city", Grade.GROSS)]),
        ("update t set city = null where id < 10", []),
        ("insert into t select -id, amount * 3, city from t limit 200", [("sizes", "amount", Grade.MILD)]),
        ("insert into t select -id, 0, city from t limit 200", [("zeros", "amount", Grade.MILD)]),
        ("insert into t select id * 1000000, amount, city from t limit 200", []),
        ("insert into t values (-1, 1e9, 'Nice')", []),
        ("insert into t values (-1, 'nan', 'a'), (-2, 'inf', 'a'), (-3, -1e308, 'a'), (-4, 1e-320, 'a')", []),
    ],
)
def test_the_rows_that_changed_are_told_from_two_profiles_of_the_whole_table(change, expected):
    profile = Profile("t")
    with local_session() as db:
        db.execute("create temp table t (id bigint, amount double, city text)")
        more = "insert into t select range, 10 + range % 17, 'Lyon' from range({}, {} + 200)"
        for statement in [*(more.format(n * 200, n * 200) for n in range(10)), change]:
            db.execute(statement)
            found, profile = judge(profile, read_all(db, [Look(db, "t", db.query_types("t"))])[0], is_source=False)
    assert [(anomaly.figure, anomaly.column, anomaly.grade) for anomaly in found] == expected


@needs_data
@pytest.mark.extended
@pytest.mark.parametrize("is_raw", [True, False])
def test_of_chinooks_invoices_by_month_only_planted_incidents_are_held_back(is_raw):
    counts = replay(next(replays.chinook()), is_raw=is_raw)
    caught = {name.removeprefix("held: "): count for name, count in counts.items() if name.startswith("held: ")}
    assert (counts["ordinary"], counts["held"], len(caught)) == (50, 0, 5)
    assert sum(caught.values()) >= 0.9 * sum(counts[name] for name in caught)
