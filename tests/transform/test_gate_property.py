"""Good and bad rows, edits, dbt by hand and kills, in a seeded order. Readers only ever get what has passed.

GATE_SEEDS sets the number of orders.
"""

import os
import random
from itertools import count

import pytest

from rowcall.transform.passthrough import run_dbt
from tests.support.adopted import Adopted, config
from tests.support.cut_off import cut_off
from tests.support.project import seeds

pytestmark = pytest.mark.extended
TABLE = config(materialized="table")
PRICED = TABLE + "select id, amount * FACTOR as amount from source(orders)"
FILES = {
    "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]",
    "models/staging/priced.sql": PRICED.replace("FACTOR", "1"),
    "snapshots/past.sql": "{% snapshot past %}"
    + config(unique_key="id", strategy="check", check_cols="all")
    + "select * from ref(priced) {% endsnapshot %}",
    "models/log.sql": config(materialized="incremental")
    + "select * from ref(priced) {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}",
    "models/shown.sql": "select * from ref(priced)",
    "models/ids.sql": TABLE + "select id from source(orders)",
    # It reads a later layer, so dbt runs it only after the snapshot.
    "models/tests.yml": "models: [{name: priced, data_tests: [positive]}]",
    "tests/generic/positive.sql": "{% test positive(model) %}"
    "select * from {{ model }} join ref(ids) using (id) where amount <= 0 {% endtest %}",
}
STEPS = ["good row", "bad row", "edit", "bad edit", "plain dbt", "rowcall dbt", "kill", "kill"]


@pytest.mark.parametrize("seed", seeds(int(os.environ.get("GATE_SEEDS", 2))))
def test_all_that_is_published_has_passed_and_no_history_holds_a_failed_build(seed, tmp_path):
    chance, ids, factor = random.Random(seed), count(2), 1
    project = Adopted(tmp_path, FILES)
    project.sql("create schema raw; create table raw.orders as select 1 as id, 1 as amount")
    assert project.dbt("build")
    passed, history, logged = [(1, 1)], {(1, 1)}, [(1, 1)]

    def rows(table):
        return project.sql(f"select id, amount from {table} order by all")

    if chance.random() < 0.5:
        cut_off(project.build, chance.randint(1, 12))
    assert not project.build().failures
    for step in chance.sample(STEPS, len(STEPS)):
        if step == "kill":
            step = chance.choice(["good row", "bad row"]) + ", kill"
        if step.startswith("good") or step == "edit":
            project.sql("delete from raw.orders where amount < 0")
            factor = abs(factor) + (step == "edit")
        factor = -abs(factor) if step == "bad edit" else factor
        id = next(ids)
        project.sql(f"insert into raw.orders values ({id}, {-id if step.startswith('bad row') else id})")
        if step.endswith("dbt"):
            project.edit("models/staging/priced.sql", PRICED.replace("FACTOR", "1000"))
            command = ["build", "--exclude-resource-type", "test", "--log-level", "none"]
            assert project.dbt(*command[:3]) if step == "plain dbt" else run_dbt(project.settings, command) == 0
        project.edit("models/staging/priced.sql", PRICED.replace("FACTOR", str(factor)))

        now = [(id, amount * factor) for id, amount in rows("raw.orders")]
        is_good, before = all(amount > 0 for _, amount in now), (passed, set(history), logged)
        if is_good:
            passed, logged = now, logged + [row for row in now if row[0] > logged[-1][0]]
            history.update(now)
        if step.endswith("kill"):
            cut_off(project.build, chance.randint(1, 22))
            assert rows("priced") in (before[0], passed) and set(rows("past")) in (before[1], history), step
        assert bool(project.build().failures) != is_good, step
        assert (rows("priced"), rows("shown"), rows("log")) == (passed, passed, logged), step
        for snapshot in ("past", "rowcall_work_main.past"):
            assert rows(snapshot) == sorted(history), step
