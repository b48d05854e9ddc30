"""Old entries are summed up, and nothing that is read from them changes."""

from datetime import timedelta

import pytest

from rowcall.core.relation import Relation
from rowcall.ledger.builds import last_build
from rowcall.ledger.calls import total_spent
from rowcall.ledger.loads import TableLoad, record_loads, total_loads
from rowcall.ledger.retention import has_old_entries, sum_up_old_entries
from rowcall.ledger.state import utc_now
from rowcall.warehouse.change import Counts


@pytest.mark.parametrize("kind", ["duckdb", pytest.param("snowflake", marks=[pytest.mark.snowflake, pytest.mark.slow])])
def test_totals_stay_and_so_does_each_load_of_files(kind, project, request):
    if kind == "snowflake":
        request.getfixturevalue("snowflake").use(project)

    def totals():
        counts = [name for name in db.columns(Relation("rowcall", "loads")) if name.startswith("rows_")]
        sums = db.rows(f"select {', '.join(f'sum({name})' for name in counts)} from rowcall.loads")
        return sums, total_loads(db), total_spent(db, "e"), last_build(db)

    with project.warehouse.write() as db:
        assert not has_old_entries(db)
        db.insert(Relation("rowcall", "postgres_positions"), [{"source": "app"}])
        for days in (400, 40, 35, 29, 28):
            at = utc_now() - timedelta(days=days)
            for source, table in (("app", "a"), ("app", "b"), ("files", "c")):
                load = TableLoad(Relation("raw", table), 0, days, 1, Counts(1, 2, 3, 4, 5), rows_overruled=6)
                record_loads(db, source, [load], at)
            call = {"enrichment": "e", "reserved_at": at, "ended_at": at, "calls": 2, "tokens": days}
            db.insert(Relation("rowcall", "calls"), [call])
            db.insert(Relation("rowcall", "builds"), [{"started_at": at, "finished_at": at, "failures": 1}])
        before = totals()
        assert has_old_entries(db)
        sum_up_old_entries(db)
        assert not has_old_entries(db)
        assert totals() == before
        counts = "select table_name, count(*) from rowcall.loads group by 1 order by 1"
        assert db.rows(counts) == [("a", 3), ("b", 3), ("c", 5)]
        assert db.rows("select count(*), sum(failures) from rowcall.builds") == [(3, 5)]
        assert db.value("select count(*) from rowcall.calls") == 3
