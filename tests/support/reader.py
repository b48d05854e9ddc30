"""Another program that has a DuckDB file open, as a notebook does."""

import json
import subprocess
import sys
from contextlib import contextmanager

_HOLDING = """
import duckdb, json, sys
connection = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
for line in sys.stdin:
    print(json.dumps(connection.execute(line).fetchall(), default=str), flush=True)
"""


class Reader:
    def __init__(self, process):
        self._process, self.pid = process, process.pid

    def rows(self, sql):
        print(sql, file=self._process.stdin, flush=True)
        return list(map(tuple, json.loads(self._process.stdout.readline())))


@contextmanager
def holding(path, *, read_only=True):
    """It works in another folder than the file's."""
    command = [sys.executable, "-c", _HOLDING, str(path), str(read_only)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd="/") as process:
        reader = Reader(process)
        assert reader.rows("select 1")
        yield reader
