"""Asks batch by batch: reserve under the warehouse's lock, call outside it, commit under it again.

A retry is a call like any other, so the caps count it too.
"""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from rowcall.config.llm import LlmSettings
from rowcall.core import progress
from rowcall.core.errors import RowcallError
from rowcall.core.retries import back_off
from rowcall.core.wording import counted
from rowcall.enrich.fields import NoAnswer
from rowcall.enrich.money import Meter, in_words
from rowcall.enrich.providers.interface import ERRORS_IN_A_ROW, Batch, Provider, Reply
from rowcall.enrich.task import Task
from rowcall.enrich.version import Version
from rowcall.ledger import answers, calls
from rowcall.ledger.answers import Entry
from rowcall.ledger.calls import Claim, Spent
from rowcall.ledger.state import tick
from rowcall.warehouse.interface import Session

_LONGEST_WAIT = 120
_BATCH_SECONDS = 10
_LARGEST_BATCH = 5000
_LARGEST_BATCH_BYTES = 32 << 20
_REMOTE_BATCH = 1000
"""A commit to a remote warehouse takes about fifteen statements."""

Sessions = Callable[[], AbstractContextManager[Session]]


class Stopped(RowcallError):
    """Going on would pass a cap, or waste it."""


@dataclass(slots=True)
class Question:
    key: str
    text: str | None
    """None for a model that reads it in the warehouse."""
    size: int
    failures: int | None
    """The runs in which it has failed. None if the cache has no entry for it."""
    tries: int = 0


@dataclass
class Asking:
    sessions: Sessions
    """Opens a session that holds the write lock."""
    version: Version
    llm: LlmSettings
    provider: Provider
    asker: str
    spent: Spent = field(default_factory=Spent)
    reasons: Counter[str] = field(default_factory=Counter)
    """Why inputs failed."""
    left_to_others: int = 0
    """The inputs that another run is asking about."""

    def ask(self, task: Task, questions: Iterable[Question], count: int, since: datetime) -> None:
        """`since` is when the questions were read. Whatever ends it, what has been paid for is committed."""
        run = _TaskRun(self, task, iter(questions), since)
        try:
            while run.exchange(has_more=True):
                progress.say(f"Enriching {self.version.name}: {run.done:,} of {count:,}")
                run.ask()
        finally:
            run.exchange(has_more=False)


