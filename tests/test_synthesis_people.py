"""Ids that repeat are found, whatever their name, and honest columns are not taken for them."""

import numpy as np
import pandas as pd
import pytest

import steelyard as sy
from test_synthesis_safety import everything
from test_synthesize import people

WHO = np.repeat(np.arange(150), 6)
IDS = {
    "number": WHO * 613 % 9973 + 10_000,
    "text": [f"A Sur{k}" for k in WHO],
    "email": [f"u{k}@x.org" if k % 10 < 8 else None for k in WHO],
}


def panel(canary=5):
    diag = np.where(canary == WHO, "CANARY", np.where(WHO % 3, "none", "flu"))
    sex = np.where(WHO % 2, "F", "M")
    return pd.DataFrame({"wave": np.tile(range(6), 150), "sex": sex, "diag": diag})


def made(real, **options):
    return sy.synthesize(real, method="independent", seed=1, **options)


@pytest.mark.parametrize("kind", IDS)
@pytest.mark.parametrize("canary", [5, 8])
@pytest.mark.parametrize("without", [[], ["wave"], ["sex"]])
def test_a_panel_member_counts_once(kind, canary, without, tmp_path):
    real = panel(canary).assign(v=IDS[kind]).drop(columns=without).sample(frac=1, random_state=1)
    result = made(real)
    assert list(result.data) == list(real)[:-1]
    assert "identifiers or free text: v" in result.warnings[0]
    assert "CANARY" not in everything(result, tmp_path)


def test_an_id_that_is_not_chosen_or_an_amount_that_stays_still_marks_people():
    assert "CANARY" not in set(made(panel().assign(v=IDS["number"]), columns="diag").data.diag)
    result = made(panel().assign(income=IDS["number"]))
    assert "income" in result.data
    assert "CANARY" not in set(result.data.diag)


@pytest.mark.parametrize("name", ["name", "v"])
def test_a_panel_of_ten_people_is_refused(name):
    with pytest.raises(sy.SteelyardError, match=rf"only 10 different ids \(see {name}\)"):
        made(panel().assign(**{name: IDS["text"]})[WHO < 10])


@pytest.mark.parametrize("option", ["categorical", "numeric"])
def test_the_user_overrules(option):
    assert "v" in made(panel().assign(v=IDS["number"]), **{option: "v"}).data


@pytest.mark.parametrize(
    "spelling",
    ["0171 1{:05}", "+44 7700 9{:05}", "(020) 79{:05}", "555 123 {:04}", "DE89 3704 0044 {:06}"],
)
def test_contact_details_are_left_out(spelling):
    result = made(people().assign(v=[spelling.format(k) for k in range(600)]))
    assert "identifiers or free text: v" in result.warnings[0]


def test_honest_columns_stay():
    rng, real = np.random.default_rng(3), people(900)
    town = rng.integers(0, 100, 900)
    real = real.assign(
        v=[f"town {k}" for k in town],
        w=rng.integers(0, 9, 100)[town],
        x=2020 - real.age,
        y=real.age // 10,
        z=[f"0531{k % 30:04}" for k in rng.permutation(900)],
        term=[f"{k}/{k + 1}" for k in rng.integers(2000, 2012, 900)],
        phone=rng.choice(["yes", "no"], 900),
        region_name=rng.choice(list("abcdefghijkl"), 900),
    )
    surnames = rng.choice(list("abcdefghijklmnopqrstuvwx"), 900)
    result = made(real.assign(surname=surnames))
    assert list(result.data) == list(real)
    assert "one person" not in " ".join(result.warnings)


def test_the_waves_of_a_long_panel_stay():
    who, turn = np.divmod(np.arange(3000), 100)
    real = pd.DataFrame({"a": turn, "b": who * 37 % 101, "sex": who % 2})
    assert list(made(real).data) == ["a", "sex"]


def households(count=1200):
    """One household of five lives in a lighthouse, and nothing about its id `v` gives it away."""
    rng = np.random.default_rng(4)
    home = np.repeat(np.arange(count), [5, *rng.integers(1, 5, count - 1)])[:count]
    return people(count).assign(
        v=rng.choice(900_000, count, replace=False)[home],
        area=rng.integers(0, 9, count)[home],
        home=np.where(home == 0, "lighthouse", "flat"),
    )


@pytest.mark.parametrize(
    ("real", "options"),
    [
        (households().drop(columns="area"), {}),  # its rows lie together
        (households().sample(frac=1, random_state=1), {}),  # it fixes the area
        (households().drop(columns="area").sample(frac=1, random_state=1), {"id": "v"}),
    ],
)
def test_a_household_id_with_a_meaningless_name_is_found_or_declared(real, options):
    result = made(real, **options)
    assert list(result.data) == [name for name in real if name != "v"]
    assert set(result.data.home) == {"flat"}
    assert "same v count as one person" in " ".join(result.warnings)


def test_a_declared_id_wins_over_a_name_that_repeats():
    real = people(3000).assign(
        v=np.arange(3000) // 75, surname=[f"S{k % 999}" for k in range(3000)]
    )
    assert "same v count as one person" in " ".join(made(real, id="v").warnings)
    with pytest.raises(sy.SteelyardError, match="both an id"):
        made(real, id="v", numeric="v")


def test_numbered_places_stay_as_codes():
    real = people(3000).assign(tract=41003000100 + 137 * (np.arange(3000) % 35) ** 2)
    assert set(made(real).data.tract) == set(real.tract)


def test_a_forgotten_weight_is_named():
    real = people().assign(final_wgt=np.random.default_rng(1).lognormal(size=600))
    assert "taken unweighted, and final_wgt" in made(real).warnings[0]
    assert "unweighted" not in " ".join(made(real, weight="final_wgt").warnings)


def test_the_amount_that_a_file_is_sorted_by_stays():
    amounts = np.sort(np.random.default_rng(1).lognormal(6.5, 1.2, 3000).round())
    assert "v" in made(people(3000).assign(v=amounts)).data


def test_thousands_of_towns_are_no_households():
    town = np.random.default_rng(1).permutation(21_000) % 2100
    assert made(people(21_000).assign(town=[f"t{k}" for k in town])).data.town.nunique() == 2100


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_households_income_marks_it_once_its_id_is_removed(shuffled):
    rng = np.random.default_rng(0)
    sizes = np.append(rng.integers(1, 7, 500), 9)
    homes = pd.DataFrame({"size": sizes, "income": rng.lognormal(10, 0.5, 501).round(2)})
    homes["region"] = np.append(rng.choice(list("ABCD"), 500), "Isle")
    real = homes.loc[homes.index.repeat(sizes)].assign(age=rng.integers(0, 90, sizes.sum()))
    real = real.sample(frac=1, random_state=0) if shuffled else real.drop(columns="size")
    data = sy.synthesize(real, method="cart", seed=1).data
    assert "Isle" not in set(data.region)
    assert data.income.isin(homes.income).mean() < 0.01


def test_an_amount_worked_out_from_others_marks_no_household():
    rng = np.random.default_rng(0)
    real = pd.DataFrame({"cm": rng.integers(150, 190, 2000), "kg": rng.integers(50, 90, 2000)})
    result = sy.synthesize(real.assign(bmi=1e4 * real.kg / real.cm**2), method="cart", seed=1)
    assert not [warning for warning in result.warnings if "values repeat" in warning]
