import json
from textwrap import dedent, indent

import pytest

from rowcall.operations.load import load


class Crm:
    """A project whose source `crm` is the function that a test writes."""

    def __init__(self, project):
        self.project = project
        self.configure()

    def configure(self, source=(), /, **tables):
        self.project.configure(sources={"crm": {"python": "sources/crm.py:read", "tables": tables, **dict(source)}})

    def reads(self, body, above=""):
        self.project.write("sources/crm.py", f"{dedent(above)}\ndef read(state):\n{indent(dedent(body), '    ')}\n")

    def load(self, body=None, **options):
        report = self.attempt(body, **options)
        assert not report.failures, [failure.detail for failure in report.failures]
        return report

    def attempt(self, body=None, **options):
        if body:
            self.reads(body)
        return load(self.project.settings, "crm", **options)

    def failure(self, body=None, **options):
        [failure] = self.attempt(body, **options).failures
        return failure

    def live(self, columns="id", table="t"):
        return self.project.rows(f"select {columns} from raw_crm.{table} where not _fivetran_deleted order by all")

    def ids(self, table="t"):
        exists = self.project.rows(f"from information_schema.tables where table_name = '{table}'")
        return [id for (id,) in self.live(table=table)] if exists else []

    @property
    def state(self):
        return json.loads(self.project.value("select saved_state from rowcall.python_sources") or "{}")


@pytest.fixture
def crm(project):
    return Crm(project)
