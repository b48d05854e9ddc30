"""Random projects are built twice, by plain dbt and by Rowcall, and readers must get the same."""

import random
from datetime import UTC, datetime

import pytest

from tests.support.adopted import Adopted, config

TODAY = f"{datetime.now(UTC):%Y-%m-%d}"
BAD = 999_999
TABLE = config(materialized="table")
AFTER = "-- depends_on: ref(PARENT)\n"
ROWS = "select id, amount + EDIT as amount, day from "
FOUND = (
    "{% set found = FIND if execute else [] %}" + ROWS + "(select * from raw.orders where false{% for each in found %}"
)

# Each part makes a model NAME with the columns of raw.orders. PARENT is an earlier one, and EDIT a number that changes.
PARTS = {
    "table": TABLE + ROWS + "ref(PARENT)",
    "view": ROWS + "ref(PARENT)",
    "incremental": config(materialized="incremental")
    + ROWS
    + "ref(PARENT) {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}",
    "microbatch": config(
        materialized="incremental", incremental_strategy="microbatch", event_time="day", batch_size="day", begin=TODAY
    )
    + ROWS
    + "ref(PARENT)",
    "reads_itself": TABLE
    + ROWS
    + "ref(PARENT) {% if execute and load_relation(this) %}"
    " where id > (select max(id) from {{ this }}) union all from {{ this }} {% endif %}",
    "names_a_source": TABLE + AFTER + ROWS + "raw.extra",
    "names_its_parent": TABLE + AFTER + ROWS + "main.PARENT",
    "names_its_parent_without_a_schema": TABLE + AFTER + "with PARENT as (from PARENT) " + ROWS + "PARENT",
    "names_its_parent_in_a_text": TABLE + AFTER + ROWS + "query_table('main.PARENT')",
    "names_a_neighbour": TABLE + AFTER + ROWS + "{{ this.schema }}.beside",
    "looks_up": TABLE
    + AFTER
    + FOUND.replace("FIND", "[adapter.get_relation(target.database, 'raw', 'late'), adapter.get_relation("
                    "target.database, 'main', 'PARENT')] | select")
    + " union all from {{ each }}{% endfor %})",
    "searches_the_catalog": TABLE
    + AFTER
    + FOUND.replace("FIND", "run_query(\"select table_schema || '.' || table_name from information_schema.tables"
                    " where table_schema ilike '%a%' and table_name in ('PARENT', 'late')\").columns[0]")
    + " union all from {{ each }}{% endfor %})",
    "lists_a_schema": TABLE
    + AFTER
    + FOUND.replace("FIND", "list_relations_without_caching(api.Relation.create(target.database, 'main'))")
    + "{% if each[1] == 'PARENT' %} union all from {{ each[2] }}.{{ each[1] }}{% endif %}{% endfor %})",
    "runs_a_query": TABLE
    + AFTER
    + "{% set query = 'select max(id), sum(amount) from ' ~ target.schema ~ '.PARENT' %}"
    "{% set found = run_query(query)[0] if execute else [0, 0] %}"
    f"select {{{{ found[0] or 0 }}}} as id, {{{{ found[1] or 0 }}}} + EDIT as amount, timestamp '{TODAY}' as day",
    "passes_a_macro": TABLE + "select id, amount + {{ apply([fee]) }} as amount, day from ref(PARENT)",
    "finds_a_macro": TABLE + "select id, amount + {{ context['f' ~ 'ee']() }} as amount, day from ref(PARENT)",
    "reads_a_variable": TABLE + "select id, amount + {{ var('tax') }} as amount, day from ref(PARENT)",
    "exports": config(
        materialized="table",
        pre_hook="truncate exports.NAME",
        post_hook=["select 1; insert into exports.NAME from {{ this }}", "insert into exports.NAME from {{ this }}"],
    )
    + ROWS
    + "ref(PARENT)",
    "changes_itself": config(
        materialized="table",
        post_hook=[
            "create table main.NAME_scratch as select sum(id) as n from {{ this }}",
            "update {{ this }} set amount = amount + n from main.NAME_scratch; drop table main.NAME_scratch",
            "create or replace view exports.NAME_view as from {{ this }}",
        ],
    )
    + ROWS
    + "ref(PARENT)",
    "python": "def model(dbt, session):\n    dbt.config(materialized='table')\n"
    "    return dbt.ref('PARENT').union(session.sql('select id, amount + EDIT, day from raw.extra'))\n",
}  # fmt: skip
LOG = "{% if 'fail' not in results | map(attribute='status') %} insert into {{ ref('run_log') }} values (1) {% endif %}"


