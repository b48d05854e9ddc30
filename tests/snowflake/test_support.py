"""The support pipeline and the audit on Snowflake, against the same on DuckDB."""

import pytest

from rowcall.demo.support import write_samples
from rowcall.lineage.columns import Lineage
from rowcall.operations.report.page import write_report
from tests.support.examples import example
from tests.support.faults import PLANTED, plant

pytestmark = [pytest.mark.snowflake, pytest.mark.extended]

QUERIES = (
    "select * from support.fct_tickets order by ticket_id",
    "select queue, priority, ticket_type, tickets, sla_breaches, cast(sla_breach_rate as decimal(5, 4))"
    " from support.fct_ticket_metrics order by 1, 2, 3",
    *(f"select * from support.dim_{name} order by 1" for name in ("customers", "agents", "products")),
)


@pytest.mark.slow
def test_support_publishes_the_same_rows_and_findings_as_on_duckdb(tmp_path, snowflake):
    local = example(tmp_path / "local", "support")
    remote = snowflake.use(example(tmp_path / "remote", "support"))
    results = []
    for project in (local, remote):
        write_samples(project.root / "landing/support", tickets=40, customers=10)
        project.write("landing/support/products-2.csv", "product_id,name,category,price\n7,Cable,Hardware,ask us\n")
        assert not project.load("support").failures
        report = project.build()
        assert not report.failures
        with project.warehouse.read() as db:
            [trace] = Lineage(db, project.settings).of("fct_tickets.sla_hours")
            results.append(([db.rows(query) for query in QUERIES], report.findings, trace))
    assert results[0] == results[1]
    tables, findings, trace = results[1]
    assert len(tables[0]) == 40 and trace.ends()[0].table == "raw_support.sla_policies"
    assert [f.samples for f in findings] == ["Examples: 'ask us'."]


def test_the_planted_faults_are_found_and_reported(project, snowflake):
    report = plant(snowflake.use(project)).build()
    assert [(f.check, f.subject, f.severity) for f in report.findings] == PLANTED
    page = write_report(project.settings).read_text()
    assert "held back · 3 rows" in page and "&lt;script&gt;" in page
