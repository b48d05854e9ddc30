"""An enrichment's input rows beside the cache of answers, the overrides and the labels."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from rowcall.core.errors import RowcallError
from rowcall.enrich.fields import Field
from rowcall.enrich.input_rows import InputRows, Source
from rowcall.enrich.inputs import InputTable
from rowcall.enrich.task import Task
from rowcall.enrich.version import Version
from rowcall.ledger.answers import MAX_FAILURES, any_answer, joined_answers, note_failed_inputs
from rowcall.ledger.enrichments import Score, Tally
from rowcall.warehouse.interface import Loading, Sql


@dataclass(frozen=True)
class Answers:
    """Only good while `origin` holds its lock."""

    origin: Sql
    """Where its input is built."""
    version: Version
    tables: Mapping[str, InputTable]

    @property
    def db(self) -> Loading:
        return self.origin.landing

    @cached_property
    def rows(self) -> InputRows:
        shape = self.version.shape
        return InputRows(Source(self.origin, self.tables[self.version.settings.input], shape), shape)

    @cached_property
    def overrides(self) -> str | None:
        return self._right_answers(self.version.settings.overrides)

    @cached_property
    def labels(self) -> str | None:
        return self._right_answers(self.version.settings.labels)

    @property
    def is_labelled(self) -> str:
        """A condition on the input's rows."""
        return self._is_row_of(f"({self.labels}) as labels") if self.labels else "false"

    def _is_row_of(self, rows: str) -> str:
        return self.db.is_among({"row_id": "integer"}, f"select row_id from {rows}")

    def shares_no_input(self, only: str) -> str:
        """Gives a condition for the rows whose inputs are not among those of some others."""
        others = f"select input_key from ({self.rows.sql}) as others where input_key is not null and {only}"
        return f"input_key not in ({others})"

    def tally(self, only: str = "true") -> Tally:
        """`only` is a condition on the input's rows."""
        has_failed = "answer is null and failures > 0 and is_corrected = 0"
        conditions = ("answer is not null", "answer is null and coalesce(failures, 0) = 0", has_failed)
        counts = ", ".join(
            f"count(case when {condition} then 1 end)"
            for condition in (*conditions, f"{has_failed} and failures >= {MAX_FAILURES}")
        )
        rows = (self.db.rows(f"select {counts} from {self._inputs(task, only)}")[0] for task in self.version.tasks)
        return Tally(*(int(sum(column)) for column in zip(*rows, strict=True)))

    def unanswered(self, task: Task, limit: int, only: str = "true") -> str:
        """SQL for the inputs to ask about: `input_key`, `input`, its `size` in bytes, and its `failures`.

        Those that were never tried come first, so that inputs which fail cannot use up the cap.
        """
        is_open = f"answer is null and (coalesce(failures, 0) = 0 or (failures < {MAX_FAILURES} and is_corrected = 0))"
        return (
            f"select input_key, input, {self.db.byte_length('input')} as size, failures from (select inputs.input_key,"
            " min(inputs.input) as input, max(failures) as failures, max(reason) as reason"
            f" from {self._with_corrections(task, only)} as inputs{joined_answers(task.id, 'answers')} where {is_open}"
            " group by inputs.input_key) as open_inputs"
            f" order by coalesce(failures, 0), case when reason is null then 0 else 1 end, input_key limit {limit}"
        )

    def scores(self, only: str = "true") -> tuple[Score, ...]:
        """Compares the model's own answers with the labels. Texts are equal in any letter case."""
        if not self.labels:
            return ()
        counts = []
        for place, (field, answer, was_asked) in enumerate(self._answers()):
            pair = (answer, label := f"labels.right_{place}")
            is_equal = " = ".join(f"lower(trim({each}))" if field.type == "text" else each for each in pair)
            counts += [f"count(case when {c} then 1 end)" for c in (is_equal, f"{was_asked} and {label} is not null")]
        [found] = self.db.rows(
            f"select {', '.join(counts)}"
            f" from (select distinct row_id, input_key from ({self.rows.sql}) as all_rows where {only}) as inputs"
            f" join ({self.labels}) as labels on labels.row_id = inputs.row_id{self._caches}"
        )
        scores = zip(self.version.fields, found[::2], found[1::2], strict=True)
        return tuple(Score(field.name, correct, labelled) for field, correct, labelled in scores if labelled)

    def note_failed_inputs(self) -> None:
        """Gives the cache's failed entries their texts, where those have not left the warehouse."""
        note_failed_inputs(self.db, [task.id for task in self.version.tasks], self.rows.sql)

    def columns(self) -> dict[str, str]:
        """SQL for each column of the enriched table, over `table_rows`."""
        db, version = self.db, self.version
        columns = {name: f"inputs.{id}" for name, id in zip(version.shape.identity, self.rows.ids, strict=True)}
        for place, (field, answer, _) in enumerate(self._answers()):
            columns[field.name] = f"coalesce(overrides.right_{place}, {answer})" if self.overrides else answer
        if version.is_marked:
            columns["_version"] = db.cast(db.literal(version.id), "text")
            columns["_model"] = db.cast(
                f"case when {self._has_answer} then {db.literal(version.model or '')} end", "text"
            )
            columns["_input_key"] = db.cast("inputs.input_key", "text")
        return columns | ({"_is_overridden": "overrides.row_id is not null"} if self.overrides else {})

    @property
    def table_rows(self) -> str:
        """SQL for what follows FROM, with a condition. It can repeat a row, and lacks those not yet asked about."""
        joins = f" left join ({self.overrides}) as overrides on overrides.row_id = inputs.row_id" * bool(self.overrides)
        if self.version.shape.key:
            is_there = f"inputs.input_key is null or {' or '.join(asked for _, _, asked in self._answers())}"
        else:
            is_there = self._has_answer + " or overrides.row_id is not null" * bool(self.overrides)
        return f"({self.rows.sql}) as inputs{self._caches}{joins} where ({is_there})"

    def _answers(self) -> Iterator[tuple[Field, str, str]]:
        """Gives each field, with SQL for the model's answer and for whether it was asked."""
        db = self.db
        for place, task in enumerate(self.version.tasks):
            answer = f"task_{place}.answer"
            was_asked = f"({answer} is not null or task_{place}.failures > 0)"
            for field in task.fields:
                if task.kind == "embed":
                    yield field, db.vector(answer, self._dimensions), was_asked
                else:
                    text = db.json_text(answer, field.name) if task.kind == "extract" else answer
                    yield field, db.from_text(text, field.type), was_asked

    @cached_property
    def _dimensions(self) -> int:
        return len(json.loads(any_answer(self.db, self.version.tasks[0].id) or "[0]"))

    @property
    def _caches(self) -> str:
        return "".join(joined_answers(task.id, f"task_{place}") for place, task in enumerate(self.version.tasks))

    @property
    def _has_answer(self) -> str:
        return " or ".join(f"task_{place}.answer is not null" for place in range(len(self.version.tasks)))

    def _inputs(self, task: Task, only: str) -> str:
        """SQL for each distinct input beside its entry in the cache."""
        rows = self._with_corrections(task, only)
        distinct = f"select input_key, min(is_corrected) as is_corrected from {rows} as each_row group by input_key"
        return f"({distinct}) as inputs{joined_answers(task.id, 'answers')}"

    def _with_corrections(self, task: Task, only: str) -> str:
        """A row `is_corrected` if all of the task's fields are overridden in it."""
        is_corrected = "false"
        if self.overrides:
            given = (f"right_{place} is not null" for place, f in enumerate(self.version.fields) if f in task.fields)
            is_corrected = self._is_row_of(f"({self.overrides}) as overrides where {' and '.join(given)}")
        return (
            f"(select input_key, input, case when {is_corrected} then 1 else 0 end as is_corrected"
            f" from ({self.rows.sql}) as all_rows where input_key is not null and {only})"
        )

    def _right_answers(self, name: str | None) -> str | None:
        """SQL for one row for each `row_id`, with `right_<n>` for the n-th field. NULL says nothing of that field."""
        if not name:
            return None
        db, source, fields = self.db, Source(self.origin, self.tables[name]), self.version.fields
        if not (given := [field for field in fields if field.name in source.columns]):
            raise RowcallError(f"{name} has none of the answers' columns: {', '.join(f.name for f in fields)}.")
        texts = {field: f"nullif(trim({source.text(field.name)}), '')" for field in given}
        typed = {field: db.cast(texts.get(field, "null"), field.type, or_null=field in texts) for field in fields}
        misfits = (
            f"count(case when {texts[field]} is not null and {typed[field]} is null then 1 end)" for field in given
        )
        for field, count in zip(given, db.rows(f"select {', '.join(misfits)} from {source.live_rows}")[0], strict=True):
            if count:
                raise RowcallError(f"{name} has a value of {field.name} that is not of the type {field.type}.")
        rights = [f"right_{place}" for place in range(len(fields))]
        rows = self.rows.beside(source, (f"{typed[f]} as {right}" for f, right in zip(fields, rights, strict=True)))
        says_anything = " or ".join(f"{right} is not null" for right in rights)
        distinct = f"select distinct row_id, {', '.join(rights)} from ({rows}) as given where {says_anything}"
        if db.value(f"select count(*) - count(distinct row_id) from ({distinct}) as each_row"):
            raise RowcallError(f"{name} has different rows for one {', '.join(self.version.shape.identity)}.")
        return distinct
