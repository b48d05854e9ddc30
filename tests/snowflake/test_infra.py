"""The scripts in infra/snowflake, run on the emulator, which holds each statement to its role's grants.

Every other test on Snowflake shows that their grants are enough. These show that each one is needed.
"""

import re
from contextlib import closing, suppress

import pytest

from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Placement
from tests.support.snowflake import SCRIPTS, Refused, ScratchDatabase

pytestmark = [pytest.mark.snowflake, pytest.mark.extended]

ORDER = ["setup.sql", "cortex.sql", "stage_s3.sql", "stage_azure.sql", "readers.sql"]


@pytest.mark.parametrize("name", sorted(path.name for path in SCRIPTS.glob("*.sql")))
def test_every_statement_can_be_repeated_and_holds_no_secret(name):
    text = re.sub(r"--.*", "", (SCRIPTS / name).read_text())
    *statements, rest = (" ".join(statement.split()) for statement in text.split(";"))
    assert statements and not rest
    repeatable = r"use role |grant |describe |alter user \w+ set |create [a-z ]+ if not exists "
    assert [statement for statement in statements if not re.match(repeatable, statement)] == []
    assert not re.search(r"password|credentials|secret|sas_token|grant all|to role public", text, re.IGNORECASE)


def use_everything(project, database, statements):
    """Runs the scripts with a table published before readers.sql, then all that their grants are for."""
    place = statements.index("use role rowcall")
    database.administer(*statements[:place])
    database.rewrite(r"ai_complete\(.*\)", "'an answer'")
    with database.use(project).warehouse.write() as db:
        db.ddl("create schema marts")
        db.ddl("create table marts.t as select 1 as n")
        db.publish([Placement(Relation("movielens", "early"), Relation("marts", "t"))], together=True)
        db.ddl("create view movielens.early_view as select 1 as n")
        database.administer(*statements[place:])
        db.publish([Placement(Relation("movielens", "late"), Relation("marts", "t"))], together=True)
        db.ddl("create view movielens.late_view as select 1 as n")
        db.rows("select ai_complete('model', 'prompt')")
        for stage in ("stages.s3", "stages.azure"):
            with db.copy_lines(stage, ["a.csv"]):
                pass
    with project.warehouse.scratch():
        pass
    query = "select count(*) from movielens.early, movielens.late, movielens.early_view, movielens.late_view"
    with closing(database.connect("ROWCALL_READER")) as reader, reader.run(query) as cursor:
        assert cursor.fetchall() == [(1,)]
    database.administer("use role rowcall_reader")


def works(project, without=None):
    database = ScratchDatabase(scripts=())
    statements = [statement for name in ORDER for statement in database.script(name)]
    try:
        with suppress(RowcallError, Refused):
            use_everything(project, database, [s for place, s in enumerate(statements) if place != without])
            return True
        return False
    finally:
        database.discard()


def test_the_scripts_are_enough(project, snowflake):
    snowflake.mend()
    assert works(project)


@pytest.mark.slow
def test_none_of_their_grants_can_be_left_out(project, snowflake):
    snowflake.mend()
    statements = [statement for name in ORDER for statement in snowflake.script(name)]
    needless = [s for place, s in enumerate(statements) if s.startswith("grant") and works(project, without=place)]
    # Each stage's script has it, so that either can be run alone.
    assert needless == [f"grant usage on schema {snowflake.name}.stages to role rowcall"] * 2
