"""An S3 bucket, reached through prefect-aws."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from botocore import exceptions as aws
from botocore.config import Config
from prefect_aws import AwsCredentials

from rowcall.config.files import FileSource
from rowcall.credentials import load_block
from rowcall.errors import PassingError, RowcallError
from rowcall.files.stores.interface import (
    FileChanged,
    FileUnreadable,
    StoredFile,
    download_buffer,
    split_url,
    to_the_second,
)

READ_TIMEOUT_SECONDS = 60
_PASSING_CODES = {"SlowDown", "RequestTimeout", "Throttling", "ThrottlingException", "RequestThrottled"}


def aws_client(source: FileSource, service: str, region: str | None = None) -> Any:
    """A boto3 client with the source's block, or else with the SDK's usual variables."""
    credentials = load_block(AwsCredentials, source.credentials) if source.credentials else AwsCredentials()
    parameters = credentials.aws_client_parameters.get_params_override()
    config = Config(
        connect_timeout=10, read_timeout=READ_TIMEOUT_SECONDS, retries={"mode": "standard"}, max_pool_connections=16
    )
    parameters["config"] = config.merge(parameters["config"]) if parameters.get("config") else config
    with aws_errors(source.url or ""):
        return credentials.get_boto3_session().client(service, region_name=region, **parameters)


@contextmanager
def aws_errors(place: str) -> Iterator[None]:
    """Says whether a retry can help. AWS's own text is left out, since it can hold a key id."""
    try:
        yield
    except aws.ClientError as error:
        code = error.response["Error"].get("Code", "")
        if code in _PASSING_CODES or _status(error) >= 500:
            raise PassingError(f"{place}: AWS answered {code} to {error.operation_name}.") from None
        advice = "Check the url." if _status(error) == 404 else "Check the credentials and their permissions."
        raise RowcallError(f"{place}: AWS answered {code} to {error.operation_name}. {advice}") from None
    except (aws.NoCredentialsError, aws.PartialCredentialsError):
        raise RowcallError(
            f"{place}: no AWS credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
            "AWS_PROFILE, or name a block in `credentials`."
        ) from None
    except (aws.ConnectionError, aws.HTTPClientError, aws.IncompleteReadError) as error:
        raise PassingError(f"{place}: the connection to AWS failed ({type(error).__name__}).") from None
    except aws.BotoCoreError as error:
        raise RowcallError(f"{place}: {error}") from None


class S3Store:
    def __init__(self, source: FileSource) -> None:
        self.url = source.url or ""
        self.bucket, self.prefix = split_url(self.url)
        self.client = aws_client(source, "s3")

    def list(self) -> Iterator[StoredFile]:
        with aws_errors(self.url):
            for page in self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self.prefix):
                for item in page.get("Contents", []):
                    yield _stored(item["Key"].removeprefix(self.prefix), item, item["Size"])

    def stat(self, path: str) -> StoredFile | None:
        with aws_errors(self.url):
            try:
                head = self.client.head_object(Bucket=self.bucket, Key=self.prefix + path)
            except aws.ClientError as error:
                if _status(error) == 404:
                    return None
                raise
        return _stored(path, head, head["ContentLength"])

    def fetch(self, file: StoredFile) -> IO[bytes]:
        with aws_errors(self.url), ExitStack() as on_failure:
            try:
                reply = self.client.get_object(
                    Bucket=self.bucket, Key=self.prefix + file.path, IfMatch=f'"{file.version}"'
                )
            except aws.ClientError as error:
                if _status(error) in (404, 412):
                    raise FileChanged(file.path) from None
                if _status(error) == 403:  # Also an object in Glacier, or under another KMS key.
                    code = error.response["Error"].get("Code")
                    raise FileUnreadable(f"{file.path} cannot be read: AWS answered {code}.") from None
                raise
            buffer = on_failure.enter_context(download_buffer())
            shutil.copyfileobj(reply["Body"], buffer, 1 << 20)
            if buffer.tell() != file.size:
                raise FileChanged(file.path)
            buffer.seek(0)
            on_failure.pop_all()
            return buffer

    def verify(self, file: StoredFile) -> None:
        """A download is one conditional request, so it cannot mix two versions."""


def _stored(path: str, item: dict[str, Any], size: int) -> StoredFile:
    return StoredFile(path, item["ETag"].strip('"'), to_the_second(item["LastModified"]), size)


def _status(error: aws.ClientError) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
