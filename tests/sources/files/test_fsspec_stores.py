"""SFTP against asyncssh's server, and Google Cloud Storage against an emulator. Both listen on loopback."""

import asyncio
import os
import threading
import time

import pytest

from rowcall.core.errors import RowcallError
from rowcall.core.processes import free_port
from rowcall.scaffold.add import add_source
from rowcall.sources.kinds import open_source
from tests.support.stores import Folder, Shop

pytestmark = pytest.mark.extended
PASSWORD = "p@ss/w0rd"


@pytest.fixture
def sftp(project, tmp_path, monkeypatch):
    """A shop whose folder is served. It notes each password that the server is sent."""
    import asyncssh

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setattr("rowcall.sources.files.settling.REMOTE_FILE_SECONDS", 0)
    shop, key = Shop(project, Folder(tmp_path / "server" / "out")), asyncssh.generate_private_key("ssh-ed25519")
    user_key = asyncssh.generate_private_key("ssh-ed25519")
    user_key.write_private_key(project.root / "id")
    shop.sent, shop.host_key = [], key.export_public_key().decode().strip()

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, _user, password):
            shop.sent.append(password)
            return password == PASSWORD

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Server,
            server_host_keys=[key],
            authorized_client_keys=asyncssh.import_authorized_keys(user_key.export_public_key().decode()),
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(tmp_path / "server")),
        )

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    server = asyncio.run_coroutine_threadsafe(listen(), loop).result()
    shop.port = server.get_port()
    shop.store.url = f"sftp://kim:p%40ss%2Fw0rd@127.0.0.1:{shop.port}/out"
    yield shop
    loop.call_soon_threadsafe(server.close)


def test_an_unknown_host_key_gets_no_password_and_the_password_is_kept_secret(sftp, tmp_path):
    project = sftp.project
    sftp.put("t_1.csv", "id\n1\n")
    with pytest.raises(RowcallError, match="host key") as error:
        add_source(project.settings, "shop", sftp.store.url)
    assert sftp.sent == []
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{sftp.port} {sftp.host_key}\n")
    add_source(project.settings, "shop", sftp.store.url)
    sftp.load()
    source = open_source(project.settings, "shop")
    assert (sftp.live("id"), source.flow, source.settings.kind) == ([(1,)], "load_folder", "folder")
    checked = list(source.check(has_warehouse=True))
    shown = [error.value, source.settings, source.how_watched, checked, project.rows("from rowcall.state")]
    assert "1 file" in repr(checked) and "w0rd" not in repr(shown) + (project.root / "rowcall.yml").read_text()
    sftp.table({"host_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43})
    with pytest.raises(RowcallError, match="host key"):
        sftp.load()


def test_a_file_that_is_being_uploaded_does_not_load_whatever_the_servers_clock_says(sftp, monkeypatch):
    url = f"sftp://kim@127.0.0.1:{sftp.port}/~/out"
    sftp.table({"url": url, "host_key": sftp.host_key, "private_key": "id", "quiet_period": "0.3s"})
    sftp.put("a.csv", "id\n1\n", 1000)
    sftp.put("b.csv.filepart", "id\n9\n", 1000)
    sftp.put("in/c #1.csv", "id\n3\n", 1000)
    sleep = time.sleep
    with monkeypatch.context() as patched:
        patched.setattr(time, "sleep", lambda seconds: (sftp.put("a.csv", "id\n1\n2\n", 1001), sleep(seconds)))
        sftp.load()
    assert sftp.live("id") == [("3",)]
    sftp.load(paths=["a.csv", "gone.csv"])
    assert sftp.live("id") == [("1",), ("2",), ("3",)]


def test_a_bucket_of_google_loads_what_is_new_or_changed(project, tmp_path, monkeypatch):
    import httpx
    from gcp_storage_emulator.server import create_server
    from google.oauth2.credentials import Credentials

    endpoint = os.environ["STORAGE_EMULATOR_HOST"] = f"http://127.0.0.1:{(port := free_port())}"
    monkeypatch.setattr("google.auth.default", lambda **_: (Credentials("test"), None))

    def put(name, text):
        where = {"uploadType": "media", "name": name}
        httpx.post(
            f"{endpoint}/upload/storage/v1/b/acme/o",
            params=where,
            content=text,
            headers={"Content-Type": "text/csv"},
            trust_env=False,
        ).raise_for_status()

    shop = Shop(project, Folder(tmp_path / "unused"))
    with create_server("127.0.0.1", port, in_memory=True, default_bucket="acme"):
        put("in/t_1.csv", "n\n1\n")
        put("in-old/t_0.csv", "n\n0\n")
        add_source(project.settings, "shop", "gs://acme/in")
        assert shop.load().files == 1
        put("in/t_1.csv", "n\n2\n")
        put("in/t_2.csv", "n\n3\n")
        assert (shop.load(paths=["t_1.csv", "t_9.csv"]).files, shop.load().files, shop.load().files) == (1, 1, 0)
        assert shop.live("n") == [(2,), (3,)]
