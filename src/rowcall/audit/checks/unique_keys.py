"""snapshot_key_repeats and key_is_null: dbt matches new rows to stored ones by `unique_key`, and checks nothing."""

from collections.abc import Iterator, Sequence

from rowcall.audit.probe import Probe
from rowcall.audit.wording import SAMPLES, show_samples
from rowcall.core.wording import counted
from rowcall.ledger.findings import Finding


def check_snapshot(probe: Probe, sql: str, key: Sequence[str]) -> Iterator[Finding]:
    """A key that repeats leaves two open versions for good, and one that is NULL opens another at each run."""
    rows = f"(\n{sql}\n) as snapshot_input"
    faulty = probe.db.rows(
        f"select {', '.join(key)}, sum(count(*)) over () from {rows} group by {_places(key)}"
        f" having count(*) > 1 or {_any_null([f'min({part})' for part in key])} order by {_places(key)} limit {SAMPLES}"
    )
    if faulty:
        count, total = int(faulty[0][-1]), probe.db.value(f"select count(*) from {rows}")
        yield probe.finding(
            "snapshot_key_repeats",
            f"Its unique_key, {', '.join(key)}, repeats or is NULL in {count:,} of {counted(total, 'row')} that its "
            "SELECT gives, so a key would have more than one current version.",
            "Give it one row for each key.",
            show_samples("Sample keys", (row[:-1] for row in faulty)),
            counts=(count, total),
        )


def check_incremental(probe: Probe, sql: str, key: Sequence[str]) -> Iterator[Finding]:
    """NULL equals nothing, so such a row is added again by each build that selects it."""
    assert probe.node.relation
    db, table = probe.db, probe.db.name(probe.node.relation)
    if not (count := db.value(f"select count(*) from {table} where {_any_null(key)}")):
        return
    named = ", ".join(f"{part} as key_{place}" for place, part in enumerate(key, 1))
    doubled = db.value(
        f"select sum(stored - given) from (select sum(is_stored) as stored, sum(1 - is_stored) as given from ("
        f"select {named}, 1 as is_stored from {table} where {_any_null(key)} union all "
        f"select {named}, 0 from (\n{sql}\n) as whole where {_any_null(key)}"
        f") as both_sides group by {', '.join(f'key_{place}' for place in range(1, len(key) + 1))}"
        ") as counts where given > 0 and stored > given"
    )
    total = db.value(f"select count(*) from {table}")
    outcome = f"and {counted(int(doubled), 'row')} too many came of it" if doubled else "so a build may add them again"
    yield probe.finding(
        "key_is_null",
        f"Its unique_key, {', '.join(key)}, is NULL in {count:,} of its {counted(total, 'row')}, {outcome}.",
        "dbt never matches a NULL key. Give those rows a key, as with coalesce, or leave them out; then "
        f"`rowcall build --select {probe.node.name} --full-refresh` fixes the stored rows.",
        counts=(count, total),
        is_warning_only=not doubled,
    )


def _any_null(key: Sequence[str]) -> str:
    return " or ".join(f"({part}) is null" for part in key)


def _places(key: Sequence[str]) -> str:
    return ", ".join(str(place) for place in range(1, len(key) + 1))
