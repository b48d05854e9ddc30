"""The lines below a table: leaves out those that `footer_lines` counts, and notices others."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.core.wording import counted
from rowcall.sources.files.formats.block import Block, Reading, Unclear
from rowcall.sources.files.formats.cells import Row, is_value, kind_of
from rowcall.sources.files.values.text import matches, where

_MOST_LINES = 30
_TOTAL_WORD = (
    r"(?:grand |sub-?|overall |report )?tota(?:ls?|al|le|les|lt|ux|is)|sum|summe|summa|suma|somme|soma|gesamt\w*"
    r"|insgesamt|eindtotaal|razem|celkem|yhteensä|toplam|i alt|итого|всего|合計|合计|总计|総計|합계"
)
_TOTAL = re.compile(
    rf"\W*(?:{_TOTAL_WORD})(?: g[eé]n[eé]ral| geral)?(?:\W*|\s*[:(–—-].*| (?:for|of|all) .*)", re.I | re.S
)
_PERHAPS_TOTAL = re.compile(rf"\b(?:{_TOTAL_WORD}|all|overall|summary)\b", re.I)
_STATISTIC = re.compile(r"(?:average|avg|mean|median|min|max|minimum|maximum|count)\W*", re.I)
"""Part of a footer only beside a line that surely is."""
_TRAILER = re.compile(
    r"\W*(?:trailer|trlr?|footer|eof|end of (?:file|report|data|export|statement)|(?:total )?(?:record|row) ?count"
    r"|(?:total|number of) (?:records|rows)|\d+ (?:rows?|records?|row\(s\))(?: affected| selected| exported)?)[\W\d]*"
    r"|[-*=#]{2,}\W*end\W*|\\\.|\x1a",
    re.I,
)
_REMARK = re.compile(
    r"^[*#=©(-]|^[TZ]\d|\b(?:end|generated|exported|printed|copyright|confidential|disclaimer|page \d)\b"
    r"|^(?:sources?|notes?|rows|records|count|totals?)\s*[:=]",
    re.I,
)


@dataclass(frozen=True)
class _Line:
    row: Row
    is_bad: bool
    """It did not split into the table's columns."""


def without_footer(blocks: Iterator[Block], reading: Reading) -> Iterator[Block]:
    count = reading.settings.footer_lines
    if count is None:
        return _watched(blocks, reading)
    return _cut(blocks, count, reading) if count else blocks


def _size(block: Block) -> int:
    return len(block.lines) + len(block.bad)


def _cut(blocks: Iterator[Block], count: int, reading: Reading) -> Iterator[Block]:
    held: deque[Block] = deque()
    for block in blocks:
        if _size(block) or not held:
            held.append(block)
        while sum(map(_size, held)) - _size(held[0]) >= count:
            yield held.popleft()
    footer = _last_lines(held, count, reading)
    reading.lines_skipped += len(footer)
    reading.note(*((reading.delimiter or ",").join(line.row.cells[: line.row.extent]) for line in footer))
    first = footer[0].row.line if footer else 0
    for block in held:
        yield replace(block, bad=block.bad.filter(pc.less(block.bad["line"], first))).only(pc.less(block.lines, first))


def _last_lines(blocks: Sequence[Block], count: int, reading: Reading) -> list[_Line]:
    lines: list[_Line] = []
    for block in blocks:
        start = max(len(block.lines) - count, 0)
        rows = zip(*(column[start:].to_pylist() for column in (block.lines, *block.rows.columns)), strict=True)
        lines += [_Line(Row(line, [cell or "" for cell in cells]), is_bad=False) for line, *cells in rows]
        if block.bad:
            for bad in block.bad.take(pc.top_k_unstable(block.bad["line"], count)).to_pylist():
                cells = [cell.strip('"') for cell in bad["record"].split(reading.delimiter or ",")]
                lines.append(_Line(Row(bad["line"], cells), is_bad=True))
    return sorted(lines, key=lambda line: line.row.line)[-count:]


def _watched(blocks: Iterator[Block], reading: Reading) -> Iterator[Block]:
    last: deque[Block] = deque(maxlen=2)
    seen = 0
    for block in blocks:
        if _size(block):
            last.append(block)
            seen += 1
        yield block
    if not last:
        return
    [end] = _last_lines([last[-1]], 1, reading)
    is_odd = end.is_bad or may_be_footer(end.row, _first_cell(last[0].rows))
    if is_odd and (doubt := _doubt(last, seen <= len(last), reading)):
        reading.doubts.append(doubt)


def _first_cell(rows: pa.Table) -> str:
    return (rows[0][0].as_py() or "") if len(rows) else ""


def _is_word_among_values(row: Row, first_cell: str) -> bool:
    return row.cell(0).replace(" ", "").isalpha() and kind_of(row.cell(0)) == "text" and is_value(first_cell)


def may_be_footer(row: Row, first_cell: str) -> bool:
    """As far as a row of the table's width tells, beside the first cell of the table's first row."""
    if not row.filled:
        return False
    label = _label(row)
    is_alone = len(row.filled) == 1 and len(row.cells) > 1 and not row.value_columns
    is_labelled = _PERHAPS_TOTAL.search(label) or _TRAILER.fullmatch(label) or _STATISTIC.fullmatch(label)
    return bool(is_alone or is_labelled or not kind_of(row.cells[0]) or _is_word_among_values(row, first_cell))


