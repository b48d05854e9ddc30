"""column_too_narrow: a stored column's type cannot hold the values that its model's SQL now gives.

dbt keeps the columns of a snapshot or an incremental model as it first made them, and the warehouse then rounds 10.49
to 10, or cuts a time off a date, without a word.
"""

from collections.abc import Iterator

from rowcall.audit.probe import Probe
from rowcall.core.wording import counted
from rowcall.ledger.findings import Finding

NAME = "column_too_narrow"


def check(probe: Probe, sql: str) -> Iterator[Finding]:
    """It reads rows only where a column's type differs from the query's."""
    db, node, whole = probe.db, probe.node, f"(\n{sql}\n) as whole"
    assert node.relation
    stored = {name.lower(): kind for name, kind in db.query_types(db.name(node.relation)).items()}
    for name, kind in db.query_types(whole).items():
        if stored.get(name.lower(), kind) == kind:
            continue
        column, narrow = db.identifier(name), stored[name.lower()]
        # A value that the cast refuses is not stored either: dbt fails on it, or its increments pass it by.
        is_changed = f"{db.cast_leniently(db.cast_leniently(column, narrow), kind)} <> {column}"
        [(changed, total)] = db.rows(f"select count(case when {is_changed} then 1 end), count(*) from {whole}")
        if changed:
            widen = f"widen the column of {node.home} with `rowcall query --write`, and run `rowcall build --take-over`"
            refresh = f"Run `rowcall build --select {node.name} --full-refresh`. To keep its stored rows, {widen}."
            yield probe.finding(
                NAME,
                f"Its column {name.lower()} is {narrow.lower()}, and its SQL now gives {kind.lower()}: "
                f"{counted(changed, 'value')} would be rounded or cut.",
                f"To go on, {widen}." if node.kind == "snapshot" else refresh,
                counts=(changed, total),
            )
