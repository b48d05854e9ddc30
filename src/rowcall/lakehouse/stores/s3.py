"""A lakehouse in S3. Commits are conditional writes, so it needs no table of locks."""

import re
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Self
from urllib.parse import quote

from rowcall.core.errors import RowcallError
from rowcall.lakehouse.stores import client_options
from rowcall.sources.files.stores.interface import StoreSettings
from rowcall.sources.files.stores.s3 import S3Store, aws_errors, aws_keys

_DELETES_AT_ONCE = 1000


class WritableBucket(S3Store):
    def __init__(self, settings: StoreSettings) -> None:
        super().__init__(settings)
        self._settings = settings

    def connect(self) -> None:
        """boto3 follows a bucket into its region, and deltalake does not."""
        with aws_errors(self.url):
            reply = self.client.list_objects_v2(Bucket=self.bucket, Prefix=self.prefix, MaxKeys=1)
        told = reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")
        self._region = told or self.client.meta.region_name or "us-east-1"
        self._keys = aws_keys(self._settings)

    def below(self, folder: str) -> Self:
        other = copy(self)
        other.prefix = f"{self.prefix}{folder}/"
        return other

    def put(self, path: str, file: Path) -> None:
        with aws_errors(self.url), file.open("rb") as stream:
            self.client.upload_fileobj(stream, self.bucket, self.prefix + path)

    def delete(self, paths: Sequence[str]) -> None:
        for start in range(0, len(paths), _DELETES_AT_ONCE):
            keys = [{"Key": self.prefix + path} for path in paths[start : start + _DELETES_AT_ONCE]]
            with aws_errors(self.url):
                reply = self.client.delete_objects(Bucket=self.bucket, Delete={"Objects": keys, "Quiet": True})
            if refused := reply.get("Errors"):  # They come with the status 200.
                code = refused[0].get("Code")
                raise RowcallError(f"{self.url}: AWS answered {code} to DeleteObjects. Check the permissions.")

    def for_deltalake(self) -> tuple[str, dict[str, str]]:
        with aws_errors(self.url):
            keys = self._keys.get_frozen_credentials()
        endpoint = self.client.meta.endpoint_url
        is_usual = re.fullmatch(r"https://s3([.-][a-z0-9-]+)?\.amazonaws\.com", endpoint)
        options = {
            "aws_access_key_id": keys.access_key,
            "aws_secret_access_key": keys.secret_key,
            "aws_session_token": keys.token,
            "aws_region": self._region,
            "aws_endpoint_url": f"https://s3.{self._region}.amazonaws.com" if is_usual else endpoint,
            "aws_conditional_put": "etag",
            "aws_s3_allow_unsafe_rename": "false",
        }
        given = {name: value for name, value in options.items() if value}
        return f"s3://{self.bucket}/{quote(self.prefix)}", given | client_options(endpoint)

    def for_databricks(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")


STORE = WritableBucket
