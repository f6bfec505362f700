"""Joining what the field brought back to the sample that it was sent."""

from collections.abc import Callable
from contextlib import suppress

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import Faults, SteelyardError, listing
from steelyard.numerics import Flags, Integers
from steelyard.tables.levels import loose
from steelyard.tables.matching import match
from steelyard.tables.origin import Codebook
from steelyard.tables.table import Table


def with_interviews(sample: Table, interviews: Table, key: str) -> tuple[Table, str]:
    """The sample's rows with the interviews' columns, and the column that says which have one."""

    def is_taken(name: str) -> str | None:
        return sample.find(name) or interviews.find(name)

    rows = _rows_by_id(sample, interviews, key)
    found, marker = rows >= 0, unused_name("interviewed", is_taken)
    if marker != "interviewed":
        sample.notes.append(f"there is an interviewed column already, so the new one is {marker}")
    ids, columns, names = interviews.crossing(key), {}, {}
    for name in (name for name in interviews.columns if name not in ids):
        values = _plain(interviews, name).array.take(rows, allow_fill=True)
        if not (own := sample.find(name)):
            columns[name], names[name] = values, name
        elif not _agree(sample, own, interviews, name, rows):
            names[name] = unused_name(f"{name}_interview", is_taken)
            columns[names[name]] = values
            sample.notes.append(
                f"{own} is the sample's own column; that of {interviews.name} differs from it, and "
                f"is now {names[name]}"
            )
    columns[marker] = found.astype(int)
    ours, theirs = (attrs.asdict(t.origin.codebook, recurse=False) for t in (sample, interviews))
    for part in ("values", "titles"):
        ours[part] = ours[part] | {names[k]: v for k, v in theirs[part].items() if k in names}
    # As derived columns, they are not read with the sample file's decimal mark or missing codes.
    derived = sample.origin.derived | dict.fromkeys(columns, False)
    joined = attrs.evolve(
        sample,
        frame=pd.concat([sample.frame, pd.DataFrame(columns, sample.frame.index)], axis=1),
        columns=sample.columns | {name: name for name in columns},
        origin=attrs.evolve(sample.origin, codebook=Codebook(**ours), derived=derived),
    )
    return joined, marker


def refuse_unexplained(table: Table, marker: str, respondent: str | None, weighted: Flags) -> None:
    """A weighted row with no interview must be a nonrespondent, or nothing would stand for it."""
    absent = weighted & (table.flags(marker) == 0)
    if respondent:
        absent &= table.flags(respondent) != 0
    if not absent.any():
        return
    advice = f'calibrate with respondent = "{marker}", so that the others stand for them'
    if respondent:
        advice = (
            f"{respondent} does not mark them as nonrespondents, so set respondent to {marker}, or "
            f'to a column derived as "{marker} and ..."'
        )
    raise SteelyardError(f"{table.name} has no interview for {table.rows(absent)}; {advice}")


def _rows_by_id(sample: Table, interviews: Table, key: str) -> Integers:
    """Each sampled row's place among the interviews, or -1."""
    faults = Faults()
    for table in (sample, interviews):
        with faults:
            ids = table.ids(key, "id")
            if (repeated := np.bincount(ids)[ids] > 1).any():
                raise SteelyardError(
                    f"{table.name}: the same {key} is in {table.rows(repeated)}; keep one row for "
                    'each, or cross columns that tell them apart, as in id = "zone*address"'
                )
    faults.refuse()
    drawn = sample.crossed(sample.crossing(key))
    found = match(interviews, interviews.crossing(key), drawn.labels)
    places = np.array(found.places)[found.levels.codes]
    if (strays := places < 0).any():
        labels = [repr(found.levels.labels[code]) for code in found.levels.codes[strays]]
        raise SteelyardError(
            f"{interviews.name}: {key} {listing(labels)}, in {interviews.rows(strays)}, is not in "
            "the sample; correct it, or remove the row, since a substitute has no design weight"
        )
    rows = np.full(len(drawn.labels), -1)
    rows[places] = np.arange(len(places))
    return rows[drawn.codes]


def _plain(table: Table, name: str) -> pd.Series:
    """A column that no longer needs its file's settings to be read, and can take blanks."""
    series, file = table.series(name), table.origin.file
    if table.missing_codes(name):
        series = series.mask(table.levels(name, as_codes=True).codes < 0)
    if series.dtype.kind in "iub":
        return series.convert_dtypes()
    if file and (file.decimal or file.thousands or table.origin.commas) and series.dtype == "str":
        with suppress(SteelyardError):  # it holds labels
            if not series.dropna().str.isdigit().all():
                return pd.Series(table.numbers(name))
    return series


def _agree(sample: Table, own: str, interviews: Table, name: str, rows: Integers) -> bool:
    """Whether the field only handed back a column of the list that it was given."""
    ours, theirs = sample.levels(own), interviews.levels(name)
    before = np.array([*map(loose, ours.labels), ""])[ours.codes[rows >= 0]]
    after = np.array([*map(loose, theirs.labels), ""])[theirs.codes[rows[rows >= 0]]]
    return np.array_equal(before, after)


def unused_name(usual: str, is_taken: Callable[[str], object]) -> str:
    """A name for a new column that leaves the user's own alone."""
    name, suffix = usual, 1
    while is_taken(name):
        name = f"{usual}_{(suffix := suffix + 1)}"
    return name
