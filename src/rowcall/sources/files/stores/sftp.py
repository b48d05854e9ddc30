"""A folder on an SFTP server, reached with sshfs. The server must prove a host key that is known beforehand."""

import logging
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import asyncssh
from sshfs import SSHFileSystem

from rowcall.config.files import FileSource
from rowcall.core.digest import digest
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.sources.files.formats.file_names import is_unfinished
from rowcall.sources.files.stores.filesystem import Details, FsspecStore, read_secret
from rowcall.sources.files.stores.interface import FileUnreadable, MissingFolder, StoredFile, to_the_second

_TIMEOUTS = {"connect_timeout": 30, "keepalive_interval": 20}

logging.getLogger("asyncssh").setLevel(logging.WARNING)  # It logs each request.


class SftpStore(FsspecStore):
    def __init__(self, source: FileSource, project_root: Path) -> None:
        self._address, self._project_root = urlsplit(source.url or ""), project_root
        _, slash, folder = (source.url or "").removeprefix("sftp://").partition("/")
        is_in_home = not slash or folder.partition("/")[0] == "~"
        folder = posixpath.normpath(f"./{folder[1:]}" if is_in_home else f"/{folder.lstrip('/')}")
        folder = f"./{folder}" if is_in_home and folder != "." else folder
        super().__init__(source, f"{folder.rstrip('/')}/")

    def _connect(self) -> Any:
        return SSHFileSystem(
            self._address.hostname,
            port=self._address.port or (),
            username=unquote(self._address.username or ""),
            known_hosts=self._trusted_keys(),
            skip_instance_cache=True,
            **self._sign_in(),
            **_TIMEOUTS,
        )

    def _trusted_keys(self) -> Any:
        """sshfs would trust any server. For asyncssh, `()` stands for the user's known_hosts."""
        if not self.source.host_key:
            return ()
        try:
            return [asyncssh.import_public_key(self.source.host_key)], [], []
        except ValueError:
            raise SettingsError(
                f"{self.url}: `host_key` must be a public key, such as `ssh-ed25519 AAAA...`."
            ) from None

    def _sign_in(self) -> dict[str, Any]:
        """The agent and the keys in ~/.ssh are tried only if the source names no secret."""
        source = self.source
        password = source.password.get_secret_value() if source.password else None
        secret = str(read_secret(source.credentials)) if source.credentials else None
        try:
            if source.private_key:
                key = asyncssh.read_private_key(
                    self._project_root / Path(source.private_key).expanduser(), password or secret
                )
            elif secret and "PRIVATE KEY-----" in secret:
                key = asyncssh.import_private_key(secret, password)
            else:
                return {"password": password or secret, "client_keys": None} if password or secret else {}
        except (OSError, ValueError):
            raise SettingsError(
                f"{self.url}: the private key cannot be read. Check `private_key`, and `password` if the key has one."
            ) from None
        return {"client_keys": [key], "agent_path": None, "password": password}

    def _walk(self, files: Any) -> Iterator[Details]:
        """fsspec's own walk passes over a folder that it cannot list."""
        folders = [self.prefix]
        while folders:
            try:
                found = files.ls(folder := folders.pop(), detail=True)
            except (FileNotFoundError, NotADirectoryError):
                if folder == self.prefix:
                    raise MissingFolder(f"The folder {self.url} does not exist.") from None
                continue
            except PermissionError:
                raise RowcallError(f"{self.url}: the user may not list {folder}.") from None
            for details in found:
                if details["type"] == "link":
                    yield from self._follow(files, details["name"])
                elif details["type"] != "directory":
                    yield details
                elif not posixpath.basename(details["name"]).startswith("."):
                    folders.append(details["name"])

    def _follow(self, files: Any, link: str) -> Iterator[Details]:
        """A link to a file counts as that file. One to a folder could lead in a circle, and is not followed."""
        try:
            yield files.info(link)
        except FileNotFoundError:
            return

    def _stored(self, path: str, details: Details) -> StoredFile | None:
        if is_unfinished(path):
            return None
        if details["mtime"] is None or details["size"] is None:
            raise RowcallError(f"{self.url}: the server gives no time or size of {path}, so a change would go unseen.")
        modified = to_the_second(details["mtime"])
        # Files with one version count as the same bytes, and two paths may well share a size and a second.
        return StoredFile(path, digest(path, details["size"], modified), modified, details["size"])

    def _explain(self, error: Exception, path: str | None) -> RowcallError | None:
        if isinstance(error, asyncssh.HostKeyNotVerifiable | asyncssh.KeyExchangeFailed):
            place = "`host_key`" if self.source.host_key else "in ~/.ssh/known_hosts"
            return RowcallError(
                f"{self.url}: the server's host key is not {place}, so no password was sent. Ask the server's "
                "owner for "
                "its public key, and set `host_key` to it or add it to ~/.ssh/known_hosts."
            )
        if path and isinstance(error, PermissionError | asyncssh.SFTPFailure):
            return FileUnreadable(f"{path} cannot be read: the server refuses it.")
        if isinstance(error, PermissionError):
            return RowcallError(f"{self.url}: the server refuses the user. Check the password or `private_key`.")
        return None


STORE = SftpStore
