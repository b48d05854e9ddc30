"""Any server that speaks OpenAI's chat completions: Ollama, vLLM or a hosted one."""

import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

from rowcall.config.enrich import LlmSettings
from rowcall.enrich.providers.interface import CUT_OFF, Provider, Reply
from rowcall.enrich.task import Task

# Servers differ in which of these they take. One that is turned down, in these words, is left out from then on.
_OPTIONS = {
    "response_format": ("response_format", "json_schema", "structured output"),
    "temperature": ("temperature",),
    "max_tokens": ("max_completion_tokens",),
}
_UNUSABLE = {
    401: "did not accept the key. Check `api_key`",
    402: "asks for payment. Check the account's credit",
    403: "denies access. Check `api_key` and `model`",
    404: "does not know the model or the path. Check `model` and `base_url`",
    405: "takes no completions there. Check `base_url`",
}
_BUSY = (429, 502, 503, 529)
_REASON_LENGTH = 300


class OpenAIProvider(Provider):
    def __init__(self, llm: LlmSettings) -> None:
        self.llm = llm
        self.batch_size = 5 * llm.concurrency
        self.key = llm.api_key.get_secret_value() if llm.api_key else None
        self.server = f"The model server at {llm.base_url}"
        self.unsupported: set[str] = set()

    def check(self) -> list[str]:
        try:
            with self._client() as client:
                response = client.get("models", timeout=10)
        except httpx.HTTPError:
            return [self._unreachable()]
        if response.status_code in (401, 402):  # A key may be allowed to complete, and not to list.
            return [f"{self.server} {_UNUSABLE[response.status_code]}."]
        if response.status_code == 404:
            return [f"{self.server} lists no models. Check that `base_url` ends in /v1."]
        try:
            served = [str(model["id"]) for model in response.json()["data"]]
        except (ValueError, LookupError, TypeError):
            return []
        if self.llm.model in {*served, *(name.removesuffix(":latest") for name in served)}:
            return []
        return [f"{self.server} has no model {self.llm.model}. Install it, or set `model` to one of {served[:10]}."]

    def ask(self, task: Task, inputs: Mapping[str, str]) -> dict[str, Reply]:
        halted = threading.Event()

        def reply(text: str) -> Reply:
            if halted.is_set():
                return Reply(fault="busy", reason=f"{self.server} stopped answering.", was_sent=False)
            found = self._reply(client, task, text)
            if found.fault == "unusable":
                halted.set()
            return found

        with self._client() as client, ThreadPoolExecutor(self.llm.concurrency) as pool:
            return dict(zip(inputs, pool.map(reply, inputs.values()), strict=True))

    def _client(self) -> httpx.Client:
        return httpx.Client(
            base_url=self.llm.base_url or "",
            headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
            timeout=self.llm.timeout.total_seconds() if self.llm.timeout else None,
            limits=httpx.Limits(max_connections=self.llm.concurrency),
        )

    def _unreachable(self) -> str:
        return f"{self.server} cannot be reached. Start it, or check `base_url`."

    def _request(self, task: Task, text: str) -> dict[str, Any]:
        system = [{"role": "system", "content": task.instruction}] if task.instruction else []
        options: dict[str, Any] = {"temperature": 0, "max_tokens": task.max_tokens}
        if "max_tokens" in self.unsupported:
            options["max_completion_tokens"] = task.max_tokens
        if task.choices:
            schema = {"name": "choice", "strict": True, "schema": task.schema}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        return {
            "model": self.llm.model,
            "messages": [*system, {"role": "user", "content": text}],
            **{name: value for name, value in options.items() if name not in self.unsupported},
        }

    def _reply(self, client: httpx.Client, task: Task, text: str) -> Reply:
        request = self._request(task, text)
        try:
            response = client.post("chat/completions", json=request)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            return Reply(fault="busy", reason=self._unreachable(), was_sent=False)
        except httpx.TimeoutException:
            return Reply(fault="passing", reason="no reply within the `timeout`")
        except httpx.HTTPError as error:
            return Reply(fault="passing", reason=f"the connection failed ({type(error).__name__})")
        return _completion(response) if response.is_success else self._refusal(response, request)

    def _refusal(self, response: httpx.Response, request: Mapping[str, Any]) -> Reply:
        status = response.status_code
        if status in _UNUSABLE or status < 400:
            what = _UNUSABLE.get(status, "points elsewhere. Check `base_url`")
            return Reply(fault="unusable", reason=f"{self.server} {what}.")
        if status in _BUSY:
            wait = response.headers.get("retry-after", "")
            reason = f"{self.server} is busy (HTTP {status}). Try later, or lower `concurrency`."
            return Reply(fault="busy", reason=reason, wait=float(wait) if wait.isdecimal() else None)
        body = response.text.replace(self.key, "<api_key>") if self.key else response.text
        reason = f"HTTP {status}: {' '.join(body.split())[:_REASON_LENGTH]}"
        if status >= 500 or status == 408:
            return Reply(fault="passing", reason=reason)
        for option, words in _OPTIONS.items():
            # A server can quote the input, whose own words say nothing of the options.
            if option in request and any(
                w in body.lower() and w not in str(request["messages"]).lower() for w in words
            ):
                self.unsupported.add(option)
                return Reply(fault="passing", reason=reason, wait=0)
        return Reply(fault="rejected", reason=reason)


def _completion(response: httpx.Response) -> Reply:
    try:
        document = response.json()
        choice = document["choices"][0]
        text, ending = choice["message"].get("content") or "", choice.get("finish_reason")
        text.encode()  # Half a surrogate pair could not be stored.
        tokens = int((document.get("usage") or {}).get("total_tokens") or 0)
    except (ValueError, LookupError, TypeError, AttributeError):
        return Reply(fault="rejected", reason="the server's reply is no chat completion")
    if ending in ("length", "content_filter"):
        reason = CUT_OFF if ending == "length" else "the server's content filter withheld the answer"
        return Reply(tokens=tokens, fault="reply", reason=reason)
    return Reply(text, tokens)
