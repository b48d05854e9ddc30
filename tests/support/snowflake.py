"""A scratch database on Snowflake for each test: on the emulator, or on a real account where one is named.

    from tests.support.snowflake import snowflake  # in a conftest.py

    @pytest.mark.snowflake
    def test_it(project, snowflake):
        snowflake.use(project)  # Its default target is now that database, for the engine, dbt and the commands.

On the emulator, Rowcall has the grants that infra/snowflake/setup.sql and cortex.sql give it, and no others.
ROWCALL_TEST_SNOWFLAKE_ACCOUNT and its kin name a real account; docs/snowflake.md lists them.
ROWCALL_TEST_SNOWFLAKE_LOG names a file in which to keep the emulator's log.
"""

import atexit
import os
import re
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

from rowcall.config.warehouse import SnowflakeSettings
from rowcall.core.processes import LOOPBACK, child, free_port, is_listening, wait_until

SCRIPTS = Path(__file__).parents[2] / "infra" / "snowflake"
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


class Refused(Exception):
    """The emulator did not run an administrator's statement."""


class ScratchDatabase:
    """Apart from `use`, its methods steer the emulator, and so skip the test on a real account."""

    def __init__(self, scripts=("setup.sql", "cortex.sql")):
        self.name = f"ROWCALL_TEST_{uuid4().hex[:12].upper()}"
        self.is_real = "account" in _REAL
        self.settings = {"type": "snowflake", "database": self.name, **(_REAL if self.is_real else _emulator()[0])}
        self._answers = []
        if not self.is_real:
            self.trust(_emulator()[1])
            statements = (statement for script in scripts for statement in self.script(script))
            self.administer(*(statement for statement in statements if "_TRIAL" not in statement))

    def add_trial_database(self):
        """The part of setup.sql that other tests go without, since each database slows the emulator."""
        self.administer(*(statement for statement in self.script("setup.sql") if "_TRIAL" in statement))

    def script(self, name, **replacements):
        """The statements of a file in infra/snowflake, for this database and with these words replaced."""
        text = re.sub(r"--.*", "", (SCRIPTS / name).read_text())
        for old, new in replacements.items():
            text = text.replace(old, new)
        text = re.sub(r"(?<=database )rowcall\b|(?<=database if not exists )rowcall\b|\browcall(?=\.)", self.name, text)
        text = re.sub(r"\browcall_trial\b", f"{self.name}_TRIAL", text)
        return [" ".join(statement.split()) for statement in text.split(";")[:-1]]

    def administer(self, *statements):
        """Runs statements that read no table, as ACCOUNTADMIN until one says `use role`."""
        self._control(administer=statements)

    def add_database(self, suffix):
        """Another database, in which Rowcall's role may make schemas. Gives its name."""
        name = f"{self.name}_{suffix.upper()}"
        self.administer(f"create database {name}", *self.script("adopt.sql", analytics=name, transformer="rowcall"))
        return name

    def connect(self, role):
        """A connection of another user, who has this role."""
        self._control()
        return self._connect(user="ADMIN", role=role)

    def use(self, project, **settings):
        """Makes this database the warehouse of the project's first target, and gives the project."""
        targets = yaml.safe_load((project.root / "rowcall.yml").read_text())["targets"]
        targets[next(iter(targets))]["warehouse"] = self.settings | settings
        project.configure(targets=targets)
        return project

    def statements(self):
        """Each `{"sql": ..., "tag": ..., "warehouse": ...}` that was sent since the last call."""
        sent = self._control()
        self._control(statements=[])
        return sent

    def unparsable(self):
        """Those of Rowcall's `statements` that a second grammar refuses."""
        from tests.support.second_grammar import refused, shapes

        return refused(shapes(each["sql"] for each in self.statements() if '"app": "dbt"' not in each["sql"]))

    def rewrite(self, pattern, replacement):
        """Stands other SQL in for what the emulator lacks, such as a Cortex function. As `re.sub`, in any case."""
        self._answers.append([pattern, replacement])
        self._control(answers=self._answers)

    def fail(self, pattern, code=None, message="", *, skip=0):
        """Statements that match, after the first `skip`, get this error; without a code, the connection drops."""
        self._control(faults=[{"pattern": pattern, "code": code, "message": message, "skip": skip}])

    def set_parameters(self, **parameters):
        """For the sessions that begin from now on, as ALTER ACCOUNT does. `snowflake_times` lists those that act."""
        self._control(parameters=parameters)

    def enlarge(self, *names):
        """From now on the information schema says that the tables of these names have a billion rows."""
        self._control(large=[name.upper() for name in names])

    def mend(self):
        self._control(faults=[], refuses_uploads=False)

    def omit_precisions(self):
        """Gives the numbers in a COPY's result the precision 0, which the connector gives to those of a PUT."""
        self._control(omits_precisions=True)

    def refuse_uploads(self):
        """As a firewall does that lets Snowflake's own host through, and not its storage."""
        self._control(refuses_uploads=True)

    def trust(self, public_key):
        self._control(public_key=public_key)

    def end_sessions(self):
        """As Snowflake does in time with those of a worker that has died."""
        self._control(end_sessions=True)

    def add_stage(self, name, url):
        """An external stage on moto or Azurite, in the schema `stages`, made by the script for its cloud."""
        cloud = "s3" if url.startswith("s3:") else "azure"
        self.administer(*self.script(f"stage_{cloud}.sql", **{f"stages.{cloud}": name}))
        variables = {key: os.environ.get(key) for key in ("AWS_ENDPOINT_URL", "AZURE_STORAGE_CONNECTION_STRING")}
        self._control(stage={"name": name, "url": url, "variables": variables})

    def _control(self, **order):
        if self.is_real:
            pytest.skip("it needs the emulator")
        url = f"http://{LOOPBACK}:{self.settings['port']}/control/{self.name}"
        response = httpx.post(url, json=order, timeout=60, trust_env=False, verify=False)
        if response.status_code == 409:
            raise Refused(response.json())
        return response.raise_for_status().json()

    def discard(self):
        self._control(end_sessions=True, drop=True)

    def _run_on_the_account(self, sql):
        with closing(self._connect()) as db, db.run(sql):
            pass

    def _connect(self, **changes):
        from rowcall.warehouse.snowflake.connection import Connection
        from rowcall.warehouse.snowflake.sign_in import read_sign_in

        settings = SnowflakeSettings(**self.settings | changes)
        return Connection.open(read_sign_in(settings, Path.cwd()), settings.network_timeout)


@pytest.fixture
def snowflake():
    database = ScratchDatabase()
    if database.is_real:  # The emulator makes a database when it is first named.
        database._run_on_the_account(f"create transient database {database.name}")
    yield database
    if database.is_real:
        database._run_on_the_account(f"drop database {database.name}")
    else:
        database.discard()
