"""A small Hugging Face model in this process. With `choices`, it can write nothing but one of them."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

from rowcall.config.llm import LlmSettings
from rowcall.core import progress
from rowcall.core.errors import RowcallError
from rowcall.enrich.providers.interface import CUT_OFF, Batch, Provider, Reply, Usage
from rowcall.enrich.task import Task

_MISSING = 'The provider local needs torch and transformers. In Rowcall\'s repository: pip install ".[local]"'
_UNSTATED_CONTEXT = 8192


class LocalProvider(Provider):
    batch_size = 8

    def __init__(self, llm: LlmSettings) -> None:
        self.name = llm.model or ""

    def check(self, tasks: list[Task]) -> list[str]:
        return [] if find_spec("torch") and find_spec("transformers") else [_MISSING]

    def prepare(self, task: Task) -> None:
        if problems := self.check([task]):
            raise RowcallError(problems[0])
        _load(self.name, embeds=task.kind == "embed")

    def ask(self, task: Task, batch: Batch) -> None:
        """One by one: padding a batch would make an answer depend on its neighbours."""
        call = {"embed": self._embed, "extract": self._extract}.get(task.kind, self._complete)
        batch.work(partial(call, task))

    def _complete(self, task: Task, text: str) -> Reply:
        return self._generate(task, task.instruction, text, task.fields[0].allowed)

    def _extract(self, task: Task, text: str) -> Reply:
        """A small model cannot write JSON, so it is asked for each field in turn."""
        values, prompt, completion = dict[str, object](), 0, 0
        for field in task.fields:
            spellings: dict[str, object] = {choice: choice for choice in field.allowed}
            spellings |= {"yes": True, "no": False} if field.type == "boolean" else {}
            spellings |= {"null": None} if spellings and field.is_nullable else {}
            kind = "yes or no" if field.type == "boolean" else field.in_words
            about = field.description or f"Give the {field.name.replace('_', ' ')}"
            instruction = "\n\n".join(filter(None, (task.system, f"{about.rstrip('.')}. Answer with {kind}.")))
            reply = self._generate(task, instruction, text, list(spellings))
            assert reply.usage
            prompt, completion = prompt + reply.usage.prompt, completion + reply.usage.completion
            if reply.fault:
                return replace(reply, usage=Usage(prompt, completion))
            values[field.name] = spellings.get(reply.text, None if reply.text.strip() == "null" else reply.text)
        return Reply(json.dumps(values), Usage(prompt, completion))

    def _embed(self, task: Task, text: str) -> Reply:
        """The mean of its tokens' states, with a length of 1. A long text counts as far as the model reads."""
        import torch

        tokenizer, model = _load(self.name, embeds=True)
        limit = min(tokenizer.model_max_length, _UNSTATED_CONTEXT)
        tokens = tokenizer(text, return_tensors="pt", truncation=True, max_length=limit)
        with torch.inference_mode():
            vector = torch.nn.functional.normalize(model(**tokens).last_hidden_state.mean(dim=1))[0]
        return Reply(
            f"[{','.join(f'{number:.9g}' for number in vector.tolist())}]", Usage(tokens["input_ids"].shape[1])
        )

    def _generate(self, task: Task, instruction: str | None, text: str, choices: list[str]) -> Reply:
        tokenizer, model = _load(self.name, embeds=False)
        prompt = _encode(tokenizer, instruction, text)
        length = prompt["input_ids"].shape[1]
        room = min(tokenizer.model_max_length, _UNSTATED_CONTEXT) - length
        if room <= 0:
            return Reply(fault="reply", reason=f"at {length:,} tokens, the input is too long for the model")
        start = 1 if model.config.is_encoder_decoder else length
        # A small model can repeat itself without end, and no translation is many times as long as its text.
        limit = min(task.max_tokens, 4 * length) if task.target else task.max_tokens
        spellings = {(*tokenizer.encode(c, add_special_tokens=False), tokenizer.eos_token_id): c for c in choices}
        written = model.generate(
            **prompt,
            **({"do_sample": True, "temperature": task.temperature} if task.temperature else {"do_sample": False}),
            max_new_tokens=limit if model.config.is_encoder_decoder else min(limit, room),
            prefix_allowed_tokens_fn=_only(list(spellings), start) if spellings else None,
        )[0, start:].tolist()
        usage = Usage(length, len(written))
        if written[-1] not in tokenizer.all_special_ids:
            return Reply("", usage, "reply", CUT_OFF)
        return Reply(spellings.get(tuple(written)) or tokenizer.decode(written, skip_special_tokens=True), usage)


def _encode(tokenizer: Any, instruction: str | None, text: str) -> Any:
    if not tokenizer.chat_template:
        return tokenizer(f"{instruction}\n\n{text}" if instruction else text, return_tensors="pt")
    messages = [{"role": "system", "content": instruction}] if instruction else []
    messages.append({"role": "user", "content": text})
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt", return_dict=True)


def _only(spellings: list[tuple[int, ...]], start: int) -> Callable[[int, Any], list[int]]:
    def next_tokens(_batch: int, so_far: Any) -> list[int]:
        written = tuple(so_far[start:].tolist())
        return [tokens[len(written)] for tokens in spellings if tokens[:-1][: len(written)] == written]

    return next_tokens


@cache
def _load(name: str, *, embeds: bool) -> tuple[Any, Any]:
    progress.say(f"Loading {name}, which is downloaded the first time")
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        is_seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
        kind = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
        if embeds:
            kind = transformers.AutoModelForTextEncoding if is_seq2seq else transformers.AutoModel
        # Half precision is many times slower on most CPUs.
        return transformers.AutoTokenizer.from_pretrained(name), kind.from_pretrained(name).to(torch.float32)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise RowcallError(f"Cannot load {name}. Give `model` a Hugging Face name or a folder. ({cause})") from None
