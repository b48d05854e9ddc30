"""A bucket of Google Cloud Storage, reached with gcsfs."""

import base64
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import google.auth
from gcsfs.core import GCSFileSystem
from gcsfs.retry import HttpError
from google.auth.exceptions import DefaultCredentialsError
from google.oauth2 import service_account

from rowcall.config.files import FileSource
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.sources.files.stores.filesystem import Details, FsspecStore, read_secret
from rowcall.sources.files.stores.interface import FileUnreadable, StoredFile, split_url, to_the_second

_SCOPES = ["https://www.googleapis.com/auth/devstorage.read_only"]

logging.getLogger("gcsfs").setLevel(logging.CRITICAL)  # It logs Google's own text of each error that it raises.


class GcsStore(FsspecStore):
    def __init__(self, source: FileSource, _project_root: Path) -> None:
        super().__init__(source, "/".join(split_url(source.url or "")))

    def _connect(self) -> Any:
        token = self._credentials()  # Left to itself, gcsfs goes on without any, and then blames the bucket.
        return GCSFileSystem(token=token, access="read_only", use_listings_cache=False, skip_instance_cache=True)

    def _credentials(self) -> Any:
        if block := self.source.credentials:
            key = read_secret(block)
            try:
                account = json.loads(key) if isinstance(key, str) else key
                return service_account.Credentials.from_service_account_info(account, scopes=_SCOPES)
            except (ValueError, AttributeError):
                raise SettingsError(
                    f"{self.url}: the block {block!r} must hold a service account's JSON key."
                ) from None
        try:
            return google.auth.default(scopes=_SCOPES)[0]
        except DefaultCredentialsError:
            raise RowcallError(
                f"{self.url}: no Google credentials were found. Set GOOGLE_APPLICATION_CREDENTIALS, or name a block "
                "in `credentials`."
            ) from None

    def _walk(self, files: Any) -> Iterator[Details]:
        return (found for name, found in files.find(self.prefix, detail=True).items() if name.startswith(self.prefix))

    def _download(self, files: Any, name: str, to: str) -> None:
        """In one request, since Google ignores the ranges of an object that it unpacks on the way."""
        files.get_file(name, to, concurrency=1)

    def _stored(self, path: str, details: Details) -> StoredFile:
        """An object with a Content-Encoding arrives unpacked, and so with other bytes than its MD5 is of."""
        is_encoded = details.get("contentEncoding") not in (None, "", "identity")
        md5 = None if is_encoded else base64.b64decode(details.get("md5Hash") or "").hex() or None
        version = f"{details['generation']}-{details.get('crc32c', '')}"
        return StoredFile(path, version, to_the_second(details["mtime"]), details["size"], md5, is_encoded)

    def _explain(self, error: Exception, path: str | None) -> RowcallError | None:
        is_forbidden = isinstance(error, OSError) and str(error).startswith("Forbidden")
        if isinstance(error, FileNotFoundError):
            return RowcallError(f"{self.url}: Google has no such bucket. Check the url.")
        if is_forbidden and path:
            return FileUnreadable(f"{path} cannot be read: Google answered 403.")
        code = (
            403
            if is_forbidden
            else error.code
            if isinstance(error, HttpError)
            else 400
            if type(error) is ValueError
            else 0
        )
        if code in (400, 401, 403):
            return RowcallError(f"{self.url}: Google answered {code}. Check the credentials and their roles.")
        return None


STORE = GcsStore
