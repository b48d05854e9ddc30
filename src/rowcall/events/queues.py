"""The queues that notifications arrive on: SQS and Azure Storage."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from rowcall.config.files import FileSource


@dataclass(frozen=True)
class Message:
    id: str
    body: str
    receipt: str


class Queue(Protocol):
    def receive(self) -> list[Message]:
        """Waits a little when the queue is empty."""

    def delete(self, messages: Sequence[Message]) -> None:
        """A delete that fails only makes the message come again."""

    def check(self) -> None:
        """Raises if the queue cannot be reached. Takes no message."""


def open_queue(source: FileSource) -> Queue:
    return SqsQueue(source) if source.kind == "s3" else StorageQueue(source)


class SqsQueue:
    def __init__(self, source: FileSource) -> None:
        from rowcall.files.stores.s3 import aws_client, aws_errors

        self._url, self._errors = source.queue or "", aws_errors
        region = re.match(r"https://sqs\.([a-z0-9-]+)\.amazonaws\.", self._url)
        self._client = aws_client(source, "sqs", region[1] if region else None)

    def receive(self) -> list[Message]:
        with self._errors(self._url):
            reply = self._client.receive_message(QueueUrl=self._url, MaxNumberOfMessages=10, WaitTimeSeconds=20)
        return [Message(m["MessageId"], m["Body"], m["ReceiptHandle"]) for m in reply.get("Messages", [])]

    def delete(self, messages: Sequence[Message]) -> None:
        entries = [{"Id": str(index), "ReceiptHandle": message.receipt} for index, message in enumerate(messages)]
        with self._errors(self._url):
            self._client.delete_message_batch(QueueUrl=self._url, Entries=entries)

    def check(self) -> None:
        with self._errors(self._url):
            self._client.get_queue_attributes(QueueUrl=self._url, AttributeNames=["QueueArn"])


class StorageQueue:
    _PAGE = 32

    def __init__(self, source: FileSource) -> None:
        from azure.storage.queue import QueueServiceClient

        from rowcall.files.stores.azure import azure_client, azure_errors

        self._place, self._errors = f"The queue {source.queue}", azure_errors
        self._client = azure_client(source, QueueServiceClient, "queue").get_queue_client(source.queue or "")

    def receive(self) -> list[Message]:
        with self._errors(self._place):
            page = self._client.receive_messages(messages_per_page=self._PAGE, max_messages=self._PAGE)
            messages = [Message(m.id, m.content or "", m.pop_receipt or "") for m in page]
        if not messages:
            time.sleep(1)  # Storage queues have no long poll.
        return messages

    def delete(self, messages: Sequence[Message]) -> None:
        with self._errors(self._place):
            for message in messages:
                self._client.delete_message(message.id, message.receipt)

    def check(self) -> None:
        with self._errors(self._place):
            self._client.peek_messages()
