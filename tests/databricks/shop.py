"""A small pipeline from files: a snapshot, an incremental model, a table and a test."""

import os

from tests.support.own_dbt import write_files

ORDERS = "select id, email, amount, _fivetran_synced as synced_at from {{ source('shop', 'orders') }}"
MODELS = {
    "models/sources.yml": "sources: [{name: shop, schema: raw_shop, tables: [{name: orders}]}]",
    "models/staging/stg_orders.sql": f"{ORDERS} where not _fivetran_deleted",
    "models/marts/sales/facts.sql": "{{ config(materialized='incremental', unique_key='id') }}"
    " select * from {{ ref('stg_orders') }} where {{ synced_since_last_build('synced_at') }}",
    "models/marts/sales/totals.sql": "select sum(amount) as total from {{ ref('facts') }}",
    "tests/no_negative_amount.sql": "select * from {{ ref('facts') }} where amount < 0",
}


class Shop:
    def __init__(self, project, workspace, models=MODELS, **orders):
        self.project, self.workspace, self.files = project, workspace, 0
        columns = {"id": "integer", "email": "text", "amount": "integer"}
        orders = {"files": "*.csv", "key": ["id"], "columns": columns, **orders}
        project.configure(
            targets={"local": workspace.target}, sources={"shop": {"url": "landing", "tables": {"orders": orders}}}
        )
        write_files(project.root / "dbt", models)

    def put(self, **amounts):
        """Each keyword is a customer, whose first letter gives the id of the order."""
        self.files += 1
        lines = "".join(f"{ord(name[0]) - 96},{name}@example.com,{amount}\n" for name, amount in amounts.items())
        self.project.write(path := f"landing/{self.files}.csv", f"id,email,amount\n{lines}")
        os.utime(self.project.root / path, (self.files, self.files))
        assert not self.project.load("shop").failures

    def build(self, **options):
        report = self.project.build(**options)
        assert not report.failures, [error.detail for error in report.errors] or report.failures
        return report

    @property
    def published(self):
        """What a reader has: the amounts by id, and their total."""
        rows = self.workspace.rows
        return [a for (a,) in rows("select amount from sales.facts order by id")], *rows("select * from sales.totals")[
            0
        ]
