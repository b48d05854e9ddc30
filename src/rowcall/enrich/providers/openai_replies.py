"""Reads what an OpenAI-compatible server sends back: a completion, or an error."""

import re
from dataclasses import dataclass
from typing import Any

import httpx
import msgspec

from rowcall.enrich.providers.interface import CUT_OFF, Reply, Usage

_FINISHED = {"stop", "stop_sequence", "eos", "eos_token", "unlock", "complete", "completed"}
_UNFINISHED = {"length": CUT_OFF, "content_filter": "the server's content filter withheld the answer"}

BAD_KEY = "did not accept the key. Check `api_key`"
NO_CREDIT = "asks for payment. Check the account's credit"
NO_ACCESS = "denies access. Check `api_key` and `model`"
_NO_MODEL = "does not know the model or the path. Check `model` and `base_url`"
_NO_SUCH_CALL = "takes no such calls there. Check `base_url`, and that `model` can do the task"
_BY_STATUS = {401: BAD_KEY, 402: NO_CREDIT, 404: _NO_MODEL, 405: _NO_SUCH_CALL, 501: _NO_SUCH_CALL}
_BY_CODE = {
    "invalid_api_key": BAD_KEY,
    **dict.fromkeys(("insufficient_quota", "billing_hard_limit_reached", "billing_not_active"), NO_CREDIT),
    **dict.fromkeys(("model_not_found", "model_decommissioned"), _NO_MODEL),
    **dict.fromkeys(("permission_error", "unsupported_country_region_territory"), NO_ACCESS),
}
_FLAGGED = re.compile(r"flagged|moderation|content[_ ](filter|policy)", re.IGNORECASE)
_INPUT_CODES = {"context_length_exceeded", "content_filter", "content_policy_violation", "invalid_prompt"}
# Servers differ in which of these options they take. Those that name no `param` turn one down in these words.
_OPTIONS = {
    "response_format": ("response_format", "json_schema", "structured output"),
    "temperature": ("temperature",),
    "max_tokens": ("max_completion_tokens",),
}


@dataclass(frozen=True)
class Completion:
    reply: Reply
    usage: Usage
    is_ollama: bool = False


def read_completion(response: httpx.Response) -> Completion:
    try:
        document = response.json()
        choice, usage = document["choices"][0], _usage(document)
        text = _text(choice["message"].get("content") or "")
        text.encode()  # Half a surrogate pair could not be stored.
    except (ValueError, LookupError, TypeError, AttributeError):
        return Completion(Reply("", None, "rejected", "the server's reply is no chat completion"), Usage())
    is_ollama = document.get("system_fingerprint") == "fp_ollama"
    # Some servers never give a reason. Ollama gives none only when it broke off.
    ending = str(choice.get("finish_reason") or ("none" if is_ollama else "stop")).lower()
    if choice.get("error") or document.get("error"):
        ending = "error"
    if ending in _FINISHED:
        return Completion(Reply(text, _known(usage)), usage, is_ollama)
    reason = _UNFINISHED.get(ending, f"the model did not finish its answer (finish reason: {ending[:40]!a})")
    return Completion(Reply("", _known(usage), "reply", reason), usage, is_ollama)


def read_embedding(response: httpx.Response) -> Completion:
    try:
        document = response.json()
        vector, usage = msgspec.json.encode(document["data"][0]["embedding"]).decode(), _usage(document)
    except (ValueError, LookupError, TypeError, AttributeError):
        return Completion(Reply("", None, "rejected", "the server's reply is no embedding"), Usage())
    return Completion(Reply(vector, _known(usage)), Usage())


def _usage(document: Any) -> Usage:
    counts = document.get("usage") or {}
    return Usage(*(max(int(counts.get(f"{part}_tokens") or 0), 0) for part in ("prompt", "completion", "total")))


def _known(usage: Usage) -> Usage | None:
    return None if usage == Usage() else usage


def _text(content: Any) -> str:
    """Some servers give a list of parts, with the thoughts in parts of another type."""
    return content if isinstance(content, str) else "".join(p["text"] for p in content if p["type"] == "text")


@dataclass(frozen=True)
class ServerError:
    status: int
    body: str
    codes: frozenset[str]
    """Its `code` and `type`."""
    param: str

    @classmethod
    def of(cls, response: httpx.Response) -> "ServerError":
        try:
            document = response.json()
            fields = document["error"] if isinstance(document.get("error"), dict) else document
        except (ValueError, AttributeError):
            fields = {}
        codes = frozenset(str(fields[name]) for name in ("code", "type") if fields.get(name))
        return cls(response.status_code, response.text, codes, str(fields.get("param") or ""))

    @property
    def why_unusable(self) -> str | None:
        """What the server does, if no call can work until somebody acts."""
        if self.status < 400:
            return "points elsewhere. Check `base_url`"
        if self.status == 403 and self.blames_input:
            return None
        return next((why for code, why in _BY_CODE.items() if code in self.codes), _BY_STATUS.get(self.status))

    @property
    def blames_input(self) -> bool:
        return bool(self.codes & _INPUT_CODES or (self.status == 403 and _FLAGGED.search(self.body)))

    def rejected_option(self, request: dict[str, Any]) -> tuple[str, bool] | None:
        """The option of the request that it turns down, and whether that is certain: it may only quote the input."""
        if self.blames_input:
            return None
        body, input = self.body.lower(), str(request.get("messages")).lower()
        for option, words in _OPTIONS.items():
            found = [word for word in words if word in body]
            if option not in request:
                continue
            if self.param.partition(".")[0] == option:
                # `max_tokens` is also named when it is too high for the input.
                if option != "max_tokens" or found or "unsupported_parameter" in self.codes:
                    return option, True
            elif found and not self.param:
                return option, any(word not in input for word in found)
        return None