class Twins:
    def __init__(self, folder, parts, chance):
        self.chance, self.models, self.last_id, self.tax = chance, {}, 0, 0
        for number, part in enumerate(parts):
            parent = chance.choice(["orders", *self.models])
            self.models[f"m{number}_{part}"] = PARTS[part].replace("PARENT", parent)
        files = {
            "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]",
            "models/orders.sql": TABLE + "select * from source(orders)",
            "models/run_log.sql": config(materialized="incremental") + "select 1 as n where false",
            "tests/plausible.sql": f"select * from ref(orders) where amount >= {BAD}",
            "macros/apply.sql": "{% macro apply(all) %}{% for each in all %}{{ each() }}{% endfor %}{% endmacro %}",
        }
        self.plain, self.ours = self.both = [Adopted(folder / name, files) for name in ("plain", "ours")]
        self.sql("create schema raw; create schema exports")
        for table in ("raw.orders", "raw.extra", "main.beside", *(f"exports.{name}" for name in self.models)):
            self.sql(f"create table {table} (id int, amount int, day timestamp)")
        for name in self.models:
            self.edit(name)
        self.edit_macro()
        self.edit_variable()
        self.add_rows("raw.orders", "raw.extra", "main.beside")

    def sql(self, sql):
        for project in self.both:
            project.sql(sql)

    def write(self, path, text):
        for project in self.both:
            project.edit(path, text)

    def add_rows(self, *tables):
        for table in tables:
            self.last_id += 1
            self.sql(f"create table if not exists {table} as from raw.orders limit 0")
            self.sql(f"insert into {table} values ({self.last_id}, {self.chance.randrange(100)}, '{TODAY}')")

    def edit(self, name):
        text = self.models[name].replace("NAME", name).replace("EDIT", str(self.chance.randrange(1000)))
        self.write(f"models/{name}.{'py' if 'python' in name else 'sql'}", text)

    def edit_macro(self):
        self.write("macros/fee.sql", f"{{% macro fee() %}}{self.chance.randrange(1000)}{{% endmacro %}}")

    def edit_variable(self):
        settings = f"name: team\nprofile: team\nvars: {{tax: {self.chance.randrange(1000)}}}\n"
        self.write("dbt_project.yml", f'{settings}on-run-end: "{LOG}"')

    def compare(self, why):
        assert self.plain.dbt("build"), why
        report = self.ours.build()
        assert [failure.detail for failure in report.failures] == [], why
        assert [warning for warning in report.warnings if "outside Rowcall" in warning.message] == [], why
        expected, got = self.plain.seen(), self.ours.seen()
        if not report.built:  # A run with nothing to do fires no hook.
            self.plain.sql("delete from run_log where rowid = (select max(rowid) from run_log)")
            expected = self.plain.seen()
        assert got == expected, why

    def fail_a_test(self):
        before = self.ours.seen()
        self.ours.sql(f"insert into raw.orders values (1000, {BAD}, '{TODAY}')")
        assert self.ours.build().failures
        assert self.ours.seen() == before
        self.ours.sql("delete from raw.orders where id = 1000")


def live_through_changes(twins):
    chance = twins.chance
    changes = {
        "a source": lambda: twins.add_rows("raw.orders"),
        "tables that no source names": lambda: twins.add_rows("raw.extra", "main.beside"),
        "a new table": lambda: twins.add_rows("raw.late"),
        "a macro": twins.edit_macro,
        "a variable and a model": lambda: (twins.edit_variable(), twins.edit(chance.choice(list(twins.models)))),
        "a failed test": lambda: (twins.fail_a_test(), twins.add_rows("raw.orders")),
    }
    twins.compare("the first build")
    twins.compare("no change")  # It builds what it has only just seen to read more than it declares.
    for why in chance.sample(list(changes), len(changes)):
        changes[why]()
        twins.compare(why)


@pytest.mark.extended
def test_a_project_of_every_part_has_plain_dbts_rows_through_changes_and_no_failed_row(tmp_path):
    chance = random.Random(0)
    live_through_changes(Twins(tmp_path, chance.sample(list(PARTS), len(PARTS)), chance))


@pytest.mark.extended
@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))])
def test_a_random_project_has_plain_dbts_rows_through_changes_and_no_failed_row(tmp_path, seed):
    chance = random.Random(seed)
    live_through_changes(Twins(tmp_path, chance.choices(list(PARTS), k=5), chance))
