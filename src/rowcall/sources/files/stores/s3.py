"""An S3 bucket and its SQS queue, reached through prefect-aws."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any
from uuid import uuid4

import boto3
import botocore.session
from botocore import exceptions as aws
from botocore.config import Config
from botocore.credentials import CredentialProvider, CredentialResolver, RefreshableCredentials
from prefect_aws import AwsCredentials

from rowcall.config.files import FileSource
from rowcall.core.errors import RowcallError, TransientError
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

READ_TIMEOUT_SECONDS = 60
_TRANSIENT_CODES = {"SlowDown", "RequestTimeout", "Throttling", "ThrottlingException", "RequestThrottled"}
_CODES_OF_THE_STORE = {
    *("ExpiredToken", "InvalidToken", "TokenRefreshRequired", "InvalidAccessKeyId", "SignatureDoesNotMatch"),
    *("AuthorizationHeaderMalformed", "RequestTimeTooSkewed", "NoSuchBucket"),
}


def aws_client(source: StoreSettings, service: str, region: str | None = None) -> Any:
    """A boto3 client with the source's block, or else with the SDK's usual variables."""
    credentials = _block(source)
    parameters = credentials.aws_client_parameters.get_params_override()
    config = Config(
        connect_timeout=10, read_timeout=READ_TIMEOUT_SECONDS, retries={"mode": "standard"}, max_pool_connections=16
    )
    parameters["config"] = config.merge(parameters["config"]) if parameters.get("config") else config
    with aws_errors(source.url or ""):
        return _session(credentials).client(service, region_name=region, **parameters)


def aws_keys(source: StoreSettings) -> Any:
    """The client's credentials as botocore has them, for a library that signs its own requests."""
    with aws_errors(source.url or ""):
        return _session(_block(source)).get_credentials()


def _block(source: StoreSettings) -> Any:
    return load_block(AwsCredentials, source.credentials) if source.credentials else AwsCredentials()


def _session(block: AwsCredentials) -> Any:
    """The block's own session would assume its role once, and so last an hour."""
    base = block.model_copy(update={"assume_role_arn": None}).get_boto3_session()
    if not block.assume_role_arn:
        return base
    session = botocore.session.get_session()
    session.register_component("credential_provider", CredentialResolver([_AssumedRole(base.client("sts"), block)]))
    return boto3.Session(botocore_session=session, region_name=base.region_name)


class _AssumedRole(CredentialProvider):  # type: ignore[misc]
    def __init__(self, sts: Any, block: AwsCredentials) -> None:
        self._sts = sts
        self._request = {"RoleArn": block.assume_role_arn, "RoleSessionName": f"prefect-session-{uuid4().hex[:8]}"}
        self._request |= block.assume_role_kwargs.get_params_override()

    def load(self) -> Any:
        # botocore would renew 15 minutes ahead, which is all the time that the shortest session has.
        return RefreshableCredentials.create_from_metadata(
            self._assume(), self._assume, "assume-role", advisory_timeout=300, mandatory_timeout=60
        )

    def _assume(self) -> dict[str, str]:
        given = self._sts.assume_role(**self._request)["Credentials"]
        return {
            "access_key": given["AccessKeyId"],
            "secret_key": given["SecretAccessKey"],
            "token": given["SessionToken"],
            "expiry_time": given["Expiration"].isoformat(),
        }


@contextmanager
def aws_errors(place: str) -> Iterator[None]:
    """Says whether a retry can help. AWS's own text is left out, since it can hold a key id."""
    try:
        yield
    except aws.ClientError as error:
        code = _code(error)
        if _is_transient(error):
            raise TransientError(f"{place}: AWS answered {code} to {error.operation_name}.") from None
        advice = "Check the url." if _status(error) == 404 else "Check the credentials and their permissions."
        raise RowcallError(f"{place}: AWS answered {code} to {error.operation_name}. {advice}") from None
    except (aws.NoCredentialsError, aws.PartialCredentialsError):
        raise RowcallError(
            f"{place}: no AWS credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
            "AWS_PROFILE, or name a block in `credentials`."
        ) from None
    except (aws.ConnectionError, aws.HTTPClientError, aws.IncompleteReadError) as error:
        raise TransientError(f"{place}: the connection to AWS failed ({type(error).__name__}).") from None
    except aws.BotoCoreError as error:
        raise RowcallError(f"{place}: {error}") from None


