"""Dates written as text."""

import numpy as np
import pandas as pd
import pytest

import steelyard as sy
from steelyard.tables.dates import readings

TIMES = pd.date_range("2023-04-28 09:30", periods=40, freq="101h")


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M:%S", "%m.%d.%Y %I:%M %p", "%d %B %YT%H:%MZ"]
)
def test_a_spelling_is_found_and_read(spelling):
    (found,) = readings(list(TIMES.strftime(spelling)))
    assert found.spelling == spelling
    assert (found.times == TIMES).all()


def test_times_are_on_the_local_clock_in_summer_and_winter():
    (found,) = readings(["2024-01-05 10:00+01:00", "2024-07-05 10:00+02:00", "2024-08-05T10:00Z"])
    assert list(pd.DatetimeIndex(found.times).hour) == [10, 10, 10]


def test_nothing_is_guessed():
    assert len(readings(["01/02/2024", "03/04/2024"])) == 2
    assert readings(["13/02/2024", "02/13/2024"])[0].unread == 1
    assert readings(["31/03/45", "now", "today", "wave 2021", "May", "202411"])[0].unread == 6
    assert readings(["31/03/24"], short_years=True)[0].times == np.datetime64("2024-03-31")


def test_expressions_read_any_spelling_that_leaves_no_doubt():
    data = pd.DataFrame({"start": ["30/03/2024", "01/04/2024"], "end": "5 Apr 2024"})
    options = {"total": "stay", "derive": {"stay": "end - start"}}
    assert sy.estimate(data, **options).data.estimate.item() == 10
    with pytest.raises(sy.SteelyardError):
        sy.estimate(data.assign(start=["02/03/2024", "01/04/2024"]), **options)
