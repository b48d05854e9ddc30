"""Cuts delimited text into runs of whole, well-quoted records.

CSV parsers forgive a quote that never closes, and so join rows or pass a cut file as whole. Here a
field that opens with a quote must close with one, right before a separator or a line end.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice

from rowcall.sources.files.formats.block import MAX_RECORD_BYTES, BadRow, Refused, too_long
from rowcall.sources.files.formats.streams import end_of_lines

_LINE_END = re.compile(rb"\r\n?|\n")
_LINES = re.compile(rb"[^\r\n]*+(?:\r\n?|\n|\Z)")
_DENSE_PIECE_BYTES = 512 << 10


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    """Empty if no field is quoted."""
    has_escapes: bool = False
    is_padded: bool = False
    """The file was typed with a space after each delimiter."""


@dataclass(frozen=True)
class Grammar:
    record: re.Pattern[bytes]
    records: re.Pattern[bytes]
    sound_start: re.Pattern[bytes]
    """As much of a record as is well quoted."""
    open_field: re.Pattern[bytes]
    padding: re.Pattern[bytes]


@cache
def grammar(dialect: Dialect) -> Grammar:
    delimiter = re.escape(dialect.delimiter.encode())
    quote = dialect.quote.encode() or b"\xff"  # UTF-8 has no such byte.
    edge = delimiter + rb"\r\n"
    if dialect.has_escapes:
        inside = rb"(?:[^%s\\]++|%s%s|\\.)*+" % (quote, quote, quote)
        quoted = rb"%s%s%s(?=[%s])" % (quote, inside, quote, edge)
        plain = rb"(?!%s)(?:[^%s\\]++|\\.)*+" % (quote, edge)
        start = rb"(?:(?:%s|%s)%s)*+" % (quoted, plain, delimiter)
        record = start + rb"(?:%s|%s)(?:\r\n?|\n)" % (quoted, plain)
        open_field = rb"(?:%s%s%s?|%s)\Z" % (quote, inside, quote, plain)
    else:
        after_padding = rb"(?<=%s )" % delimiter if dialect.is_padded else rb"(?!)"
        inside = rb"[^%s]*+(?:%s%s[^%s]*+)*" % (quote, quote, quote, quote)
        quoted = rb"(?:(?<![^%s])|%s)%s(?>%s)%s(?=[%s])" % (edge, after_padding, quote, inside, quote, edge)
        in_plain_field = rb"(?<=[^%s])(?!%s)%s" % (edge, after_padding, quote)
        start = rb"[^%s\r\n]*+(?>(?:(?:%s|%s)[^%s\r\n]*+)*)" % (quote, quoted, in_plain_field, quote)
        record = start + rb"(?:\r\n?|\n)"
        open_field = rb"%s(?>%s)%s?\Z" % (quote, inside, quote)
    patterns = (record, rb"(?:(?>%s))*+" % record, start, open_field, rb"(%s)|(%s) " % (quoted, delimiter))
    return Grammar(*(re.compile(pattern, re.DOTALL) for pattern in patterns))


@dataclass(frozen=True)
class Run:
    text: bytes
    """Whole records, each with its line end. A badly quoted one is left as empty lines."""
    first_line: int
    line_count: int
    bad: list[BadRow]
    blanked_lines: int
    original: bytes


class OpenQuote(Refused):
    """A quoted field runs on to the file's end, or past the limit of a record. `text` starts with its record."""

    def __init__(self, refusal: Refused, text: bytes, line: int) -> None:
        super().__init__(str(refusal), refusal.row)
        self.text, self.line = text, line


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + (text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0)


def offset_of_line(text: bytes, line: int) -> int:
    match = next(islice(_LINES.finditer(text), line - 1, None), None)
    return match.start() if match else len(text)


def split_runs(chunks: Iterator[bytes], dialect: Dialect, first_line: int) -> Iterator[Run]:
    rest, line = b"", first_line
    for chunk in chain(_in_pieces(chunks), [None]):
        if chunk is None and not rest:
            return
        chunk = chunk if chunk is not None else b"" if rest.endswith(b"\n") else b"\n"
        end = chunk.rfind(b"\n") + 1 or len(chunk)
        text = b"".join([rest, memoryview(chunk)[:end]])  # Mostly the run as it is, and so copied only once.
        run = first_run(text, dialect, line)
        if run.text:
            _check_length(run, text, len(rest), dialect)
            yield replace(run, text=grammar(dialect).padding.sub(rb"\1\2", run.text)) if dialect.is_padded else run
        rest, line = text[len(run.original) :] + chunk[end:], line + run.line_count
        if len(rest) > MAX_RECORD_BYTES:
            raise OpenQuote(too_long(line), rest, line)
    if rest:
        refusal = Refused(
            f"it ends inside a quoted field that opens in the record at line {line:,}. It is cut off, or a closing "
            "quote is missing: upload it again, whole.",
            (line, "the file ends inside a quoted field", rest.decode().rstrip("\n")),
        )
        raise OpenQuote(refusal, rest, line)


def _in_pieces(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Cuts up a chunk that starts with very short lines, since each line costs memory of its own."""
    for chunk in chunks:
        is_dense = chunk.count(b"\n", 0, 4096) > 1024
        step = _DENSE_PIECE_BYTES if is_dense else len(chunk) or 1
        yield from (chunk[start : start + step] for start in range(0, len(chunk), step))


def first_run(text: bytes, dialect: Dialect, line: int) -> Run:
    """As many whole records as the text starts with."""
    whole = text[: end_of_lines(text)]
    if (dialect.quote and dialect.quote.encode() in whole) or (dialect.has_escapes and b"\\" in whole):
        return _quoted_run(whole, dialect, line)
    return Run(whole, line, count_lines(whole), [], 0, whole)


def _check_length(run: Run, text: bytes, carried: int, dialect: Dialect) -> None:
    """Only a record that began in an earlier chunk can be too long."""
    if carried and len(run.text) > MAX_RECORD_BYTES:
        first = grammar(dialect).record.match(text)
        if first and first.end() > MAX_RECORD_BYTES:
            raise too_long(run.first_line)


def _quoted_run(text: bytes, dialect: Dialect, first_line: int) -> Run:
    """It stops at the end, or before a record whose quote is still open."""
    rules = grammar(dialect)
    pieces: list[bytes] = []
    bad: list[BadRow] = []
    position, line, blanked = 0, first_line, 0
    while True:
        end = _end_of(rules.records, text, position)
        pieces.append(text[position:end])
        position, line = end, line + (count_lines(pieces[-1]) if pieces[-1] else 0)
        quote = _end_of(rules.sound_start, text, position)
        if position == len(text) or rules.open_field.match(text, quote):
            return Run(b"".join(pieces), first_line, line - first_line, bad, blanked, text[:position])
        line_end = _LINE_END.search(text, quote)
        assert line_end  # The text ends with one.
        bad.append((line, "a quoted field is not closed properly", text[position : line_end.start()].decode()))
        lines = len(_LINE_END.findall(text, position, line_end.end()))
        pieces.append(b"\r\n" * lines)
        position, line, blanked = line_end.end(), line + lines, blanked + lines


def _end_of(pattern: re.Pattern[bytes], text: bytes, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position