class S3Store(Store):
    def __init__(self, source: StoreSettings) -> None:
        self.url = source.url or ""
        self.bucket, self.prefix = split_url(self.url)
        self.client = aws_client(source, "s3")

    def list(self) -> Iterator[StoredFile]:
        with aws_errors(self.url):
            for page in self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self.prefix):
                for item in page.get("Contents", []):
                    yield _stored(item["Key"].removeprefix(self.prefix), item, item["Size"])

    def stat(self, path: str) -> StoredFile | None:
        with aws_errors(self.url), _object_errors(path):
            try:
                head = self.client.head_object(Bucket=self.bucket, Key=self.prefix + path)
            except aws.ClientError as error:
                if _status(error) == 404:
                    return None
                raise
        return _stored(path, head, head["ContentLength"])

    def fetch(self, file: StoredFile) -> IO[bytes]:
        with aws_errors(self.url), _object_errors(file.path):
            reply = self.client.get_object(Bucket=self.bucket, Key=self.prefix + file.path, IfMatch=f'"{file.version}"')
            return download(file, lambda buffer: shutil.copyfileobj(reply["Body"], buffer, 1 << 20))


@contextmanager
def _object_errors(path: str) -> Iterator[None]:
    """Picks out the errors of one object, such as one in Glacier or under a KMS key that is disabled."""
    try:
        yield
    except aws.ClientError as error:
        if _is_transient(error) or _code(error) in _CODES_OF_THE_STORE or not error.operation_name.endswith("Object"):
            raise
        if _status(error) in (404, 412):
            raise FileChanged(path) from None
        raise FileUnreadable(f"{path} cannot be read: AWS answered {_code(error)}.") from None
    except aws.FlexibleChecksumError:
        raise FileUnreadable(f"{path} cannot be read: its bytes do not match its checksum.") from None


def _stored(path: str, item: dict[str, Any], size: int) -> StoredFile:
    """Under KMS the same bytes get a new ETag each time. A listing does not show that."""
    etag = item["ETag"].strip('"')
    checksum = None if item.get("ServerSideEncryption", "").startswith("aws:kms") else etag
    return StoredFile(path, etag, to_the_second(item["LastModified"]), size, checksum)


def _code(error: aws.ClientError) -> str:
    return str(error.response["Error"].get("Code", ""))


def _is_transient(error: aws.ClientError) -> bool:
    return _code(error).removeprefix("KMS.") in _TRANSIENT_CODES or _status(error) == 429 or _status(error) >= 500


def _status(error: aws.ClientError) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


class SqsQueue:
    def __init__(self, source: FileSource) -> None:
        self._url = source.queue or ""
        region = re.match(r"https://sqs\.([a-z0-9-]+)\.amazonaws\.", self._url)
        self._client = aws_client(source, "sqs", region[1] if region else None)

    def receive(self) -> list[QueueMessage]:
        with aws_errors(self._url):
            reply = self._client.receive_message(QueueUrl=self._url, MaxNumberOfMessages=10, WaitTimeSeconds=20)
        return [QueueMessage(m["MessageId"], m["Body"], m["ReceiptHandle"]) for m in reply.get("Messages", [])]

    def delete(self, messages: Sequence[QueueMessage]) -> None:
        entries = [{"Id": str(index), "ReceiptHandle": message.receipt} for index, message in enumerate(messages)]
        with aws_errors(self._url):
            self._client.delete_message_batch(QueueUrl=self._url, Entries=entries)

    def check(self) -> None:
        with aws_errors(self._url):
            self._client.get_queue_attributes(QueueUrl=self._url, AttributeNames=["QueueArn"])


STORE, QUEUE = S3Store, SqsQueue
