"""Whole runs of the movielens pipeline."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path

import httpx

from benchmarks.measure import DBT, ROWCALL, Bench, Timing, expect, timed, value
from rowcall.core.processes import child, free_port, wait_until
from rowcall.demo.example import Workspace, write_csv
from rowcall.demo.movielens import write_samples
from rowcall.demo.stores import s3_landing
from rowcall.serving.server import api_url, is_healthy
from rowcall.serving.standby import replacing_standby

_RATINGS = ("userId", "movieId", "rating", "timestamp")
_NO_SERVER = ["env", "-u", "PREFECT_API_URL"]


def _built_project(root: Path) -> Path:
    timed([*ROWCALL, "init", root], root.parent)
    write_samples(root / "landing" / "movielens")
    timed([*ROWCALL, "run"], root)
    return root


def _bare_dbt(root: Path) -> Callable[[Path], Timing]:
    """Builds, in a copy of the project, what a new file of ratings makes due."""
    bare = shutil.copytree(root, root.with_name(f"{root.name}-bare"))
    timed([*ROWCALL, "dbt", "parse"], bare)
    dbt = [*DBT, "build", "--profiles-dir", "../.rowcall/dbt/local"]
    build = partial(timed, [*dbt, "--select", "source:movielens.ratings+"], bare / "dbt")
    build()  # As Rowcall has, so that neither parses the whole project.
    return lambda _: build()


def _ratings(folder: Path, user: int) -> Path:
    rows = [(user + n // 100, n % 100 + 1, 4, 1_700_000_000) for n in range(1000)]
    return write_csv(folder / f"ratings-{user}.csv", _RATINGS, rows)


def nothing_to_do(bench: Bench) -> None:
    root = _built_project(bench.folder / "idle")
    run = partial(timed, cwd=root, prints="Nothing to build")
    bench.in_turn(
        "`rowcall run` with nothing to do",
        {
            "Rowcall": lambda _: run([*_NO_SERVER, *ROWCALL, "run"]),
            "importing Prefect": lambda _: timed([sys.executable, "-c", "from prefect import flow"], root),
            "with a server": lambda _: run([*ROWCALL, "run"]),
        },
    )


def while_developing(bench: Bench) -> None:
    root, numbers = _built_project(bench.folder / "developed"), count(1)
    dbt = _bare_dbt(root)

    def run(_: Path) -> Timing:
        _ratings(root / "landing" / "movielens", user := next(numbers) * 10_000)
        timing = timed([*_NO_SERVER, *ROWCALL, "run"], root)
        expect(root, f"select count(*) from movielens.fct_ratings where user_id >= {user}", 1000)
        return timing

    try:
        first = run(root).seconds
        work = f"`rowcall run` with a 1,000-row file and no server, again and again (the first time: {first:.0f} s)"
        bench.in_turn(work, {"Rowcall": run, "`dbt build`": dbt})
    finally:
        with replacing_standby(root / ".rowcall" / "prefect"):
            pass


def put_to_published(bench: Bench) -> None:
    root, numbers = _built_project(bench.folder / "served"), count(1)
    dbt = _bare_dbt(root)
    with ExitStack() as stack:
        landing = s3_landing(Workspace(root, bench.folder, None, stack), "movielens")
        moved = [*ROWCALL, "resync", "movielens", "--moved"]
        subprocess.run(moved, cwd=root, env={**os.environ, **landing.environment}, capture_output=True, check=True)
        port = free_port()
        api = stack.enter_context(httpx.Client(base_url=api_url(port), trust_env=False))
        serve = [*_NO_SERVER, *ROWCALL, "serve", "--port", str(port)]
        process = stack.enter_context(child(serve, bench.folder / "serve.log", landing.environment, cwd=root))
        wait_until(lambda: is_healthy(api_url(port)), process)
        _wait_for_rest(api)

        def arrive(scratch: Path) -> Timing:
            file = _ratings(scratch, user := next(numbers) * 10_000)
            put_at = datetime.now(UTC).replace(tzinfo=None)
            landing.put(file)
            _wait_for_rest(api)
            expect(root, f"select count(*) from movielens.fct_ratings where user_id >= {user}", 1000)
            published_at = value(root, "select published_at from rowcall.pipelines where name = 'movielens'")
            return Timing((published_at - put_at).total_seconds())

        bench.in_turn("A 1,000-row file, from S3 put to published mart", {"Rowcall": arrive, "`dbt build`": dbt})


def _wait_for_rest(api: httpx.Client) -> None:
    """Until a new run has ended and no other has begun for a while."""

    def runs(*states: str) -> int:
        return int(api.post("/flow_runs/count", json={"flow_runs": {"state": {"type": {"any_": states}}}}).json())

    before, quiet, deadline = runs("COMPLETED"), 0, time.monotonic() + 300
    while quiet < 6:
        if time.monotonic() > deadline:
            raise SystemExit("The served flows did not come to rest.")
        time.sleep(1)
        quiet = quiet + 1 if runs("COMPLETED") > before and not runs("PENDING", "RUNNING") else 0
