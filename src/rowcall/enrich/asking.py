"""Asks batch by batch: reserve under the warehouse's lock, call outside it, commit under it again.

A retry is a batch like any other, so the cap counts it too.
"""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.errors import RowcallError
from rowcall.core.retries import back_off
from rowcall.core.wording import counted
from rowcall.enrich.providers.interface import Provider, Reply
from rowcall.enrich.task import Task
from rowcall.enrich.thoughts import without_thoughts
from rowcall.ledger import answers as ledger
from rowcall.ledger.answers import Entry
from rowcall.ledger.connect import open_warehouse

_LONGEST_WAIT = 120
_ERRORS_IN_A_ROW = 20
_SHOWN_LENGTH = 200


class Stopped(RowcallError):
    """Going on would pass the cap, or waste it."""


class Asking:
    def __init__(self, project: Project, name: str, provider: Provider, asker: str) -> None:
        self.name, self.provider, self.asker = name, provider, asker
        self.warehouse = open_warehouse(project)
        self.max_calls = project.enrichments[name].max_calls
        self.batch_size = (project.llm and project.llm.batch_size) or provider.batch_size
        self.calls = self.tokens = self.errors_in_a_row = 0
        self.reasons: Counter[str] = Counter()
        """Why inputs failed."""

    def ask(self, task: Task, entries: Sequence[Entry]) -> None:
        for start in range(0, len(entries), self.batch_size):
            if self.errors_in_a_row >= _ERRORS_IN_A_ROW:
                raise Stopped(f"The last {self.errors_in_a_row} calls all failed, so no more were made.")
            progress.say(f"Enriching {self.name}: {start:,} of {len(entries):,} for {task.column}")
            self._ask_with_retries(task, entries[start : start + self.batch_size])

    def _ask_with_retries(self, task: Task, entries: Sequence[Entry]) -> None:
        replies: list[Reply] = []
        for delay in map(back_off, count(1)):
            asked, is_capped = self._ask_once(task, entries, is_last=delay is None)
            entries = [entry for entry, reply in asked if _is_transient(reply)]
            replies += [reply for _, reply in asked if delay is None or not _is_transient(reply)]
            if unusable := [reply for reply in replies if reply.fault == "unusable"]:
                raise Stopped(unusable[0].reason)
            if is_capped:
                raise Stopped(cap_reached(self.max_calls))
            if not entries or delay is None:
                break
            wait = max(delay if reply.wait is None else reply.wait for _, reply in asked if _is_transient(reply))
            if wait > _LONGEST_WAIT:
                raise Stopped(f"The model server asks for a pause of {wait:,.0f} seconds.")
            progress.say(f"Enriching {self.name}: trying {counted(len(entries), 'call')} again in {wait:.0f} s")
            time.sleep(wait)
        if replies and all(reply.fault == "busy" for reply in replies):
            raise Stopped(replies[0].reason)
        has_replied = any(reply.fault in (None, "reply") for reply in replies)
        self.errors_in_a_row = 0 if has_replied else self.errors_in_a_row + len(replies)

    def _ask_once(
        self, task: Task, entries: Sequence[Entry], *, is_last: bool
    ) -> tuple[list[tuple[Entry, Reply]], bool]:
        """What was asked, and whether the cap left some out."""
        with self.warehouse.write() as db:
            taken = ledger.taken_keys(db, task.id, [entry.input_key for entry in entries], self.asker)
            free = [entry for entry in entries if entry.input_key not in taken]
            allowed = free[: max(0, self.max_calls - ledger.recent_calls(db, self.name))]
            if not allowed:
                return [], bool(free)
            batch = ledger.reserve(db, self.name, task.id, allowed, self.asker)
        replies = self.provider.ask(task, {entry.input_key: entry.input or "" for entry in allowed})
        asked = [(entry, replies[entry.input_key]) for entry in allowed]
        results = [self._result(task, entry, reply, is_last) for entry, reply in asked]
        calls, tokens = sum(r.was_sent for r in replies.values()), sum(r.tokens for r in replies.values())
        with self.warehouse.write() as db:
            ledger.commit_batch(db, self.name, task.id, batch, results, calls=calls, tokens=tokens)
        self.calls, self.tokens = self.calls + calls, self.tokens + tokens
        return asked, len(allowed) < len(free)

    def _result(self, task: Task, entry: Entry, reply: Reply, is_last: bool) -> Entry:
        text = without_thoughts(reply.text, entry.input or "")
        if not reply.fault and text and (answer := task.answer_in(text)):
            return Entry(entry.input_key, None, entry.failures, answer)
        reason = str(reply.reason) or _why_no_answer(text)
        is_final = is_last or not _is_transient(reply)
        if is_final and reply.fault != "unusable" and (reply.was_sent or reply.fault != "busy"):
            self.reasons[reason] += 1
        # An outage is not the input's fault, and must not use up its tries.
        counts = is_final and reply.fault not in ("busy", "unusable")
        return replace(entry, reason=reason, failures=entry.failures + counts)


def _why_no_answer(text: str | None) -> str:
    if text is None:
        return "the answer cannot be told from the model's thoughts"
    return f"not one of the choices: {text[:_SHOWN_LENGTH]!r}" if text.strip() else "the answer is empty"


def _is_transient(reply: Reply) -> bool:
    return reply.fault in ("transient", "busy")


def cap_reached(max_calls: int) -> str:
    return f"It has reached max_calls, {max_calls:,} in 24 hours. Raise that, or let a later run go on."
