"""Enriching many inputs, against a server that answers at once."""

import os
import sys
from functools import partial
from pathlib import Path

import yaml

from benchmarks import instant_model
from benchmarks.instant_model import INPUTS, text
from benchmarks.measure import ROWCALL, Bench, Timing, expect, project_with, timed
from rowcall.core.processes import child, free_port, is_listening, wait_until


def many_inputs(bench: Bench) -> None:
    def ours(folder: Path) -> Timing:
        table = {"files": "*.csv", "key": ["id"], "columns": {"id": "integer", "body": "text"}}
        root = project_with(folder, "desk", {"url": "landing", "tables": {"tickets": table}})
        settings = yaml.safe_load((root / "rowcall.yml").read_text())
        settings["targets"]["local"]["llm"] = {
            "provider": "openai",
            "model": "m",
            "base_url": f"http://127.0.0.1:{port}/v1",
        }
        enrichment = {"input": "raw_desk.tickets", "complete": {"prompt": "{body}"}, "max_calls": 2 * INPUTS}
        (root / "rowcall.yml").write_text(yaml.safe_dump(settings | {"enrichments": {"queue": enrichment}}))
        (root / "landing").mkdir(exist_ok=True)
        timings = []
        for name, numbers in (("first", range(INPUTS)), ("later", [INPUTS])):
            (file := root / "landing" / f"{name}.csv").write_text(
                "id,body\n" + "".join(f"{n},{text(n)}\n" for n in numbers)
            )
            os.utime(file, (len(timings), len(timings)))
            timed([*ROWCALL, "load"], root)
            timings.append(timed([*ROWCALL, "enrich"], root))
        expect(root, "select count(answer) from enriched.queue", INPUTS + 1)
        later.append(timings[1])
        return timings[0]

    port, later = free_port(), []
    with child([sys.executable, instant_model.__file__, "server", str(port)], bench.folder / "model.log", {}) as server:
        assert wait_until(lambda: is_listening(port), server)
        bare = partial(timed, [sys.executable, instant_model.__file__, "client", str(port)])
        bench.in_turn(f"Enriching {INPUTS:,} inputs", {"Rowcall": ours, "a bare client": bare})
    print(f"| Then one new input | {later[-1]} | |", flush=True)
