"""Makes Prefect's server, and holds its SQLite file to a size.

Prefect deletes by age alone, and a busy source adds gigabytes a day.
"""

import logging
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Any

_LOOK_SECONDS = 20
_RUNS_AT_ONCE, _EVENTS_AT_ONCE = 20, 2_000
_FAILURES_KEPT = 1_000
_ENDED = "select id, end_time from flow_run where end_time < datetime('now', '-1 minute') and state_type"
"""The listener still asks for a run that has just ended."""
_FAILED = "in ('FAILED', 'CRASHED')"


def create_server(most_bytes: int) -> Any:
    """Returns Prefect's ASGI application. A thread prunes its history for as long as the process lives."""
    from prefect.server.api import server
    from prefect.settings import get_current_settings

    url = get_current_settings().server.database.connection_url
    scheme, _, path = (url.get_secret_value() if url else "").partition(":///")
    if scheme.startswith("sqlite"):
        arguments = (Path(path), most_bytes)
        threading.Thread(target=_keep_pruned, args=arguments, name="rowcall-history", daemon=True).start()
    return server.create_app()


def _keep_pruned(database: Path, most: int) -> None:
    while True:
        time.sleep(_LOOK_SECONDS)
        try:
            prune(database, most)
        except sqlite3.Error as error:
            logging.getLogger(__name__).warning("Old runs could not be deleted: %s", error)


def prune(database: Path, most: int) -> None:
    """Deletes the oldest runs, with their tasks, logs, artifacts and events, until the rest fits.

    The last failures stay. The file does not shrink: new runs take the room.
    """
    with closing(sqlite3.connect(f"{database.resolve().as_uri()}?mode=rw", timeout=60, uri=True)) as db:
        db.execute("pragma foreign_keys = on")
        while _used_bytes(db) > most and (runs := _oldest_runs(db)):
            ids, among = [id for id, _ in runs], f"in ({', '.join('?' * len(runs))})"
            with db:
                db.execute("begin immediate")
                for table, column in (("log", "flow_run_id"), ("artifact", "flow_run_id"), ("flow_run", "id")):
                    db.execute(f"delete from {table} where {column} {among}", ids)
            for table in ("event_resources", "events"):
                _delete_events(db, table, before=runs[-1][1])


def _oldest_runs(db: sqlite3.Connection) -> list[tuple[str, str]]:
    failures = f"select * from ({_ENDED} {_FAILED} order by end_time desc limit -1 offset {_FAILURES_KEPT})"
    query = f"{_ENDED} in ('COMPLETED', 'CANCELLED') union all {failures} order by end_time limit {_RUNS_AT_ONCE}"
    return db.execute(query).fetchall()


def _delete_events(db: sqlite3.Connection, table: str, before: str) -> None:
    """A few at a time, since the server's own writes wait meanwhile."""
    some, count = f"select rowid from {table} where occurred < ? limit {_EVENTS_AT_ONCE}", _EVENTS_AT_ONCE
    while count == _EVENTS_AT_ONCE:
        with db:
            db.execute("begin immediate")
            count = db.execute(f"delete from {table} where rowid in ({some})", [before]).rowcount
        time.sleep(0.05)


def _used_bytes(db: sqlite3.Connection) -> int:
    pages, free, size = (db.execute(f"pragma {n}").fetchone()[0] for n in ("page_count", "freelist_count", "page_size"))
    return int((pages - free) * size)
