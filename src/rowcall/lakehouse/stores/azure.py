"""A lakehouse in an Azure container."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlsplit

from azure.core.exceptions import ResourceNotFoundError

from rowcall.lakehouse.stores import client_options
from rowcall.sources.files.stores.azure import AzureStore, azure_errors

_SCOPE = "https://storage.azure.com/.default"


class WritableContainer(AzureStore):
    def connect(self) -> None:
        with azure_errors(self.url):
            next(self.client.list_blob_names(name_starts_with=self.prefix or None, results_per_page=1), None)

    def below(self, folder: str) -> Self:
        other = copy(self)
        other.prefix = f"{self.prefix}{folder}/"
        return other

    def put(self, path: str, file: Path) -> None:
        with azure_errors(self.url), file.open("rb") as stream:
            self.client.upload_blob(self.prefix + path, stream, overwrite=True)

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with azure_errors(self.url), suppress(ResourceNotFoundError):
                self.client.delete_blob(self.prefix + path, delete_snapshots="include")

    def for_deltalake(self) -> tuple[str, dict[str, str]]:
        url, identity = urlsplit(self.client.url), self.client.credential
        endpoint = f"{url.scheme}://{url.netloc}{url.path.rpartition('/')[0]}"
        options = {"azure_storage_account_name": self.client.account_name or "", "azure_storage_endpoint": endpoint}
        if key := getattr(identity, "account_key", None):
            options["azure_storage_account_key"] = key
        elif hasattr(identity, "get_token"):
            with azure_errors(self.url):
                options["azure_storage_token"] = identity.get_token(_SCOPE).token
        else:
            options["azure_storage_sas_key"] = url.query
        return f"az://{self.client.container_name}/{quote(self.prefix)}", options | client_options(endpoint)

    def for_databricks(self) -> str:
        cloud = (urlsplit(self.client.url).hostname or "").partition(".blob.")[2] or "core.windows.net"
        return f"abfss://{self.client.container_name}@{self.client.account_name}.dfs.{cloud}/{self.prefix}".rstrip("/")


STORE = WritableContainer