def names_a_total(row: Row) -> bool:
    return any(_TOTAL.fullmatch(row.cell(index)[:300]) for index in row.filled)


def _label(row: Row) -> str:
    return next((row.cell(index) for index in row.filled if kind_of(row.cell(index))), row.cell(0))[:300]


def _doubt(blocks: Sequence[Block], is_whole: bool, reading: Reading) -> Unclear | None:
    lines = _last_lines(blocks, _MOST_LINES, reading)
    rows = pa.concat_tables(block.rows for block in blocks)
    numbers = pa.concat_arrays([block.lines for block in blocks])
    footer: list[Row] = []
    is_sure = False
    for index in reversed(range(len(lines))):
        line, before = lines[index], lines[:index]
        above = rows.filter(pc.less(numbers, line.row.line))
        if _is_remark(line, before) or _is_total(line.row, above, is_whole):
            is_sure = True
        elif not _STATISTIC.fullmatch(_label(line.row)):
            break
        footer.insert(0, line.row)
    if not is_sure or len(footer) == _MOST_LINES:
        return None
    first, places = footer[0], [row.line for row in footer]
    above = rows.filter(pc.less(numbers, first.line))
    column = next((index for index in first.filled if _TOTAL.fullmatch(first.cell(index))), above.num_columns)
    if column < above.num_columns and pc.any(pc.equal(above[column], first.cells[column])).as_py():
        return Unclear(
            f"its line {first.line:,} reads like a total, and so do rows further up",
            "Set `footer_lines: 0` to load them all, and leave totals out in your models.",
            {"footer_lines": 0},
            places,
        )
    what = "last line reads" if len(footer) == 1 else f"last {counted(len(footer), 'line')} read"
    return Unclear(
        f"its {what} like a total or a footer, not like data (line {first.line:,})",
        f"Set `footer_lines: {len(footer)}` to leave that out, or `footer_lines: 0` if it is data.",
        {"footer_lines": len(footer)},
        places,
    )


def _is_remark(line: _Line, before: Sequence[_Line]) -> bool:
    """A row that was cut short is none."""
    row, label = line.row, _label(line.row)
    good = [other.row for other in before if not other.is_bad and len(other.row.filled) > 1]
    is_out_of_place = bool(good) and kind_of(row.cell(0)) == "text" and all(0 in other.value_columns for other in good)
    is_alone = len(row.filled) == 1 and len(row.cells) > 1
    if _TRAILER.fullmatch(label):
        is_word = label.isalpha() and label != label.upper()  # A trailer is also a thing that shops sell.
        return line.is_bad or is_out_of_place or not is_word
    if not (line.is_bad or is_alone) or is_value(row.cell(0)):
        return False
    rows = [other.row for other in before] + [row]
    is_apart = bool(good) and any(b.line > _end_of(a) + 1 for a, b in pairwise(rows) if a.line >= good[-1].line)
    is_prose = len(label.split()) > 1
    if line.is_bad:
        return bool(_REMARK.search(label)) or (is_out_of_place and not label[:1].isdigit()) or (is_apart and is_prose)
    return bool(good) and (bool(_REMARK.search(label)) or ((is_out_of_place or is_apart) and is_prose))


def _end_of(row: Row) -> int:
    return row.line + len(re.findall(r"\r\n?|\n", ",".join(row.cells)))


def _is_total(row: Row, above: pa.Table, is_whole: bool) -> bool:
    """By a label that can mean nothing else; or by a vague label, or none, beside the sum of a column."""
    label = _label(row)
    amounts = [index for index in row.filled if kind_of(row.cell(index)) == "number"]
    if _TOTAL.fullmatch(label):
        return bool(amounts) or len(row.filled) == 1 or any(cell.startswith("=") for cell in row.cells)
    is_unlabelled = not kind_of(row.cell(0)) and len(above) > 0 and above[0].null_count == 0
    is_word = _is_word_among_values(row, _first_cell(above)) and is_value(above[0][-1].as_py() or "")
    if not (is_whole and (is_unlabelled or is_word or _PERHAPS_TOTAL.search(label))):
        return False
    if is_word and row.cell(0).isupper() and row.cell(1).lstrip("0") == str(len(above)):  # A control count
        return True
    return any(index < above.num_columns and _is_sum(row.cell(index), above[index]) for index in amounts)


def _is_sum(cell: str, column: pa.ChunkedArray) -> bool:
    texts = pa.concat_arrays([pa.array([cell]), *column.drop_null().chunks])
    for mark in ".,":
        digits = pc.replace_substring(pc.replace_substring_regex(texts, rf"[^-\d{mark}]", ""), mark, ".")
        values = where(matches(digits, r"-?\d{0,15}\.?\d{1,15}"), digits).cast(pa.float64())
        total, parts = values[0].as_py(), pc.sum(values[1:]).as_py()
        if total and parts and len(values) > 2 and abs(total - parts) < 0.011:
            return True
    return False
