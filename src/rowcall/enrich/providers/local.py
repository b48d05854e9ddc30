"""A small Hugging Face model in this process. With `choices`, it can write nothing but one of them."""

from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from typing import Any

from rowcall.config.enrich import LlmSettings
from rowcall.core import progress
from rowcall.core.errors import RowcallError
from rowcall.enrich.providers.interface import CUT_OFF, Provider, Reply
from rowcall.enrich.task import Task, model_name

_MISSING = 'The provider local needs torch and transformers. In Rowcall\'s repository: pip install ".[local]"'
_UNSTATED_CONTEXT = 8192


class LocalProvider(Provider):
    batch_size = 8

    def __init__(self, llm: LlmSettings) -> None:
        self.name = model_name(llm)

    def check(self) -> list[str]:
        return [] if find_spec("torch") and find_spec("transformers") else [_MISSING]

    def prepare(self) -> None:
        if problems := self.check():
            raise RowcallError(problems[0])
        _load(self.name)

    def ask(self, task: Task, inputs: Mapping[str, str]) -> dict[str, Reply]:
        """One by one: padding a batch would make an answer depend on its neighbours."""
        return {key: self._reply(task, text) for key, text in inputs.items()}

    def _reply(self, task: Task, text: str) -> Reply:
        tokenizer, model = _load(self.name)
        prompt = _encode(tokenizer, task.instruction, text)
        length = prompt["input_ids"].shape[1]
        room = min(tokenizer.model_max_length, _UNSTATED_CONTEXT) - length
        if room <= 0:
            return Reply(fault="rejected", reason=f"at {length:,} tokens, the input is too long for the model")
        start = 1 if model.config.is_encoder_decoder else length
        # A small model can repeat itself without end, and no translation is many times as long as its text.
        limit = min(task.max_tokens, 4 * length) if task.target else task.max_tokens
        spellings = {(*tokenizer.encode(c, add_special_tokens=False), tokenizer.eos_token_id): c for c in task.choices}
        written = model.generate(
            **prompt,
            do_sample=False,
            max_new_tokens=limit if model.config.is_encoder_decoder else min(limit, room),
            prefix_allowed_tokens_fn=_only(list(spellings), start) if spellings else None,
        )[0, start:].tolist()
        tokens = length + len(written)
        if written[-1] not in tokenizer.all_special_ids:
            return Reply(tokens=tokens, fault="reply", reason=CUT_OFF)
        return Reply(spellings.get(tuple(written)) or tokenizer.decode(written, skip_special_tokens=True), tokens)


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
def _load(name: str) -> tuple[Any, Any]:
    progress.say(f"Loading {name}, which is downloaded the first time")
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        is_seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
        kind = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
        # Half precision is many times slower on most CPUs.
        return transformers.AutoTokenizer.from_pretrained(name), kind.from_pretrained(name).to(torch.float32)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise RowcallError(f"Cannot load {name}. Give `model` a Hugging Face name or a folder. ({cause})") from None
