import os
import re

import pytest

from rowcall.core.relation import Relation
from rowcall.ledger.state import tick
from rowcall.ledger.tables import claim, mark_changed
from tests.support.lakehouse import Lake
from tests.support.postgres import postgres, postgres_cluster  # noqa: F401
from tests.support.snowflake import snowflake  # noqa: F401


@pytest.fixture
def change(project):
    """Runs statements on a raw table, as a load would."""

    def run(*statements, name="t"):
        table = Relation("raw_x", name)
        with project.warehouse.write() as db:
            db.ddl("create schema if not exists raw_x")
            claim(db, "x", table, exists=False)
            for statement in statements:
                db.ddl(statement.replace("{t}", db.name(table)))
            mark_changed(db, table, tick(db))

    return run


@pytest.fixture
def lake(project):
    return Lake(project)


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr("rowcall.lakehouse.parts.FILE_ROWS", 100)
    monkeypatch.setattr("rowcall.lakehouse.parts.TAIL_ROWS", 8)
    monkeypatch.setattr("rowcall.lakehouse.export._BATCH_ROWS", 64)
    monkeypatch.setattr("rowcall.lakehouse.export._NEAR_A_CUT", 5)
    monkeypatch.setattr("rowcall.lakehouse.sorting.RUN_BYTES", 8000)
    monkeypatch.setattr("rowcall.lakehouse.sorting._PIECES_OF_A_RUN", 4)


@pytest.fixture
def azure(azure):
    """Azurite ignores where a listing should start. Told that it is the emulator, deltalake skips that far itself."""
    endpoint = re.search(r"BlobEndpoint=(http://[^/]+)", os.environ["AZURE_STORAGE_CONNECTION_STRING"])[1]
    os.environ.update(AZURE_STORAGE_USE_EMULATOR="true", AZURITE_BLOB_STORAGE_URL=endpoint)
