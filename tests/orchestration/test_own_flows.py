"""A user's flow under `rowcall.api.flow` runs, fails and is retried as under Prefect's own decorator."""

from tests.support import forks

SCRIPT = """
import asyncio
from collections import Counter

from rowcall.api import flow, read_project

tries = Counter()

def fail(name):
    tries[name] += 1
    raise ValueError(name)

@flow(retries=1)
async def coroutine():
    await asyncio.sleep(0)
    fail("coroutine")

@flow(retries=1)
def generator():
    yield 1
    fail("generator")

@flow(retries=1)
async def async_generator():
    yield 1
    fail("async_generator")

@flow
async def bare(n: int):
    return n + 1

@flow
async def secretive():
    read_project(start="a row's value")

async def drain():
    return [item async for item in async_generator()]

for run in (lambda: asyncio.run(coroutine()), lambda: list(generator()), lambda: asyncio.run(drain())):
    try:
        run()
    except ValueError:
        pass
state = asyncio.run(secretive(return_state=True))
print(dict(tries), asyncio.run(bare("1")), state.name, "UnexpectedError" in state.message)
"""


def test_coroutines_and_generators_fail_their_run_and_are_retried(prefect, tmp_path):
    done = forks.python("-c", SCRIPT, cwd=tmp_path)
    assert done.stdout == "{'coroutine': 2, 'generator': 2, 'async_generator': 2} 2 Failed True\n", done.stderr
    runs = prefect.post("/flow_runs/filter", json={"flows": {"name": {"any_": ["coroutine"]}}}).json()
    assert [(run["state_name"], run["run_count"]) for run in runs] == [("Failed", 2)]
