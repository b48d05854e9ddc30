"""A scratch database on Snowflake for each test: on the emulator, or on a real account where one is named.

    from tests.support.snowflake import snowflake  # in a conftest.py

    @pytest.mark.snowflake
    def test_it(project, snowflake):
        snowflake.use(project)  # Its default target is now that database, for the engine, dbt and the commands.

ROWCALL_TEST_SNOWFLAKE_ACCOUNT and its kin name a real account; docs/snowflake.md lists them.
ROWCALL_TEST_SNOWFLAKE_LOG names a file in which to keep the emulator's log.
"""

import atexit
import os
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from uuid import uuid4

import httpx
import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from rowcall.children import LOOPBACK, child, free_port, is_listening, wait_until
from rowcall.config.warehouse import SnowflakeSettings

_REAL = {
    name: value
    for name in ("account", "user", "private_key_path", "private_key_passphrase", "role", "warehouse")
    if (value := os.environ.get(f"ROWCALL_TEST_SNOWFLAKE_{name.upper()}"))
}


def write_key(path, passphrase=None):
    """Gives the public half. A key on a curve is far quicker to load, which every sign-in does."""
    key = rsa.generate_private_key(65537, 2048) if passphrase else ec.generate_private_key(ec.SECP256R1())
    pem = serialization.Encoding.PEM
    lock = serialization.BestAvailableEncryption(passphrase.encode()) if passphrase else serialization.NoEncryption()
    path.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock))
    return key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


@cache
def _emulator():
    """One for each process, however many conftest files import the fixture. Gives its settings and public key."""
    stack = ExitStack()
    atexit.register(stack.close)
    folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rowcall-snowflake-"))), free_port()
    command = [sys.executable, "-m", "tests.support.snowflake_server", str(port)]
    log = Path(os.environ.get("ROWCALL_TEST_SNOWFLAKE_LOG") or folder / "server.log")
    process = stack.enter_context(child(command, log, {"TMPDIR": str(folder)}, cwd=Path(__file__).parents[2]))
    assert wait_until(lambda: is_listening(port), process), log.read_text()
    where = {"account": "emulator", "host": LOOPBACK, "port": port, "protocol": "http", "warehouse": "ROWCALL_WH"}
    return where | {"user": "ROWCALL", "private_key_path": str(folder / "key.p8")}, write_key(folder / "key.p8")


class ScratchDatabase:
    """Apart from `use`, its methods steer the emulator, and so skip the test on a real account."""

    def __init__(self):
        self.name = f"ROWCALL_TEST_{uuid4().hex[:12].upper()}"
        self.is_real = "account" in _REAL
        self.settings = {"type": "snowflake", "database": self.name, **(_REAL if self.is_real else _emulator()[0])}
        self._answers = []
        if not self.is_real:
            self.trust(_emulator()[1])

    def use(self, project, **settings):
        """Makes this database the warehouse of the project's first target, and gives the project."""
        targets = yaml.safe_load((project.root / "rowcall.yml").read_text())["targets"]
        targets[next(iter(targets))]["warehouse"] = self.settings | settings
        project.configure(targets=targets)
        return project

    def statements(self):
        """Each `{"sql": ..., "tag": ...}` that was sent since the last call."""
        sent = self._control()
        self._control(statements=[])
        return sent

    def rewrite(self, pattern, replacement):
        """Stands other SQL in for what the emulator lacks, such as a Cortex function. As `re.sub`, in any case."""
        self._answers.append([pattern, replacement])
        self._control(answers=self._answers)

    def fail(self, pattern, code=None, message="", *, skip=0):
        """Statements that match, after the first `skip`, get this error; without a code, the connection drops."""
        self._control(faults=[{"pattern": pattern, "code": code, "message": message, "skip": skip}])

    def mend(self):
        self._control(faults=[])

    def trust(self, public_key):
        self._control(public_key=public_key)

    def end_sessions(self):
        """As Snowflake does in time with those of a worker that has died."""
        self._control(end_sessions=True)

    def add_stage(self, name, url):
        """An external stage on moto or Azurite."""
        variables = {key: os.environ.get(key) for key in ("AWS_ENDPOINT_URL", "AZURE_STORAGE_CONNECTION_STRING")}
        self._control(stage={"name": name, "url": url, "variables": variables})

    def _control(self, **order):
        if self.is_real:
            pytest.skip("it needs the emulator")
        url = f"http://{LOOPBACK}:{self.settings['port']}/control/{self.name}"
        return httpx.post(url, json=order, timeout=60, trust_env=False, verify=False).raise_for_status().json()

    def _administer(self, sql):
        from rowcall.warehouse.snowflake.connection import Connection
        from rowcall.warehouse.snowflake.sign_in import read_sign_in

        settings = SnowflakeSettings(**self.settings)
        with closing(Connection(read_sign_in(settings, Path.cwd()), settings.network_timeout)) as db, db.run(sql):
            pass


@pytest.fixture
def snowflake():
    database = ScratchDatabase()
    if database.is_real:  # The emulator makes a database when it is first named.
        database._administer(f"create transient database {database.name}")
    yield database
    if database.is_real:
        database._administer(f"drop database {database.name}")
    else:
        database._control(end_sessions=True, drop=True)
