import csv
import io

import pytest

from rowcall.enrich.run import run_enrichment
from rowcall.enrich.status import enrichment_statuses
from tests.support.llm import model_server
from tests.support.project import TestProject
from tests.support.snowflake import snowflake  # noqa: F401


class Notes(TestProject):
    """A raw table of notes, and an enrichment `label` that reads it."""

    def set_up(self, server, llm=None, /, **enrichment):
        llm = {"provider": "openai", "base_url": server.url, "model": "tiny", **(llm or {})}
        task = {} if enrichment.keys() & {"translate", "extract", "embed"} else {"complete": {"prompt": "{note}"}}
        table = {"files": "notes.csv", "mode": "replace", "key": ["id"], "max_deleted_rows": 1}
        right = {"files": "right.csv", "mode": "replace", "max_deleted_rows": 1}
        self.configure(
            targets={"local": {"warehouse": {"type": "duckdb"}, "llm": llm}},
            sources={"desk": {"url": "landing", "tables": {"notes": table, "right": right}}},
            enrichments={"label": {"input": "raw_desk.notes", **task, **enrichment}},
        )

    def hold(self, *notes):
        text = io.StringIO()
        csv.writer(text).writerows([("id", "note"), *enumerate(notes)])
        self.write("landing/notes.csv", text.getvalue())
        assert not self.load("desk").failures

    def hold_right_answers(self, text):
        self.write("landing/right.csv", text)
        assert not self.load("desk").failures

    def enrich(self, **options):
        return run_enrichment(self.settings, "label", **options)

    @property
    def answers(self):
        return sorted(self.rows("select * from enriched.label"))

    @property
    def status(self):
        with self.warehouse.read() as db:
            return enrichment_statuses(db, self.settings)[0]


@pytest.fixture
def server():
    with model_server() as server:
        yield server


@pytest.fixture
def notes(tmp_path, server, monkeypatch):
    monkeypatch.setattr("rowcall.core.retries.BACK_OFF", (0.01, 0.01, 0.01))
    project = Notes(tmp_path / "notes")
    project.set_up(server)
    return project
