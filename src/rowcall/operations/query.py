"""Runs a user's own SQL. It changes nothing unless it may, and then the ledger knows."""

import re

import pyarrow as pa

from rowcall.config.project import Project
from rowcall.core.errors import SettingsError
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.lakehouse.landing import land_now
from rowcall.ledger.checksums import forget_change_tokens
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.state import tick
from rowcall.ledger.tables import mark_changed, read_tables


def run_query(project: Project, sql: str, *, may_write: bool = False) -> pa.Table:
    """The ledger is told first, so it knows of statements that fail half way. It never gets their text."""
    warehouse = open_warehouse(project)
    if not may_write:
        if not warehouse.only_reads(sql):
            raise SettingsError("That SQL can change the warehouse or a file, so nothing was run. `--write` allows it.")
        land_now(project)
        return warehouse.query(sql)
    with warehouse.write_by_hand() as db:
        named = sorted(relation for relation in db.relations() if _is_named(relation, sql))
        if db.capabilities.separate_landing and (landed := sorted(db.landing.relations().intersection(named))):
            raise SettingsError(
                f"That SQL names {listed(list(map(str, landed)))}, which the next load would overwrite, so nothing "
                "was run. To take rows out, use `rowcall unload` or `rowcall erase`."
            )
        with db.transaction():
            for table in read_tables(db).keys() & named:
                mark_changed(db, table, tick(db))
            forget_change_tokens(db)
            outcome = f"Ran SQL that names {listed(list(map(str, named))) if named else 'no table that was there'}."
            record_command(db, "query --write", outcome)
        db.enter_dbt_schema()
        return db.arrow(sql)


def _is_named(relation: Relation, sql: str) -> bool:
    """Its name stands in the SQL, and not after another schema's."""
    pattern = rf'(?:(\w+)"?\s*\.\s*"?)?(?<!\w){re.escape(relation.name)}(?!\w)'
    return any(not schema or relation.schema.endswith(schema) for schema in re.findall(pattern, sql.lower()))
