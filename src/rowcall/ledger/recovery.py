"""What a repair or a take-over changes in the ledger, so that work whose record is in doubt is done again."""

from rowcall.ledger.state import set_state
from rowcall.warehouse.interface import Sql

# A file that was read with other settings is due, however often its load is cut short.
_MAKE_DUE = "update rowcall.files set settings = ''"


def make_files_due(db: Sql, source: str, table: str) -> None:
    db.landing.execute(f"{_MAKE_DUE} where source = ? and table_name = ?", [source, table])


def make_files_with_bad_rows_due(db: Sql) -> None:
    db.landing.execute(f"{_MAKE_DUE} where rows_quarantined > 0 or status = 'refused'")


def make_checks_due(db: Sql) -> None:
    """Every node, audit and enrichment runs again."""
    db.landing.execute("update rowcall.nodes set fingerprint = null")
    db.landing.execute("update rowcall.models set audited = null")
    db.landing.execute("update rowcall.enrichments set settled = null")


def forget_builds(db: Sql) -> None:
    """All that is known of one dbt target. Its tables stay."""
    for table in ("nodes", "models", "findings", "baselines", "failures", "pipelines", "addresses", "publications"):
        db.landing.execute(f"delete from rowcall.{table}")
    for table in ("observations", "freshness"):
        db.landing.execute(f"delete from rowcall.{table}")
    db.landing.execute("update rowcall.versions set baseline_of = null")


def empty_quarantine(db: Sql) -> None:
    db.landing.execute("delete from rowcall.quarantine")


def recover_id(db: Sql) -> bool:
    """Takes the ledger's id from the name of a replication slot. False if it knows none."""
    if slot := db.landing.value("select slot from rowcall.postgres_positions"):
        set_state(db, "id", slot.split("_")[1])
    return bool(slot)
