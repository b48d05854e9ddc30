"""Any server that speaks OpenAI's chat completions and embeddings: Ollama, vLLM or a hosted one.

Some replies take a second call to judge. That call is made as the input's retry, so that the cap counts it.
"""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import httpx

from rowcall.config.llm import LlmSettings
from rowcall.enrich.providers.interface import TRIAL_INPUT, TRIAL_TOKENS, Batch, Provider, Reply, Usage
from rowcall.enrich.providers.openai_replies import (
    BAD_KEY,
    NO_ACCESS,
    NO_CREDIT,
    Completion,
    ServerError,
    read_completion,
    read_embedding,
)
from rowcall.enrich.providers.truncation import ContextWindow, may_be_truncated
from rowcall.enrich.task import Task

_BUSY = (429, 502, 503, 529)
_REASON_LENGTH = 300
_TRUNCATED = (
    "the input and its answer do not fit the server's context window, so the model saw only a part. Widen the "
    "window (for Ollama, OLLAMA_CONTEXT_LENGTH), or shorten the input"
)
_FollowUp = Callable[[httpx.Client], Reply]


class OpenAIProvider(Provider):
    def __init__(self, llm: LlmSettings) -> None:
        self.llm = llm
        self.batch_size = 5 * llm.concurrency
        self.key = llm.api_key.get_secret_value() if llm.api_key else None
        self.server = f"The model server at {llm.base_url}"
        base = (llm.base_url or "").rstrip("/")
        self._urls = {path: httpx.URL(f"{base}/{path}") for path in ("models", "embeddings", "chat/completions")}
        self.unsupported: set[str] = set()
        """Options that were turned down, and are left out from then on."""
        self._follow_ups: dict[tuple[str, str], _FollowUp] = {}
        self._one_trial_at_a_time = threading.Lock()
        self._window = ContextWindow()
        self._accepted_calls = 0

    def check(self, tasks: list[Task]) -> list[str]:
        try:
            response = self._client.get(self._urls["models"], timeout=10)
        except httpx.HTTPError:
            return [self._unreachable()]
        if response.status_code in (401, 402):  # A key may be allowed to complete, and not to list.
            return [f"{self.server} {BAD_KEY if response.status_code == 401 else NO_CREDIT}."]
        if response.status_code == 404:
            return [f"{self.server} lists no models. Check that `base_url` ends in /v1."]
        try:
            served = [str(model["id"]) for model in response.json()["data"]]
        except (ValueError, LookupError, TypeError):
            return []
        if self.llm.model in {*served, *(name.removesuffix(":latest") for name in served)}:
            return []
        return [f"{self.server} has no model {self.llm.model}. Install it, or set `model` to one of {served[:10]}."]

    def ask(self, task: Task, batch: Batch) -> None:
        """Its threads are daemons, so that a run that is stopped need not wait for their calls."""
        client, errors = self._client, []

        def reply(text: str) -> Reply:
            follow_up = self._follow_ups.pop((task.id, text), None)
            return follow_up(client) if follow_up else self._reply(client, task, text)

        def work() -> None:
            try:
                batch.work(reply)
            except Exception as error:
                errors.append(error)

        workers = [threading.Thread(target=work, daemon=True) for _ in range(self.llm.concurrency)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        if errors:
            raise errors[0]

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    @cached_property
    def _client(self) -> httpx.Client:
        return httpx.Client(
            headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
            timeout=self.llm.timeout.total_seconds() if self.llm.timeout else None,
            limits=httpx.Limits(max_connections=self.llm.concurrency, max_keepalive_connections=self.llm.concurrency),
        )

    def _unreachable(self) -> str:
        return f"{self.server} cannot be reached. Start it, or check `base_url`."

    def _request(self, task: Task, text: str, without: frozenset[str] = frozenset()) -> dict[str, Any]:
        if task.kind == "embed":
            return {"model": self.llm.model, "input": text}
        left_out = self.unsupported | without
        system = [{"role": "system", "content": task.instruction}] if task.instruction else []
        options: dict[str, Any] = {"temperature": task.temperature, "max_tokens": task.max_tokens}
        if "max_tokens" in left_out:
            options["max_completion_tokens"] = task.max_tokens
        if task.schema:
            schema = {"name": "answer", "strict": True, "schema": task.schema}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        return {
            "model": self.llm.model,
            "messages": [*system, {"role": "user", "content": text}],
            **{name: value for name, value in options.items() if name not in left_out},
        }

    def _post(
        self, client: httpx.Client, request: dict[str, Any], patience: int = 1
    ) -> Completion | ServerError | Reply:
        """Gives a Reply for a failure that cannot be a judgement on the request."""
        timeout, is_chat = client.timeout.read and client.timeout.read * patience, "messages" in request
        try:
            response = client.post(
                self._urls["chat/completions" if is_chat else "embeddings"], json=request, timeout=timeout
            )
        except (httpx.ConnectError, httpx.ConnectTimeout):
            return Reply(fault="busy", reason=self._unreachable(), was_sent=False)
        except httpx.TimeoutException:
            return Reply("", None, "transient", "no reply within the `timeout`")
        except httpx.HTTPError as error:
            return Reply("", None, "transient", f"the connection failed ({type(error).__name__})")
        if response.is_success:
            self._accepted_calls += 1
            return read_completion(response) if is_chat else read_embedding(response)
        refusal = ServerError.of(response)
        if why := refusal.why_unusable:
            return Reply(fault="unusable", reason=f"{self.server} {why}.")
        if refusal.status in _BUSY:
            wait = response.headers.get("retry-after", "")
            reason = f"{self.server} is busy (HTTP {refusal.status}). Try later, or lower `concurrency`."
            return Reply(fault="busy", reason=reason, wait=float(wait) if wait.isdecimal() else None)
        if refusal.status >= 500 or refusal.status == 408:
            return Reply(fault="transient", reason=self._reason(refusal))
        return refusal

    def _reason(self, error: ServerError) -> str:
        body = error.body.replace(self.key, "<api_key>") if self.key else error.body
        return f"HTTP {error.status}: {' '.join(body.split())[:_REASON_LENGTH]}"

    def _reply(self, client: httpx.Client, task: Task, text: str, without: frozenset[str] = frozenset()) -> Reply:
        """`without` are options that the server seemed to turn down for this input."""
        request, accepted_before = self._request(task, text, without), self._accepted_calls
        result = self._post(client, request)
        if isinstance(result, Reply):
            return result
        if isinstance(result, Completion):
            self.unsupported |= without
            if result.reply.fault or not may_be_truncated(text, result.usage, is_ollama=result.is_ollama):
                return result.reply
            judged = self._if_whole(task, text, result, self._window.fits(result.usage))
            return replace(judged, usage=result.usage)
        rejection = Reply(fault="rejected", reason=self._reason(result))
        if result.status == 403 and not result.blames_input:
            trial = partial(self._try_access, task=task, rejection=rejection, accepted_before=accepted_before)
            return self._later(task, text, trial, rejection.reason)
        if rejected := result.rejected_option(request):
            option, is_certain = rejected
            if is_certain:
                self.unsupported.add(option)
            retry = partial(self._reply, task=task, text=text, without=without | {option})
            return self._later(task, text, retry, rejection.reason)
        return rejection

    def _later(self, task: Task, text: str, follow_up: _FollowUp, reason: str) -> Reply:
        self._follow_ups[task.id, text] = follow_up
        return Reply(fault="transient", reason=reason, wait=0)

    def _try_access(self, client: httpx.Client, task: Task, rejection: Reply, accepted_before: int) -> Reply:
        """A bare 403 is about its input if the server has accepted another since, or accepts a harmless one."""
        with self._one_trial_at_a_time:
            if self._accepted_calls > accepted_before:
                return replace(rejection, was_sent=False)
            result = self._post(client, self._request(replace(task, max_tokens=TRIAL_TOKENS), TRIAL_INPUT))
        if isinstance(result, Completion):
            return replace(rejection, usage=result.reply.usage)
        if isinstance(result, Reply):
            return result
        return Reply(fault="unusable", reason=f"{self.server} {NO_ACCESS}.") if result.status == 403 else rejection

    def _if_whole(self, task: Task, text: str, answer: Completion, fits: bool | None) -> Reply:
        """The answer, once the model is known to have seen all of its input. It counts no tokens."""
        if fits is None:
            trial = partial(self._try_window, task=task, text=text, answer=answer)
            return self._later(task, text, trial, "it is not known whether the input fits the server's context window")
        return Reply(answer.reply.text) if fits else Reply(fault="reply", reason=_TRUNCATED)

    def _try_window(self, client: httpx.Client, task: Task, text: str, answer: Completion) -> Reply:
        with self._one_trial_at_a_time:
            if (fits := self._window.fits(answer.usage)) is not None:
                return replace(self._if_whole(task, text, answer, fits), was_sent=False)
            padded = text + " x" * self._window.padding(answer.usage)
            result = self._post(client, self._request(replace(task, max_tokens=TRIAL_TOKENS), padded), patience=4)
            if isinstance(result, Reply):
                return result
            if isinstance(result, ServerError):
                self._window.refuses = result.status in (400, 422)
                fits, usage = self._window.fits(answer.usage), Usage()
            else:
                fits = self._window.learn(answer.usage, result.usage.prompt) if result.usage.prompt else None
                usage = result.usage
        return replace(self._if_whole(task, text, answer, fits), usage=usage)
