"""The emulator has no roles or integrations, so these scripts are read, not run."""

import re
from pathlib import Path

import pytest

SCRIPTS = {path.name: path for path in (Path(__file__).parents[2] / "infra" / "snowflake").glob("*.sql")}


@pytest.mark.parametrize("name", ["setup.sql", "readers.sql", "cortex.sql", "stage_s3.sql", "stage_azure.sql"])
def test_every_statement_can_be_repeated_and_holds_no_secret(name):
    text = re.sub(r"--.*", "", SCRIPTS[name].read_text())
    *statements, rest = (" ".join(statement.split()) for statement in text.split(";"))
    assert statements and not rest
    repeatable = r"use role |grant |describe |alter user \w+ set |create [a-z ]+ if not exists "
    assert [statement for statement in statements if not re.match(repeatable, statement)] == []
    assert not re.search(r"password|credentials|secret|sas_token|grant all|to role public", text, re.IGNORECASE)
