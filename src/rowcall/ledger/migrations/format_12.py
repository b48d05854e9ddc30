"""Checksums are cryptographic, numbers are never given out twice, and an erased key can be somebody else's again."""

import json
from dataclasses import replace

from rowcall.core.relation import Relation
from rowcall.ledger.code import BuiltCode, write_built_code
from rowcall.ledger.erasures import Unfinished, set_unfinished
from rowcall.ledger.migrations.columns import add_columns, drop_columns
from rowcall.ledger.migrations.format_12_rows import check_by_value
from rowcall.ledger.publications import LAST_NUMBER, PublicationLedger
from rowcall.ledger.state import delete_state, get_state, set_state, states_with_prefix
from rowcall.warehouse.interface import WholeSession


def migrate(db: WholeSession) -> None:
    """In one transaction, since it replaces the checksums that it goes by."""
    add_columns(db, "erasures", rule="text", newest_file="timestamp")
    add_columns(db, "files", left_out="text")
    add_columns(db, "nodes", seconds="float")
    add_columns(db, "models", profile="text")
    add_columns(db, "loads", rows_like_erased="integer")
    add_columns(db, "answers", version="text", model="text")
    add_columns(db, "calls", input_tokens="integer", output_tokens="integer", cost_millionths="integer")
    add_columns(db, "calls", task="text", asked_by="text", input_keys="text")
    add_columns(db, "enrichments", assessment="text", version="text", provider="text", model="text", shape="text")
    add_columns(db, "enrichments", waiting_since="timestamp", runs_since="integer")
    drop_columns(db, "answers", "asked_by")
    drop_columns(db, "enrichments", "answered", "given_up")
    if get_state(db, "format") == "12":
        return
    with db.transaction():
        ledger = PublicationLedger.of(db)
        _note_commit(db, ledger)
        _forget_numbers_used_twice(db, ledger)
        check_by_value(db, ledger)
        _complete_findings(db)
        db.execute("update rowcall.nodes set fingerprint = null")  # What they really read has not been observed yet.
        _migrate_erasures(db)
        _note_unfinished_erasures(db)
        set_state(db, "format", "12")


def _note_commit(db: WholeSession, ledger: PublicationLedger) -> None:
    commits = [commit for each in ledger.publications if (commit := json.loads(each.cause).get("commit"))]
    if commits:
        write_built_code(db, BuiltCode(commit=commits[-1], ancestors=[c for c in commits if c != commits[-1]]))


def _forget_numbers_used_twice(db: WholeSession, ledger: PublicationLedger) -> None:
    """Where a version was lost, its number may now be that of a later one, also of another table."""
    named = (id for each in ledger.publications for id in each.version_ids.values())
    in_use = {
        "version": [*ledger.versions, *named, *(entry.version_id or 0 for entry in ledger.addresses.values())],
        "publication": [each.id for each in ledger.publications],
    }
    for kind, numbers in in_use.items():
        set_state(db, LAST_NUMBER.format(kind), str(max(numbers, default=0)))
    ledger.publications = [
        each
        for each in ledger.publications
        if all(
            ledger.versions[id].kept_at <= each.published_at
            for id in each.version_ids.values()
            if id in ledger.versions
        )
    ]
    for address, entry in ledger.addresses.items():
        version = ledger.versions.get(entry.version_id or 0)
        if version and Relation.parse(version.name).name != address.name:
            ledger.addresses[address] = replace(entry, version_id=None)


def _complete_findings(db: WholeSession) -> None:
    """A finding of 0.1.0 has no joins and no counts, also after 0.2.0, until its model is audited again."""
    db.execute("update rowcall.findings set join_names = '[]', row_count = 0, total_rows = 0 where join_names is null")
    db.execute("update rowcall.findings set advice = coalesce(advice, ''), samples = coalesce(samples, '')")


def _migrate_erasures(db: WholeSession) -> None:
    """What no command named as its column is a key. It keeps out the rows of files from before the erasure."""
    commands = [text for (text,) in db.rows("select command from rowcall.commands where command like 'erase %'")]
    for table, names in db.rows("select distinct table_name, column_names from rowcall.erasures where rule is null"):
        own = [text for text in commands if text.partition(" --where")[0].endswith(f".{table}")]
        is_key = "," in names or (own and not any(text.endswith(f" --where {names}=...") for text in own))
        bound = "erased_at" if is_key else "null"
        db.execute(
            f"update rowcall.erasures set rule = ?, newest_file = {bound} where table_name = ? and column_names = ?",
            ["key" if is_key else "value", table, names],
        )


def _note_unfinished_erasures(db: WholeSession) -> None:
    """Format 11 knew only the table, and not the value."""
    sources = dict(db.rows("select schema_name || '.' || table_name, source from rowcall.source_tables"))
    for name, since in states_with_prefix(db, "erasing:").items():
        delete_state(db, f"erasing:{name}")
        if since and name in sources:
            table = Relation.parse(name)
            command = f"rowcall erase {sources[name]}.{table.name}"
            message = (
                f"An erasure from {name} of {since[:10]} did not finish. Run `{command} --where ...` again with its "
                f"value, and then `{command} --accept`."
            )
            set_unfinished(db, table, "", Unfinished(message))
