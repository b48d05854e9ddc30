"""Compares a look at a table with its profile. It needs no warehouse."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import replace

from rowcall.anomalies.columns import FEWEST_ROWS, judge_columns
from rowcall.anomalies.counts import judge_counts
from rowcall.anomalies.profile import VOLUME, Anomaly, Profile, Reading
from rowcall.anomalies.sample import Sample
from rowcall.anomalies.series import Grade


def judge(
    profile: Profile, reading: Reading, *, is_source: bool, accepted: Collection[str] = ()
) -> tuple[list[Anomaly], Profile]:
    """Gives what is unusual, and the profile as it is to be once the change is published.

    The like of what the `accepted` checks find is normal from then on.
    """
    after = deepcopy(profile)
    after.suspects = []
    if reading.rows == profile.rows and not reading.arrived and reading.whole == profile.whole:
        after.deleted = reading.deleted
        return [], after
    found = judge_columns(after, reading, profile.suspects, accepted)
    found += judge_counts(after, reading, is_source=is_source, is_accepted=VOLUME in accepted)
    if any(suspect.figure == "loss" for suspect in profile.suspects):  # New rows do not make up for lost ones.
        found = [replace(a, grade=Grade.GROSS) if (a.figure, a.grade) == ("loss", Grade.MILD) else a for a in found]
    samples = [reading.whole] if reading.whole else [sample for _, sample in reading.arrived or ()]
    after.words |= {name for each in samples for name in _words(each) if f"sizes:{name}" not in profile.series}
    if samples:
        columns = {"", *samples[0].nulls}
        after.series = {key: past for key, past in after.series.items() if key.partition(":")[2] in columns}
    return found, after


def _words(sample: Sample) -> list[str]:
    """Gives the columns of which most values are no numbers."""
    filled = {name: sample.rows - sample.nulls[name] for name in sample.sizes}
    numbers = {name: sum(sizes.values()) + sample.zeros[name] for name, sizes in sample.sizes.items()}
    return [name for name, count in filled.items() if count >= FEWEST_ROWS and 2 * numbers[name] < count]