class _TaskRun:
    def __init__(self, asking: Asking, task: Task, questions: Iterator[Question], since: datetime) -> None:
        self._asking, self._task, self._new, self._since = asking, task, questions, since
        self._meter = Meter(task, asking.llm.price)
        self._next: deque[Question] = deque()
        """They come before the new ones: retries first."""
        self._size = asking.llm.batch_size or asking.provider.batch_size
        self._errors_in_a_row = self.done = 0
        self._claim: Claim | None = None
        self._asked: list[Question] = []
        self._batch = Batch({})
        self._entries: list[Entry] | None = None
        """What the batch adds to the cache, once its replies have been read."""

    def exchange(self, *, has_more: bool) -> bool:
        """Commits the last batch and reserves the next, in one transaction. Gives whether there is one."""
        asking = self._asking
        while self._claim or (has_more and self._top_up(1)):
            entries = self._read_replies() if self._entries is None else self._entries
            spent = self._meter.spent((q.size, r) for q in self._asked if (r := self._batch.replies.get(q.key)))
            with asking.sessions() as db, db.transaction():
                now, claimed = tick(db), calls.claimed_by_others(db, self._task.id, asking.asker, self._since)
                if self._claim:
                    calls.settle(db, self._claim, spent, now)
                    self._store(db, entries, now, is_shared=claimed is not None)
                claim, asked, cap = self._reserve(db, now, claimed) if has_more else (None, [], None)
            asking.spent += spent
            self._claim, self._asked, self._entries = claim, asked, None
            self._batch = Batch({question.key: question.text or "" for question in asked})
            if cap:
                raise Stopped(f"It has reached {cap} in 24 hours. Raise that, or let a later run go on.")
            if claim:
                return True
        return False

    def ask(self) -> None:
        started = time.monotonic()
        self._asking.provider.ask(self._task, self._batch)
        seconds, replies = time.monotonic() - started, list(self._batch.replies.values())
        self._entries = self._read_replies()
        if unusable := next((reply for reply in replies if reply.fault == "unusable"), None):
            raise Stopped(unusable.reason)
        retried = [(q, self._batch.replies[q.key]) for q in self._next if q.tries and q.key in self._batch.replies]
        final = [reply for q in self._asked if (reply := self._batch.replies.get(q.key)) and q.tries == 0]
        if any(reply.has_replied for reply in replies):
            self._errors_in_a_row = 0
            fitting = min(len(replies) * _BATCH_SECONDS / max(seconds, 1e-3), 4 * self._size, _LARGEST_BATCH)
            self._size = self._asking.llm.batch_size or max(int(fitting), self._asking.provider.batch_size)
        elif final and all(reply.fault == "busy" for reply in final):
            raise Stopped(final[0].reason)
        else:
            self._errors_in_a_row += len(final)
        if self._errors_in_a_row >= ERRORS_IN_A_ROW and self._top_up(1):
            raise Stopped(f"The last {self._errors_in_a_row} calls all failed, so no more were made.")
        if wait := max(((back_off(q.tries) or 0) if r.wait is None else r.wait for q, r in retried), default=0):
            if wait > _LONGEST_WAIT:
                raise Stopped(f"The model server asks for a pause of {wait:,.0f} seconds.")
            self.exchange(has_more=False)
            name = self._asking.version.name
            progress.say(f"Enriching {name}: trying {counted(len(retried), 'call')} again in {wait:.0f} s")
            time.sleep(wait)

    def _top_up(self, count: int) -> bool:
        self._next.extend(islice(self._new, max(count - len(self._next), 0)))
        return bool(self._next)

    def _reserve(
        self, db: Session, now: datetime, claimed: set[str] | None
    ) -> tuple[Claim | None, list[Question], str | None]:
        """Takes as many as the caps allow. If they allow none, it gives the cap that is reached."""
        asking, settings = self._asking, self._asking.version.settings
        size = self._size if asking.llm.batch_size or not db.capabilities.is_remote else max(self._size, _REMOTE_BATCH)
        if not self._top_up(size):
            return None, [], None
        if claimed is not None:
            taken = claimed | answers.answered_among(db, self._task.id, [question.key for question in self._next])
            asking.left_to_others += sum(question.key in claimed for question in self._next)
            self._next = deque(question for question in self._next if question.key not in taken)
        recent = calls.recently_spent(db, asking.version.name)
        money = math.inf if settings.max_cost is None else settings.max_cost * 1e6 - recent.cost_millionths
        asked, cost, room, cap = list[Question](), 0.0, _LARGEST_BATCH_BYTES, None
        while self._next and len(asked) < size and room > 0:
            most = self._meter.most(self._next[0].size, is_retry=bool(self._next[0].tries))
            if recent.calls + len(asked) >= settings.max_calls:
                cap = f"max_calls, {settings.max_calls:,}"
            elif math.ceil(cost + most) > money:
                cap = f"max_cost, {in_words(settings.max_cost or 0)}"
            if cap:
                break
            asked.append(self._next.popleft())
            cost, room = cost + most, room - asked[-1].size
        if not asked:
            return None, [], cap
        claim = Claim(asking.version.name, self._task.id, asking.asker, now)
        calls.reserve(db, claim, [question.key for question in asked], math.ceil(cost))
        return claim, asked, None

    def _read_replies(self) -> list[Entry]:
        """Puts back the questions that are to be tried again, and those that were not reached."""
        self._batch.halt()
        entries, again, unreached = [], [], []
        for question in self._asked:
            if not (reply := self._batch.replies.get(question.key)):
                unreached.append(question)
            elif reply.fault in ("transient", "busy") and back_off(question.tries + 1) is not None:
                question.tries += 1
                again.append(question)
            else:
                question.tries = 0
                entries.append(self._entry(question, reply))
        self._next.extendleft(reversed([*again, *unreached]))
        self.done += len(entries)
        return entries

    def _entry(self, question: Question, reply: Reply) -> Entry:
        failures, reason = question.failures or 0, str(reply.reason)
        if not reply.fault:
            try:
                return Entry(question.key, None, failures, self._task.answer_in(reply.text, question.text or ""))
            except NoAnswer as why:
                reason = str(why)
        # An outage is not the input's fault, and must not use up its tries.
        is_outage = reply.fault in ("busy", "unusable")
        if not is_outage or (reply.fault == "busy" and reply.was_sent):
            self._asking.reasons[reason] += 1
        return Entry(question.key, question.text, failures + (not is_outage), reason=reason)

    def _store(self, db: Session, entries: list[Entry], now: datetime, *, is_shared: bool) -> None:
        """After a batch that outlasted its claim, another run's answer may be there, and may be in use."""
        task, version, keys = self._task.id, self._asking.version, {entry.input_key for entry in entries}
        keys -= answers.answered_among(db, task, keys) if is_shared else set()
        answers.delete_answers(
            db, task, keys if is_shared else keys & {q.key for q in self._asked if q.failures is not None}
        )
        new = [entry for entry in entries if entry.input_key in keys]
        answers.add_answers(db, task, new, enrichment=version.name, version=version.id, model=version.model, at=now)
