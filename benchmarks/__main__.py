"""`make bench`: prints the table of docs/performance.md. Name benchmarks to run only those."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import adopted, anomalies, enrichment, files, marts, postgres, profiles, python, runs, snowflake, trace
from benchmarks.measure import Bench
from rowcall.core.processes import free_port
from rowcall.core.telemetry import OFFLINE
from rowcall.serving.server import local_server

BENCHMARKS = {
    run.__name__: run
    for run in (
        files.large_csv,
        files.many_files,
        files.small_into_large,
        python.many_dicts,
        postgres.changes,
        postgres.history,
        postgres.first_sync,
        postgres.many_tables,
        postgres.verify,
        marts.large_mart,
        adopted.adopted,
        adopted.disk,
        trace.trace,
        enrichment.many_inputs,
        runs.nothing_to_do,
        runs.while_developing,
        runs.put_to_published,
        profiles.profile_cost,
        snowflake.statements,
        anomalies.anomalies,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {unknown.pop()}")
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_", "ROWCALL_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="rowcall-bench-") as scratch:
        folder = Path(scratch)
        os.environ.update(OFFLINE, RUNTIME__DLTHUB_TELEMETRY="false", DAGSTER_DISABLE_TELEMETRY="1")
        os.environ.update(PREFECT_HOME=str(folder / "home"))
        with local_server(folder / "prefect", free_port()) as server:
            os.environ["PREFECT_API_URL"] = server.url
            print("| Work | Rowcall | Baseline (Rowcall's time as a multiple of it) |\n|---|---|---|")
            for name in arguments.names or BENCHMARKS:
                BENCHMARKS[name](Bench(folder, arguments.rounds))


if __name__ == "__main__":
    main()
