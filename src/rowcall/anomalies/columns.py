"""Judges the rows that a table has gained or changed: their NULLs, and the typical size of their numbers."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from rowcall.anomalies.profile import CHECK_OF, Anomaly, Figure, Profile, Reading, Suspect
from rowcall.anomalies.sample import Histogram, Sample, median, outermost, share_beyond, spelled
from rowcall.anomalies.series import Grade, may_be_chance
from rowcall.core.wording import counted

FEWEST_ROWS = 5
"""Fewer rows are neither judged nor kept as a typical size, which would be close to one row's value."""
_MILD_FACTOR, _GROSS_FACTOR = math.log10(1.9), math.log10(20)
_MILD_SHARE = 0.1
_FADING = 0.9
_TEXTS = {
    "nulls": "{} is typically NULL in {:.0%} of the rows, and in these {} it is NULL in {:.0%}",
    "zeros": "{} is typically 0 in {:.0%} of the rows, and in these {} it is 0 in {:.0%}",
    "repeats": "{}Typically {:.0%} of the rows repeat another, and in these {} {:.0%} do",
}


def judge_columns(
    profile: Profile, reading: Reading, suspects: Sequence[Suspect], accepted: Collection[str]
) -> list[Anomaly]:
    """Also enters the reading in the profile. What the `accepted` checks find is normal from now on."""
    deliveries = _large_enough(profile, _deliveries(profile, reading))
    found = [
        replace(anomaly, delivery=name)
        for name, sample in deliveries
        for anomaly in (*_judge(profile, sample), *(() if name else _judge_suspects(profile, sample, suspects)))
    ]
    for name, sample in deliveries:
        gross = {(a.figure, a.column) for a in found if (a.delivery, a.grade) == (name, Grade.GROSS)}
        for figure, column, value in _figures(sample):
            past = profile.past(figure, column)
            # What a table has from the start is right for it, also when a later change touches those rows again.
            past.add(value, is_accepted=not past.recent or (CHECK_OF[figure] in accepted and (figure, column) in gross))
        if reading.whole is None:
            profile.usual = _faded(profile.usual or Sample()) + sample
    profile.whole, profile.newest = reading.whole, reading.newest or profile.newest
    return found


def _deliveries(profile: Profile, reading: Reading) -> list[tuple[str, Sample]]:
    if not reading.whole:
        return reading.arrived or []
    if not profile.whole:
        return [("", reading.whole)]
    return [("", reading.whole.gained_since(profile.whole, only_grows=not profile.has_shrunk))]


def _large_enough(profile: Profile, deliveries: list[tuple[str, Sample]]) -> list[tuple[str, Sample]]:
    """Small deliveries are judged together, with those of earlier builds, once they have enough rows."""
    large = [(name, sample) for name, sample in deliveries if sample.rows >= FEWEST_ROWS]
    small = [sample for _, sample in deliveries if 0 < sample.rows < FEWEST_ROWS]
    rest = sum(small, Sample() if large else profile.unjudged or Sample())
    profile.unjudged = rest if 0 < rest.rows < FEWEST_ROWS else None
    return [*large, ("", rest)] if rest.rows >= FEWEST_ROWS else large


def _figures(sample: Sample) -> Iterator[tuple[Figure, str, float]]:
    yield from (("nulls", column, count / sample.rows) for column, count in sample.nulls.items())
    yield from (("zeros", column, min(count / sample.rows, 1)) for column, count in sample.zeros.items())
    yield from (("sizes", c, median(sizes)) for c, sizes in sample.sizes.items() if sum(sizes.values()) >= FEWEST_ROWS)
    if sample.repeats is not None:
        yield "repeats", "", sample.repeats / sample.rows


def _judge(profile: Profile, sample: Sample) -> Iterator[Anomaly]:
    for figure, column, value in _figures(sample):
        if figure == "sizes":
            yield from _judge_sizes(profile, column, sample.sizes[column])
        else:
            yield from _judge_share(profile, figure, column, value, sample.rows)


def _judge_suspects(profile: Profile, sample: Sample, suspects: Sequence[Suspect]) -> Iterator[Anomaly]:
    """The rows that were held back may by now be a small part of all that has come since the last publication."""
    for suspect in suspects:
        column, rows = suspect.column, suspect.rows
        if suspect.figure == "sizes" and sum(sample.sizes.get(column, {}).values()) > rows:
            yield from _judge_sizes(profile, column, outermost(sample.sizes[column], rows, suspect.side))
        elif suspect.figure == "nulls" and column in sample.nulls and sample.rows > rows:
            excess = sample.nulls[column] - fmean(profile.past("nulls", column).recent or [0]) * (sample.rows - rows)
            yield from _judge_share(profile, "nulls", column, min(excess / rows, 1), rows)


def _judge_share(profile: Profile, figure: Figure, column: str, share: float, rows: int) -> Iterator[Anomaly]:
    """A column that most rows have goes NULL when three in four of its values are missing."""
    past = profile.past(figure, column)
    if not past.recent or share <= (typical := past.typical) or may_be_chance(share, fmean(past.recent), rows):
        return
    gross = {"nulls": 0.75, "repeats": 0.45}.get(figure, math.inf) * (1 - typical) if typical <= 0.5 else math.inf
    if grade := past.grade(share, _MILD_SHARE, gross):
        yield Anomaly(figure, grade, _TEXTS[figure].format(column, typical, counted(rows, "row"), share), rows, column)


def _judge_sizes(profile: Profile, column: str, sizes: Histogram) -> Iterator[Anomaly]:
    """The median can jump where few numbers lie near it, so the numbers as a whole must have moved too."""
    past, size, rows = profile.past("sizes", column), median(sizes), sum(sizes.values())
    if not (grade := past.grade(size, _MILD_FACTOR, _GROSS_FACTOR)):
        return
    side, halfway = 1 if size > past.typical else -1, (size + past.typical) / 2
    earlier = (profile.whole or profile.usual or Sample()).sizes.get(column, {})
    share, usual = (share_beyond(each, halfway, side) for each in (sizes, earlier))
    if share - usual >= (0.25 if grade == Grade.MILD else 0.4) and not may_be_chance(share, usual, rows):
        text = f"{column} is typically about {spelled(past.typical)}, and in these {counted(rows, 'row')}"
        yield Anomaly("sizes", grade, f"{text} it is about {spelled(size)}", rows, column, side)


def _faded(sample: Sample) -> Sample:
    def fade(sizes: Histogram) -> Histogram:
        return {bucket: left for bucket, count in sizes.items() if (left := int(count * _FADING + 0.3))}

    return Sample(sizes={column: fade(sizes) for column, sizes in sample.sizes.items()})
