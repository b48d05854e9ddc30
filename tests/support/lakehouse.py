"""Reads a project's lakehouse, to compare it with the warehouse."""

import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from deltalake import DeltaTable, QueryBuilder

from rowcall.lakehouse.stores import open_store
from rowcall.lakehouse.update import update_lakehouse
from rowcall.operations.status import read_status


class Lake:
    def __init__(self, project, url="lake", **settings):
        self.project, self.root = project, project.root / url
        targets = yaml.safe_load((project.root / "rowcall.yml").read_text())["targets"]
        targets[next(iter(targets))]["lakehouse"] = {"url": url, **settings}
        project.configure(targets=targets)

    def update(self, **options):
        """Nothing may go wrong. Gives the number of rows that were written for each table."""
        report = update_lakehouse(self.project.settings, **options)
        assert not report.failures, [failure.detail for failure in report.failures]
        return {write.table: write.rows_written for write in report.written}

    def status(self):
        with self.project.warehouse.read() as db:
            return read_status(db, self.project.settings)

    def store(self, folder=None):
        store = open_store(self.project.settings)
        store.connect()
        return store.below(folder) if folder else store

    def paths(self):
        return sorted(file.path for file in self.store().list())

    def tables(self):
        return sorted({path.partition("/_delta_log/")[0].replace("/", ".") for path in self.paths() if "_log/" in path})

    def delta(self, table):
        address, options = self.store(table.replace(".", "/")).for_deltalake()
        return DeltaTable(address, storage_options=options)

    def arrow(self, table):
        return pa.table(QueryBuilder().register("t", self.delta(table)).execute("select * from t").read_all())

    def rows(self, table, columns=None):
        found = self.arrow(table)
        return sorted(
            (tuple(row.values()) for row in found.select(columns or found.column_names).to_pylist()), key=repr
        )

    def require_equal(self, *tables):
        """By default all of its tables. For the types that Python has alike from both."""
        with self.project.warehouse.read() as db:
            stored = {table: db.arrow(f"select * from {table}") for table in tables or self.tables()}
        for table, expected in stored.items():
            found = self.arrow(table)
            assert found.column_names == expected.column_names, table
            assert _counted(found) == _counted(expected), table

    def holding(self, *texts):
        """The files of a folder that have any of them, among their bytes or their rows."""
        found = []
        for path in filter(lambda path: path.is_file(), self.root.rglob("*")):
            content = path.name.encode() + path.read_bytes()
            if path.suffix == ".parquet":
                content += json.dumps(pq.read_table(path).to_pylist(), default=str).encode()
            found += [str(path.relative_to(self.root))] if any(text.encode() in content for text in texts) else []
        return found


def _counted(table):
    return Counter(tuple(row.values()) for row in table.to_pylist())
