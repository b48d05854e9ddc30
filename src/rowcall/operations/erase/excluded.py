"""Takes the values of a column that was excluded or hashed later out of all that was made from them."""

from rowcall.config.project import Project
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.ledger.audit import read_models
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.erasures import excluded_columns, set_excluded_columns
from rowcall.ledger.lakehouse import request_purge
from rowcall.ledger.masks import read_mask
from rowcall.warehouse.interface import Session


def clear_excluded_columns(project: Project) -> tuple[list[str], list[str]]:
    """Gives what it did, and what it could not clear. Call it before a build, which replaces the SQL that it follows.

    A load notes each column before it masks it, so after a kill the next call finishes this.
    """
    warehouse = open_warehouse(project)
    with warehouse.read() as db:
        if not excluded_columns(db):
            return [], []
    from rowcall.operations.erase.traces import clear_files, renew_readers_file

    done: list[str] = []
    left: list[str] = []
    with warehouse.write() as db:
        noted = excluded_columns(db)
        gone = {table: names for table, names in noted.items() if _is_masked(db, table, names)}
        changed = [each for table, names in gone.items() for each in _blank(db, project, table, names, done, left)]
        if not gone:
            return [], []
        done += renew_readers_file(db)
    done += clear_files(project, warehouse, left)
    purged = warehouse.purge(changed)
    done, left = done + purged.done, left + purged.left
    with warehouse.write() as db, db.transaction():
        set_excluded_columns(db, {t: names for t, names in excluded_columns(db).items() if gone.get(t) != names})
        request_purge(db)
        record_command(db, "exclude_columns", "\n".join([*done, *(f"Left: {line}" for line in left)]))
    return done, left


def _is_masked(db: Session, table: Relation, names: list[str]) -> bool:
    hashed = read_mask(db, table).hashed
    return all(name.partition("__")[0] in hashed for name in db.landing.columns(table).keys() & names)


def _blank(
    db: Session, project: Project, table: Relation, names: list[str], done: list[str], left: list[str]
) -> list[Relation]:
    from rowcall.lineage.forward import ForwardLineage
    from rowcall.operations.erase.answers import prune_answers  # sqlglot is slow to import.
    from rowcall.operations.erase.copies import Cleaning, Copies
    from rowcall.operations.erase.traces import clear_samples

    copies = Copies.find(ForwardLineage.of(db, project, table, names))
    cleanings = {}
    for family in copies.families:
        is_beyond_reach = family.lineage.is_unknown or family.lineage.columns & family.cannot_be_blanked
        for stored in family.tables:
            if not family.model:
                cleanings[stored] = Cleaning(["true"])
            elif not is_beyond_reach:
                columns = family.lineage.columns & db.columns(stored).keys()
                cleanings[stored] = Cleaning([], [("true", columns)], family.required)
            elif copies.drop_old_version(stored) is None:
                left.append(
                    f"{stored} may still have {listed(names)} of {table}, and cannot be emptied of it. "
                    f"Rebuild it: `rowcall build --select {family.name} --full-refresh`."
                )
    cleanings = {stored: cleanings[stored] for stored in copies.to_clear(cleanings)}
    copies.clear(cleanings, left)
    clear_samples(db, read_models(db, with_tests=True), copies, left)
    prune_answers(db, project, copies)
    emptied = [family.name for family in copies.families if cleanings.keys() & family.tables]
    in_models = f", and the columns computed from it are emptied in {listed(emptied)}" if emptied else ""
    verb = "was removed from" if db.landing.columns(table).keys().isdisjoint(names) else "is now masked in"
    done.append(f"{listed(names)} {verb} {table}{in_models}.")
    return list(cleanings)
