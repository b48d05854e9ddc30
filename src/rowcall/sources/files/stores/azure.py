"""An Azure Blob container and its Storage queue, reached with prefect-azure's credentials."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any, TypeVar, cast
from urllib.parse import parse_qs, urlsplit

from azure.core import MatchConditions
from azure.core import exceptions as azure
from azure.identity import ClientSecretCredential, DefaultAzureCredential
from azure.storage.blob import BlobProperties, BlobServiceClient
from azure.storage.queue import QueueServiceClient
from prefect_azure import AzureBlobStorageCredentials

from rowcall.config.files import FileSource
from rowcall.core.errors import RowcallError, SettingsError, TransientError
from rowcall.prefect_internals.blocks import load_block
from rowcall.sources.files.stores.interface import (
    FileChanged,
    FileUnreadable,
    QueueMessage,
    Store,
    StoredFile,
    StoreSettings,
    download,
    split_url,
    to_the_second,
)

Client = TypeVar("Client")
READ_TIMEOUT_SECONDS = 60


def azure_client(source: StoreSettings, kind: type[Client], service: str = "blob") -> Client:
    """A synchronous service client: the block's own are asynchronous, and it has none for queues."""
    block = _credentials(source)
    make: Any = kind
    options = {"retry_total": 2, "initial_backoff": 1, "connection_timeout": 10, "read_timeout": READ_TIMEOUT_SECONDS}
    try:
        if block.connection_string:
            return cast(Client, make.from_connection_string(block.connection_string.get_secret_value(), **options))
        url = urlsplit((block.account_url or "").replace(".blob.", f".{service}.", 1))
        signature = parse_qs(url.query)
        if signature.get("sr") == ["c"]:  # The address of a container's SAS ends in that container.
            url = url._replace(path=url.path.rstrip("/").removesuffix(f"/{split_url(source.url or '')[0]}"))
        identity: object = None
        if block.tenant_id and block.client_id and block.client_secret:
            identity = ClientSecretCredential(block.tenant_id, block.client_id, block.client_secret.get_secret_value())
        elif "sig" not in signature:
            identity = DefaultAzureCredential()
        return cast(Client, make(url.geturl(), identity, **options))
    except (ValueError, KeyError):
        raise SettingsError(f"{source.url}: the Azure connection string or account URL is malformed.") from None


def _credentials(source: StoreSettings) -> AzureBlobStorageCredentials:
    if source.credentials:
        return load_block(AzureBlobStorageCredentials, source.credentials)
    if connection_string := os.environ.get("AZURE_STORAGE_CONNECTION_STRING"):
        return AzureBlobStorageCredentials.model_validate({"connection_string": connection_string})
    if account_url := os.environ.get("AZURE_STORAGE_ACCOUNT_URL"):
        return AzureBlobStorageCredentials(account_url=account_url)
    raise SettingsError(
        f"{source.url}: no Azure credentials were found. Set AZURE_STORAGE_CONNECTION_STRING or "
        "AZURE_STORAGE_ACCOUNT_URL, or name a block in `credentials`."
    )


@contextmanager
def azure_errors(place: str) -> Iterator[None]:
    """Says whether a retry can help. Azure's own text is left out, since it can hold a signature."""
    try:
        yield
    except azure.AzureError as error:
        status = getattr(error, "status_code", None) or 0
        code = _code(error)
        if isinstance(error, azure.ClientAuthenticationError) or status in (400, 401, 403, 404, 409):
            advice = "Check the url." if status == 404 else "Check the credentials and their roles."
            raise RowcallError(f"{place}: Azure answered {code}. {advice}") from None
        raise TransientError(f"{place}: the connection to Azure failed ({code}).") from None


class AzureStore(Store):
    def __init__(self, source: StoreSettings) -> None:
        self.url = source.url or ""
        container, self.prefix = split_url(self.url)
        self.client = azure_client(source, BlobServiceClient).get_container_client(container)

    def list(self) -> Iterator[StoredFile]:
        with azure_errors(self.url):
            blobs = self.client.list_blobs(name_starts_with=self.prefix or None, include=["metadata"])
            yield from filter(None, map(self._stored, blobs))

    def stat(self, path: str) -> StoredFile | None:
        with azure_errors(self.url), _blob_errors(path):
            try:
                return self._stored(self.client.get_blob_client(self.prefix + path).get_blob_properties())
            except azure.ResourceNotFoundError as error:
                if _code(error) == "ContainerNotFound":
                    raise
                return None

    def fetch(self, file: StoredFile) -> IO[bytes]:
        with azure_errors(self.url), _blob_errors(file.path):
            # Every ranged request of a long download carries the condition. The SDK would unpack each range
            # of a blob that has a Content-Encoding by itself, and lose all but the first.
            blob = self.client.download_blob(
                self.prefix + file.path,
                etag=f'"{file.version}"',
                match_condition=MatchConditions.IfNotModified,
                decompress=False,
            )
            return download(file, blob.readinto)

    def _stored(self, blob: BlobProperties) -> StoredFile | None:
        """With a hierarchical namespace, folders are listed as empty blobs."""
        if (blob.metadata or {}).get("hdi_isfolder") == "true":
            return None
        content = blob.content_settings
        return StoredFile(
            blob.name.removeprefix(self.prefix),
            blob.etag.strip('"'),
            to_the_second(blob.last_modified),
            blob.size,
            checksum=content.content_md5.hex() if content.content_md5 else None,
            is_encoded=bool(content.content_encoding),
        )


@contextmanager
def _blob_errors(path: str) -> Iterator[None]:
    """Picks out the errors of one blob, such as one in the archive tier or under a customer's key."""
    try:
        yield
    except azure.HttpResponseError as error:
        if isinstance(error, azure.ClientAuthenticationError) or _code(error).startswith("Container"):
            raise
        if error.status_code in (404, 412):
            raise FileChanged(path) from None
        if error.status_code in (400, 403, 409):
            raise FileUnreadable(f"{path} cannot be read: Azure answered {_code(error)}.") from None
        raise


def _code(error: azure.AzureError) -> str:
    code = getattr(error, "error_code", None)
    return str(getattr(code, "value", code) or type(error).__name__)


class StorageQueue:
    _PAGE = 32

    def __init__(self, source: FileSource) -> None:
        self._place = f"The queue {source.queue}"
        self._client = azure_client(source, QueueServiceClient, "queue").get_queue_client(source.queue or "")

    def receive(self) -> list[QueueMessage]:
        with azure_errors(self._place):
            page = self._client.receive_messages(messages_per_page=self._PAGE, max_messages=self._PAGE)
            messages = [QueueMessage(m.id, m.content or "", m.pop_receipt or "") for m in page]
        if not messages:
            time.sleep(1)  # Storage queues have no long poll.
        return messages

    def delete(self, messages: Sequence[QueueMessage]) -> None:
        with azure_errors(self._place):
            for message in messages:
                self._client.delete_message(message.id, message.receipt)

    def check(self) -> None:
        with azure_errors(self._place):
            self._client.peek_messages()


STORE, QUEUE = AzureStore, StorageQueue
