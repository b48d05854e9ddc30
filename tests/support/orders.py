"""A team's project on raw tables that a test changes by SQL, and what its readers have."""

import duckdb

from rowcall.operations.status import read_status
from tests.support.adopted import Adopted, config
from tests.support.values import DATED_KEYS

TABLE = config(materialized="table")
SOURCES = "sources: [{name: raw, tables: [{name: orders}, {name: fees}]}]"
LARGE = {
    "models/sources.yml": SOURCES,
    "models/orders.sql": config(materialized="incremental", unique_key="order_no")
    + "select * from source(orders)"
    + "{% if is_incremental() %} where batch > (select max(batch) from {{ this }}) {% endif %}",
    "tests/positive.sql": "select * from ref(orders) where total < 0",
}
FILL = (
    f"create schema raw; create table raw.orders as select {DATED_KEYS} as order_no, 'open' as status, 10 as total,"
    " 0 as batch from range(104000) t(n)"
)
PAY = "update raw.orders set status = 'paid', batch = 1 where order_no like '20240113%'"
SPOIL = "insert into raw.orders values ('X', 'open', -1, 2)"
CORRECT = "update raw.orders set total = 0, batch = 3 where order_no = 'X'"


class Team(Adopted):
    def readers(self, sql):
        with duckdb.connect(self.folder / "shop-published.duckdb", read_only=True) as connection:
            return connection.sql(sql).fetchall()

    def after(self, sql):
        self.sql(sql)
        return self.build()

    def attention(self):
        with self.warehouse.read() as db:
            return read_status(db, self.settings).attention
