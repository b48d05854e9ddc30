"""`trace` agrees with the truth, found by building random models again without a row."""

import pytest

from rowcall.operations.trace.run import trace_rows
from tests.support.project import TestProject, seeds
from tests.trace.random_models import ROWS, TABLES, World

pytestmark = pytest.mark.extended
EVERY_ROW = [(table, id) for table in TABLES for id in range(1, ROWS + 1)]


@pytest.fixture(scope="module", params=seeds(8))
def built(request, tmp_path_factory):
    world, project = World(request.param), TestProject(tmp_path_factory.mktemp("trace") / "random")
    world.add_models(14)
    columns = {"id": "integer", "k": "integer", "g": "text", "v": "integer", "w": "integer"}
    tables = {name: {"files": f"{name}.csv", "columns": columns} for name in TABLES}
    source = {"url": "landing", "quiet_period": "0s", "tables": tables}
    project.configure(sources={"s": source}, audit={"mode": "warn"})
    for name, rows in world.rows.items():
        lines = (",".join("" if value is None else str(value) for value in row) for row in [columns, *rows])
        project.write(f"landing/{name}.csv", "\n".join([*lines, ""]))
    project.write("dbt/models/sources.yml", "sources: [{name: s, schema: raw_s, tables: [{name: a}, {name: b}]}]")
    for name in world.models:
        kind = world.random.choice(["table", "table", "view", "ephemeral", "incremental"])
        project.write(
            f"dbt/models/intermediate/{name}.sql", f"{{{{ config(materialized='{kind}') }}}} {world.model_sql(name)}"
        )
    assert not project.load("s").failures
    assert not project.build().failures
    with project.warehouse.read() as db:
        settings = project.settings
        yield world, lambda name, **where: trace_rows(db, settings, name, list(where.items())).steps


def test_forward_a_row_is_in_the_models_that_change_without_it_and_lost_at_the_clause_that_drops_it(built):
    world, trace = built
    found, lost = 0, 0
    for row in EVERY_ROW:
        first, *steps = trace(f"s.{row[0]}", id=str(row[1]))
        assert (first.file, first.line) == (f"{row[0]}.csv", row[1] + 1)
        for name, query in world.models.items():
            own, why = [step for step in steps if step.table == name], (row, name, query.sql)
            if any("tie" in (step.note or "") or "is downstream of" in (step.note or "") for step in own):
                continue
            assert {step.rows for step in own} | {0} == {world.count(name, row), 0}, (*why, own)
            blamed = {step.lost_at.replace("raw_s.", "") for step in own if step.lost_at}
            flows = [(c, *(world.vanishing(sql, row).total() for sql in (c.before, c.after))) for c in query.clauses]
            assert blamed <= {c.text for c, before, after in flows if before > after or (c.is_join and before)}, why
            if not world.count(name, row):
                assert blamed >= {c.text for c, before, after in flows if before and not after}, why
            found, lost = found + bool(world.count(name, row)), lost + bool(blamed)
    assert found > 20 and lost > 5


def test_backward_a_model_s_rows_come_from_the_lines_without_which_they_change(built):
    world, trace = built
    followed = 0
    for name, query in world.models.items():
        vanishing = {row: world.vanishing(query.sql, row) for row in EVERY_ROW}
        for k in sorted({each[0] for rows in vanishing.values() for each in rows}, key=str)[-2:]:
            steps = trace(name, k="" if k is None else str(k))
            if any(step.status == "not followed" and "tie" in step.note for step in steps):
                continue
            truth = {
                (f"{table}.csv", id + 1) for (table, id), rows in vanishing.items() if any(r[0] == k for r in rows)
            }
            assert {(step.file, step.line) for step in steps if step.file} == truth, (name, k, query.sql, steps)
            followed += 1
    assert followed > 5
