"""Judges a change in a table's number of rows, and the size of each delivery."""

import math
from collections import Counter
from collections.abc import Iterator

from rowcall.anomalies.profile import PUBLICATIONS_NEEDED, Anomaly, Fall, Profile, Reading
from rowcall.anomalies.series import Grade
from rowcall.core.wording import counted

_FEWEST_ROWS = 10
_MILD_LOSS, _GROSS_LOSS, _EMPTIED = math.log10(1 / 0.9), math.log10(2.01), math.log10(20)
_MILD_GROWTH, _GROSS_GROWTH, _FASTER = 1.25, 1.8, 2.5
_ODD_DELIVERY = math.log10(1.9)
_JUMP, _RECOVERED, _SWING = 1.5, 0.6, math.log10(1 / 0.8)


def judge_counts(profile: Profile, reading: Reading, *, is_source: bool, is_accepted: bool) -> list[Anomaly]:
    """Also enters the reading in the profile. With `is_accepted`, what it finds is normal from now on."""
    before, after = profile.rows, reading.rows
    profile.rows, profile.deleted = after, reading.deleted
    if before is None or not profile.changes:
        profile.changes, profile.largest_gains = int(after > 0), [after]
        profile.past("loss").add(0)
        return []
    deliveries = _deliveries(reading, after - before) if is_source else {}
    has_recovered = _has_recovered(profile, after)
    change = None if has_recovered else _judge_change(profile, before, after, deliveries, is_accepted)
    profile.jumped_from = before if after >= _JUMP * before and not has_recovered else None
    odd = list(_judge_deliveries(profile, deliveries))
    profile.changes += 1
    profile.has_shrunk |= after < before and not change
    return [change] if change and change.grade != Grade.BY_DESIGN else [*filter(None, [change]), *odd]


def _deliveries(reading: Reading, gained: int) -> dict[str, int]:
    """Gives the rows of each delivery that has added to the table. A load from Postgres can have any size."""
    if reading.arrived is None or not any(name for name, _ in reading.arrived):
        return {"": gained} if gained > 0 else {}
    files = Counter[str]()
    for name, sample in reading.arrived if reading.has_files else ():
        files[name] += sample.rows
    return dict(files) if 2 * gained >= files.total() else {}


def _judge_change(
    profile: Profile, before: int, after: int, deliveries: dict[str, int], is_accepted: bool
) -> Anomaly | None:
    gain, losses = after - before, profile.past("loss")
    grade, loss = Grade.NORMAL, _loss(min(before, profile.jumped_from or before), after)
    if abs(gain) >= max(_FEWEST_ROWS, 3 * math.sqrt(max(before, after))):  # Less is within what chance gives.
        if gain < 0:
            grade = _grade_loss(profile, before, loss)
        elif after >= _MILD_GROWTH * before:
            grade = _grade_growth(profile, before, after, max(deliveries.values(), default=gain))
    losses.add(loss)
    earlier = profile.largest_gains if profile.changes > 1 else []  # The first load says nothing of later ones.
    profile.largest_gains = sorted([*earlier, *[max(gain, 0)] * (2 if grade and is_accepted else 1)])[-2:]
    if not grade:
        return None
    if grade > Grade.MILD and gain < 0:
        profile.fall, profile.emptied_from = Fall(before, after, is_accepted), before
    share = f"{-gain / before:.0%} fewer" if gain < 0 else f"{after / max(before, 1):,.1f} times as many"
    text = f"It had {counted(before, 'row')}, and now has {after:,}, which is {share}"
    return Anomaly("loss" if gain < 0 else "growth", grade, text, abs(gain))


def _loss(before: int, after: int) -> float:
    return min(math.log10(max(before, 1) / max(after, 0.01)), _EMPTIED) if after < before else 0


def _grade_loss(profile: Profile, before: int, loss: float) -> Grade:
    """A table that empties by design does so when it is full, such as at the end of a month."""
    grade = profile.past("loss").grade(loss, _MILD_LOSS, _GROSS_LOSS)
    is_early = 2 * before < profile.emptied_from and not _often_swings(profile)
    return Grade.GROSS if grade == Grade.BY_DESIGN and is_early else grade


def _grade_growth(profile: Profile, before: int, after: int, largest_delivery: int) -> Grade:
    """A table may grow as fast as it twice has, and by any number of such deliveries."""
    if before < _FEWEST_ROWS:  # It has only begun to fill.
        return Grade.NORMAL
    if profile.changes == 1 and profile.publications >= PUBLICATIONS_NEEDED:
        return Grade.MILD  # It may be a second delivery or a copy of the first, and the tables below will tell.
    usual = profile.largest_gains[0 if profile.changes > 3 else -1]
    is_gross = after >= _GROSS_GROWTH * before
    if min(after - before, largest_delivery) < _FASTER * usual:
        return Grade.BY_DESIGN if is_gross or after - before >= _FASTER * usual else Grade.NORMAL
    return Grade.GROSS if is_gross and not _often_swings(profile) else Grade.MILD


def _often_swings(profile: Profile) -> bool:
    losses = profile.past("loss").recent
    return sum(loss >= _SWING for loss in losses) >= max(2, len(losses) / 10)


def _has_recovered(profile: Profile, rows: int) -> bool:
    """Whether the table is back at the size that it had before it lost most rows.

    A table that has emptied and filled again does that by design, unless the very next change has repaired it.
    """
    if not (fall := profile.fall):
        return False
    if rows < _RECOVERED * fall.before:
        fall.may_be_by_design = True
        return False
    profile.fall = None
    if fall.may_be_by_design:
        profile.past("loss").accept(_loss(fall.before, fall.after))
    return rows < _JUMP * fall.before


def _judge_deliveries(profile: Profile, deliveries: dict[str, int]) -> Iterator[Anomaly]:
    past = profile.past("delivery")
    for name, rows in deliveries.items():
        if past.grade(math.log10(rows), _ODD_DELIVERY):
            typical = round(10**past.typical)
            if abs(rows - typical) >= max(_FEWEST_ROWS, 4 * math.sqrt(typical)):
                text = f"A delivery typically has about {counted(int(float(f'{typical:.2g}')), 'row')}"
                yield Anomaly("delivery", Grade.MILD, f"{text}, and this one has {rows:,}", rows, delivery=name)
    for rows in deliveries.values():
        past.add(math.log10(rows))
