"""Takes erased values out of the lakehouse, with each old file and the log that names it."""

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.wording import counted, listed
from rowcall.lakehouse.update import update_lakehouse
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.lakehouse import read_entries, requested_purge, save_entries, unreached_lakehouses


def clear_lakehouse(project: Project, done: list[str], left: list[str]) -> None:
    """Call it after `request_purge`, outside any session. Only what the ledger then says counts as cleared."""
    try:
        reasons = update_lakehouse(project).failures
    except RowcallError as error:
        reasons = [str(error)]
    with open_warehouse(project).read() as db:
        unreached, request = unreached_lakehouses(db, project.lakehouse), requested_purge(db)
        entries = [entry for entry in read_entries(db) if entry.url not in unreached]
    left += [
        f"The lakehouse at {url} may have the rows, and the target's `lakehouse` does not name it. Name it, and run "
        f"this again; or delete it, and run `rowcall lakehouse --forget {url}`."
        for url in unreached
    ]
    if waiting := [entry.location for entry in entries if entry.purged != request]:
        left.append(" ".join([f"{listed(waiting)} may have the rows.", *reasons[:3], "Then run this again."]))
    elif entries:
        done.append(f"Cleared the lakehouse: {counted(len(entries), 'Delta table')}, with no earlier version left.")
        if project.lakehouse and project.lakehouse.kind != "folder":
            done.append("If its bucket keeps versions of deleted objects, those have the rows until they expire.")


def forget_lakehouse(project: Project, url: str) -> str:
    """For one that the target no longer has. Its files stay as they are."""
    with open_warehouse(project).write() as db, db.transaction():
        known, url = unreached_lakehouses(db, project.lakehouse), url.rstrip("/")
        if url not in known:
            raise SettingsError(f"{url} is no earlier lakehouse of this target. Those are: {listed(known) or 'none'}.")
        entries = [entry for entry in read_entries(db) if entry.url == url]
        save_entries(db, forgotten=entries)
        outcome = f"Forgot {counted(len(entries), 'Delta table')} at {url}. `rowcall erase` no longer names them."
        record_command(db, "lakehouse --forget", outcome)
        return outcome
