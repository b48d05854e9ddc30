"""Splits delimited records into fields. An empty field is NULL; a quoted empty field is the empty text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rowcall.core.wording import counted
from rowcall.sources.files.formats.block import BAD_ROWS, Block, bad_rows, numbered
from rowcall.sources.files.formats.records import Dialect, Run, grammar
from rowcall.sources.files.values.text import where

_MARK = b"\xef\xbb\xbf"
# UTF-8 has neither of these bytes.
_BACKSLASH, _NULL = b"\xf8", b"\xf9"
_CONTROLS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"f": b"\f", b"v": b"\v", b"0": b"\0"}

# Arrow would start a thread to watch for Ctrl-C at each parse, which takes longer than parsing a small file.
pa.enable_signal_handlers(False)


def records_of(run: Run, dialect: Dialect) -> pa.Array:
    """Each with its line end."""
    if dialect.has_escapes or (dialect.quote and dialect.quote.encode() in run.text) or b"\r" in run.text:
        return pa.array(grammar(dialect).record.findall(run.text), pa.binary()).cast(pa.string())
    lines = pc.split_pattern(pa.array([run.text], pa.binary()).cast(pa.string()), "\n").values[:-1]
    return pc.binary_join_element_wise(lines, "", "\n")


def count_fields(records: pa.Array, dialect: Dialect) -> pa.Array:
    """Of well-quoted records."""
    delimiter, quote = rf"\x{ord(dialect.delimiter):02x}", dialect.quote
    if not dialect.has_escapes and not (quote and pc.any(pc.match_substring(records, quote)).as_py()):
        return pc.add(pc.count_substring(records, dialect.delimiter), 1)
    escape, backslash = (r"\\.|", r"\\") if dialect.has_escapes else ("", "")
    field = f"(?:{escape}[^{delimiter}{backslash}])*"
    if quote:
        field = f"(?:{quote}(?:{escape}{quote}{quote}|[^{quote}{backslash}])*{quote}[\r\n]*|{field})"
    ended = pc.binary_join_element_wise(records, "", dialect.delimiter)
    return pc.count_substring_regex(ended, f"(?s){field}{delimiter}")


class FieldParser:
    """Rows have `width` fields. Those beyond the names must be empty, as after a delimiter that ends each line."""

    def __init__(
        self,
        dialect: Dialect,
        names: list[str],
        width: int,
        header: str | None,
        quoted_empty_is_null: bool,
        bare_nulls: Sequence[str] = (),
    ) -> None:
        self._dialect, self._names, self._header = replace(dialect, is_padded=False), names, header
        surplus = [f"__{place}" for place in range(len(names), width)]
        self._schema = pa.schema([(name, pa.string()) for name in [*names, *surplus]])
        self._quoted_empty_is_null, self._bare_nulls = quoted_empty_is_null, [word.encode() for word in bare_nulls]

    def parse(self, run: Run) -> tuple[Block, int]:
        """Also counts the lines that it left out. Any thread may call it."""
        records = cache(lambda: records_of(run, self._dialect))

        def lines(count: int) -> pa.Array:
            if count == run.line_count:
                return numbered(run.first_line, count)
            heights = pc.count_substring_regex(records(), r"\r\n?|\n").cast(pa.int64())
            return pc.subtract(pc.cumulative_sum(heights, start=run.first_line), heights)

        def texts(at: pa.Array) -> pa.Array:
            return pc.utf8_rtrim(records().take(at), "\r\n")

        skipped = -run.blanked_lines  # Those are bad rows already.
        # Arrow gives an empty line a cell in every column, so a run of many is sorted first.
        if run.line_count * len(self._schema) <= 2 * len(run.text):
            with suppress(pa.ArrowInvalid):
                rows = self._rows(run.text)
                return self._without_surplus(Block(rows, lines(rows.num_rows), texts, bad_rows(run.bad))), skipped

        counts, all_lines = count_fields(records(), self._dialect), lines(len(records()))
        fits = pc.equal(counts, len(self._schema))
        kept, unfit = pc.indices_nonzero(fits), pc.indices_nonzero(pc.invert(fits))
        is_no_row = pc.equal(pc.utf8_trim(texts(unfit), f" \t{self._dialect.delimiter}"), "")
        if self._header:
            is_no_row = pc.or_(is_no_row, pc.equal(pc.utf8_ltrim(texts(unfit), "\ufeff"), self._header))
        wrong = unfit.filter(pc.invert(is_no_row))
        bad = pa.table([all_lines.take(wrong), self._reasons(counts.take(wrong)), texts(wrong)], schema=BAD_ROWS)
        rows = self._rows(_joined(records().take(kept)))
        block = Block(
            rows, all_lines.take(kept), lambda at: texts(kept.take(at)), pa.concat_tables([bad_rows(run.bad), bad])
        )
        return self._without_surplus(block), skipped + is_no_row.true_count

    def _reasons(self, counts: pa.Array) -> pa.Array:
        expected = "the header has" if self._header and len(self._names) == len(self._schema) else "a row has"
        distinct = counts.dictionary_encode()
        reasons = [f"{counted(n, 'field')} where {expected} {len(self._schema)}" for n in distinct.dictionary.tolist()]
        return pa.array(reasons, pa.string()).take(distinct.indices)

    def _without_surplus(self, block: Block) -> Block:
        width = len(self._names)
        if width == len(self._schema):
            return block
        is_empty = pa.repeat(True, len(block.lines))
        for column in block.rows.columns[width:]:
            is_empty = pc.and_(is_empty, pc.equal(pc.utf8_trim_whitespace(column.combine_chunks().fill_null("")), ""))
        bad = block.bad
        if len(wrong := pc.indices_nonzero(pc.invert(is_empty))):
            reasons = pa.repeat("a value to the right of the last column", len(wrong))
            found = pa.table([block.lines.take(wrong), reasons, block.records(wrong)], schema=BAD_ROWS)
            bad = pa.concat_tables([bad, found])
        return replace(block, rows=block.rows.select(range(width)), bad=bad).only(is_empty)

    def _rows(self, text: bytes) -> pa.Table:
        if not text:
            return self._schema.empty_table()
        dialect = self._dialect
        text = _for_arrow(text, dialect) if dialect.has_escapes and b"\\" in text else text
        # Arrow would take the first bytes of a run for a byte-order mark, if they looked like one.
        text = _MARK + text if text.startswith(_MARK) else text
        words = [word for word in self._bare_nulls if word in text]
        rows = arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(column_names=self._schema.names, use_threads=False, block_size=len(text) + 1),
            arrow_csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote or False,
                escape_char="\\" if dialect.has_escapes else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            arrow_csv.ConvertOptions(
                column_types=self._schema,
                null_values=["", *words, *([_NULL] if dialect.has_escapes else [])],
                strings_can_be_null=True,
                quoted_strings_can_be_null=self._quoted_empty_is_null and not words,
                check_utf8=False,
            ),
        )
        if words and self._quoted_empty_is_null:  # Arrow could not be told to take "" for NULL, and not "NULL" too.
            return pa.table([where(pc.not_equal(column, ""), column) for column in rows.columns], schema=self._schema)
        return rows


def _joined(records: pa.Array) -> bytes:
    """With one kind of line end: a \\r and a \\n that came to stand together would count as one."""
    ended = pc.if_else(pc.ends_with(records, "\r"), pc.binary_join_element_wise(records, "", "\n"), records)
    text: bytes = pc.binary_join(pa.ListArray.from_arrays([0, len(ended)], ended), "").cast(pa.binary())[0].as_py()
    return text


def _for_arrow(text: bytes, dialect: Dialect) -> bytes:
    """Arrow only drops a backslash. Dumps also write `\\N` and `\\t`, and one that escapes nothing is text."""
    edge, quote = re.escape(dialect.delimiter.encode()) + rb"\r\n", dialect.quote.encode()
    text = text.replace(b"\\\\", _BACKSLASH)
    if b"\\N" in text:
        # Quoted fields are matched whole, so that nothing inside one is taken for a field.
        quoted = rb"%s(?:[^%s\\]++|%s%s|\\.)*+%s" % ((quote,) * 5) if quote and quote in text else rb"(?!)"
        null = rb"(?<![^%s])(?<!\\.)(?:(?:\\N|%s\\N%s)(?=[%s])|(%s))" % (edge, quote, quote, edge, quoted)
        text = re.sub(null, lambda match: match[1] or _NULL, text, flags=re.DOTALL)
    for letter, control in _CONTROLS.items():
        text = text.replace(b"\\" + letter, b"\\" + control)
    text = re.sub(rb"\\(?![%s\"'\0\t\x08\f\v])" % edge, _BACKSLASH, text)
    return text.replace(_BACKSLASH, b"\\\\")
