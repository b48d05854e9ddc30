"""`make soak`: `rowcall serve` under a commit a second, beside a reader and the on-call commands. Linux only.

SOAK_MINUTES is how long memory and disk are watched, after the commands.
"""

import os
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx

from tests.serving.test_serve import descendants, serve  # noqa: F401
from tests.support.lakehouse import Lake
from tests.support.project import eventually
from tests.support.served import TABLE, come_to_rest, published, with_marts

MINUTES = float(os.environ.get("SOAK_MINUTES", 15))
MB = 1 << 20
PROCESSES = {"processes.py": "tethers", "multiprocessing": "forkserver", "uvicorn": "server", "runner": "runner"}
READER = """
import duckdb, sys, time
held, seen = duckdb.connect(), set()
held.execute(f"attach '{sys.argv[1]}' as held (read_only)")
while True:
    assert held.sql("select count(*) from held.live_db.ids_db").fetchall()[0][0]
    with duckdb.connect() as new:
        new.execute(f"attach '{sys.argv[1]}' as new (read_only)")
        print(new.sql("select count(*) from new.live_db.ids_db").fetchall()[0][0], flush=True)
    time.sleep(2)
"""


def feed(project, postgres, stop):
    """Gives how many rows it has committed, and how many files it has dropped."""
    with postgres.connect(autocommit=True) as db:
        for second in count(1):
            db.execute("insert into t values (%s, %s)", [second, f"{second}@example.org"])
            if second % 20 == 0:
                project.write(f"landing/{second // 20}.csv", f"id\n{second // 20}\n")
            if stop.wait(1):
                break
    return second, second // 20


def be_on_call(project):
    def command(*arguments, exits=0):
        began = time.monotonic()
        output = project.cli(*arguments, exits=exits).stdout
        print(f"{time.monotonic() - began:5.0f} s  rowcall {' '.join(arguments)}")
        return output

    for arguments in (["history"], ["diff", "ids_db"], ["plan"], ["status"], ["pause", "disk"], ["resume", "disk"]):
        command(*arguments)
    command("rollback", "live_db", "--yes")
    held = published(project, "db")
    project.write("landing/wrong.csv", "id\n-1\n")
    eventually(lambda: -1 in published(project, "disk"), 300)
    command("unload", "disk", "wrong.csv", "--yes")
    assert published(project, "db") == held
    command("resume", "live_db")
    command("erase", "db.t", "--where", "email=ann@example.org", "--yes")
    command("verify", "--mend")
    command("build", "--select", "ids_db", "--full-refresh")
    project.write("dbt/tests/fails.sql", "select * from {{ ref('ids_disk') }} where id = 0")
    command("build", exits=1)
    assert "fails" in command("failures")
    command("publish", "live_disk", "--reason", "It is known.")
    (project.root / "dbt/tests/fails.sql").unlink()
    command("sandbox")


def memory(pids):
    """By process. A share of what forks have in common would move with the number of runs."""
    sizes = {}
    for pid in pids:
        with suppress(OSError, IndexError):
            command = Path(f"/proc/{pid}/cmdline").read_text()
            name = next((name for sign, name in PROCESSES.items() if sign in command), "serve")
            sizes[name, pid] = int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) << 10
    return sizes


def disk(*folders):
    sizes = Counter()
    for folder in folders:
        for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
            with suppress(OSError):
                is_prefects = path.relative_to(folder).parts[0] == "prefect"
                sizes["Prefect" if is_prefects else folder.name] += path.lstat().st_size
    return sizes


def test_memory_and_disk_stay_level_and_no_row_is_lost(project, postgres, serve, tmp_path):  # noqa: F811
    postgres.run("create table t (id int primary key, email text)")
    postgres.run("insert into t values (-1, 'ann@example.org'), (0, 'bob@example.org')")
    project.write("landing/0.csv", "id\n0\n")
    with_marts(project, {"db": {"url": postgres.url, "history": True}, "disk": {"url": "landing", "tables": TABLE}})
    lake, state, stop = Lake(project), project.root / ".rowcall", threading.Event()
    (tmp_path / "tmp").mkdir()
    # The last minute's runs are never pruned. Under a limit that they alone exceed, the size would follow their rate.
    os.environ.update(TMPDIR=str(tmp_path / "tmp"), ROWCALL_HISTORY_MB="20")
    process, port = serve()
    api = httpx.Client(base_url=f"http://127.0.0.1:{port}/api", timeout=60, trust_env=False)
    come_to_rest(api)
    samples, log = [], tmp_path / "reader.log"
    with ThreadPoolExecutor() as pool, log.open("w") as output:
        command = [sys.executable, "-c", READER, state / "warehouse-published.duckdb"]
        reader, fed = subprocess.Popen(command, stdout=output), pool.submit(feed, project, postgres, stop)
        try:
            eventually(lambda: len(set(log.read_text().split())) > 2 or reader.poll(), 300)
            be_on_call(project)
            end = time.monotonic() + MINUTES * 60
            while time.monotonic() < end:
                samples.append((memory({process.pid, *descendants(process.pid)}), disk(state, tmp_path / "tmp")))
                time.sleep(5)
            stop.set()
            rows, files = fed.result()
            eventually(lambda: log.read_text().split()[-1] == str(rows + 1) or reader.poll(), 300)
            assert reader.poll() is None
        finally:
            stop.set()
            reader.kill()

    eventually(lambda: published(project, "disk") == list(range(files + 1)), 300)
    assert published(project, "db") == list(range(rows + 1))
    eventually(lambda: not lake.status().lakehouse.behind, 300)
    lake.require_equal()
    assert (lake.holding("ann@example.org"), lake.status().attention) == ([], [])
    troubles = [line for line in (project.root / "serve.log").read_text().splitlines() if ": done in" not in line]
    assert [line for line in troubles if " crashed" in line or (" failed" in line and "fails" not in line)] == []
    print(f"{rows:,} commits and {files:,} files; the reader saw {len(set(log.read_text().split())):,} publications.")

    lasting = set.intersection(*(set(sizes) for sizes, _ in samples))
    series = {
        f"memory of {name}": [sum(sizes[each] for each in lasting if each[0] == name) for sizes, _ in samples]
        for name in sorted({name for name, _ in lasting})
    }
    series |= {f"disk of {name}": [sizes[name] for _, sizes in samples] for name in (".rowcall", "Prefect", "tmp")}
    third, grown = len(samples) // 3, []
    for name, sizes in series.items():
        first, middle, last = (max(sizes[start : start + third]) for start in (0, third, len(sizes) - third))
        print(f"{name:>20}: at most {first / MB:.1f}, {middle / MB:.1f} and {last / MB:.1f} MB in each third")
        grown += [name] if last > middle * 1.05 + 2 * MB else []
    assert grown == []
