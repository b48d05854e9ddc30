"""From the ledger of 0.1.0 to that of 0.2.0. The formats between them were never released."""

from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.ledger.migrations.columns import add_columns
from rowcall.warehouse.interface import WholeSession


def migrate(db: WholeSession) -> None:
    _add_columns(db)
    db.execute("update rowcall.files set first_seen = recorded_at, rows_overruled = 0 where rows_overruled is null")
    db.execute("update rowcall.enrichments set settled = null")  # The next run removes the thoughts from the answers.
    db.execute("update rowcall.models set audited = null")  # The next build judges the joins anew.
    _redact_messages(db)
    _turn_published_into_addresses(db)


def _add_columns(db: WholeSession) -> None:
    """The next load fills in a position's origin and a file's checksum."""
    add_columns(db, "postgres_positions", origin="text", marker="text", problems="text", clock="timestamp")
    add_columns(db, "files", checksum="text", first_modified="timestamp", first_seen="timestamp", gone_at="timestamp")
    add_columns(db, "files", copy_of="text", rows_overruled="integer")
    add_columns(db, "loads", rows_overruled="integer", rows_erased="integer", rows_in_history="integer")
    add_columns(db, "findings", join_names="text", row_count="integer", total_rows="integer")
    add_columns(db, "models", compared="text")


def _redact_messages(db: WholeSession) -> None:
    """Those of 0.1.0 could quote a row. What failed is still due, so the next run shows its error again."""
    db.execute(
        "update rowcall.nodes set message = ? where message is not null"
        " and not (node_id like 'test.%' and (message like '% rows fail it' or message = '1 row fails it'))",
        ["`rowcall build` shows the error."],
    )
    db.execute(
        "update rowcall.enrichments set problem = ? where problem is not null",
        ["Its last run stopped. `rowcall enrich` shows why."],
    )
    db.execute(
        "update rowcall.pipelines set reason = ? where reason like 'DuckDB:%' or reason like 'Snowflake:%'",
        ["it could not be published; `rowcall build` shows why"],
    )
    db.execute(
        "update rowcall.findings set samples = summary, summary = ? where check_name = 'not_checked' and summary <> ?",
        ["It was not checked."] * 2,
    )


def _turn_published_into_addresses(db: WholeSession) -> None:
    """The next build keeps each of these tables as a first publication."""
    if not db.columns(Relation(LEDGER, "published")):
        return
    entries = [
        {"address": str(Relation(pipeline, name)), "pipeline": pipeline, "built_at": built_at, "row_count": rows}
        for pipeline, name, built_at, rows in db.rows(
            "select pipeline, table_name, built_at, row_count from rowcall.published"
        )
    ]
    with db.transaction():
        db.execute("delete from rowcall.addresses")
        db.insert(Relation(LEDGER, "addresses"), [{**entry, "is_adopted": False} for entry in entries])
    db.ddl("drop table rowcall.published")
