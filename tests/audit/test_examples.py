"""The support pipeline, and what the audit says of the examples."""

import csv
import os
from contextlib import ExitStack

import pytest

from rowcall.core.errors import SettingsError
from rowcall.demo import films, movielens, support
from rowcall.demo.example import Workspace
from tests.support.examples import example
from tests.support.project import DATA, needs_data

pytestmark = pytest.mark.extended


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def check_tickets(project, folder):
    """Against the files themselves."""
    tiers = {row["customer_id"]: row["tier"] for row in read(folder / "customers.csv")}
    hours = {(row["tier"], row["priority"]): int(row["resolution_hours"]) for row in read(folder / "sla_policies.csv")}
    expected = sorted(
        (int(t["ticket_id"]), hours[tiers[t["customer_id"]], t["priority"]]) for t in read(folder / "tickets.csv")
    )
    joined = project.rows(
        "select ticket_id, sla_hours from support.fct_tickets join support.dim_customers using (customer_id)"
        " join support.dim_agents using (agent_id) join support.dim_products using (product_id) order by 1"
    )
    assert joined == expected
    return len(joined)


def test_the_samples_get_one_true_finding_and_a_ticket_is_never_lost_in_silence(tmp_path):
    project = example(tmp_path, "support", "movielens", "films")
    folder = support.write_samples(tmp_path / "landing/support", tickets=300, customers=40)
    movielens.write_samples(tmp_path / "landing/movielens", users=5)
    films.write_sample(tmp_path / "landing/films", films=20)
    for source in ("support", "movielens", "films"):
        assert not project.load(source).failures
    report = project.build()
    assert not report.failures
    assert [(f.check, f.subject, f.samples) for f in report.findings] == [
        ("cast_loses_values", "stg_films__films", "Examples: 'PG'.")
    ]
    assert check_tickets(project, folder) == 300
    breached = "select count(*) from support.fct_tickets where resolved_at > created_at + to_hours(sla_hours::bigint)"
    assert project.value("select sum(sla_breaches) from support.fct_ticket_metrics") == project.value(breached) > 0

    header = (folder / "tickets.csv").read_text().partition("\n")[0]
    project.write("landing/support/tickets-2.csv", f"{header}\n301,9999,1,1,yesterday,,s,b,a,Request,Q,low,en,,\n")
    project.load("support")
    report = project.build()
    assert {error.subject for error in report.errors} >= {"every_ticket_has_an_sla_policy"}
    assert [(f.subject, f.samples) for f in report.new_findings] == [("stg_support__tickets", "Examples: 'yesterday'.")]
    assert project.rows("select (select count(*) from marts.fct_tickets), count(*) from support.fct_tickets") == [
        (301, 300)
    ]


@needs_data
def test_every_real_ticket_comes_through_azure_with_the_sla_of_its_customers_tier(tmp_path):
    project, scratch = example(tmp_path / "project", "support"), tmp_path / "scratch"
    scratch.mkdir()
    with ExitStack() as stack:
        prepared = support.prepare(Workspace(project.root, scratch, DATA, stack))
        os.environ.update(prepared.environment)
        assert project.settings.sources["support"].kind == "azure"
        assert not project.load("support").failures
    report = project.build()
    assert not report.failures and not report.findings
    assert check_tickets(project, scratch / "support") == 600
    assert len(project.rows(prepared.query)) == 3
    first = "select language, tags from support.fct_tickets where ticket_id = 36"
    assert [(language, tags.count(", ")) for language, tags in project.rows(first)] == [("de", 3)]


def test_a_file_of_tickets_that_was_cut_off_is_turned_down(tmp_path):
    (tmp_path / "cut.csv").write_text('subject,body,answer,type,queue,priority,language\nHello,"It began')
    with pytest.raises(SettingsError, match="not a whole CSV"):
        support.write_samples(tmp_path, tmp_path / "cut.csv", customers=1)
