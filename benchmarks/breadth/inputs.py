"""Made-up inputs as users have them: text labels, many strata and domains, skewed weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtr

MARGINS = {"sex": 2, "age": 8, "schooling": 5, "tenure": 3}


@dataclass(frozen=True)
class Size:
    rows: int
    strata: int
    domains: int
    columns: int


SIZES = {
    "small": Size(2_000, 20, 10, 20),
    "large": Size(100_000, 5_000, 1_000, 500),
    "tenfold": Size(1_000_000, 5_000, 1_000, 500),
}


def labels(word: str, codes: np.ndarray) -> pd.Series:
    names = np.array([f"{word} {k:04}" for k in range(codes.max() + 1)], dtype=object)
    return pd.Series(names[codes], dtype="str")


def long_totals(data: pd.DataFrame, weights: pd.Series, names: list[str]) -> pd.DataFrame:
    rows = [
        (name, level, total)
        for name in names
        for level, total in (
            weights.groupby(data[name]).sum().items()
            if data[name].dtype == "str"
            else [("", weights @ data[name])]
        )
    ]
    return pd.DataFrame(rows, columns=["variable", "level", "total"])


class Inputs:
    """Each table is a property, made when a job first names it."""

    def __init__(self, size: Size) -> None:
        self.size = size

    @cached_property
    def survey(self) -> pd.DataFrame:
        """Also the frame to sample from. A PSU has five rows, and a domain holds whole strata."""
        size, rng = self.size, np.random.default_rng(1)
        rows = np.arange(size.rows)
        stratum = rows * size.strata // size.rows
        latent = 0.5 * rng.normal(size=size.rows // 5)[rows // 5] + rng.normal(0, 0.87, size.rows)

        def trait() -> np.ndarray:
            return 0.5 * latent + rng.normal(0, 0.87, size.rows)

        data = pd.DataFrame(
            {
                "stratum": labels("stratum", stratum),
                "psu": labels("psu", rows // 5),
                "domain": labels("district", stratum * size.domains // size.strata),
                "region": labels("region", stratum * 10 // size.strata),
                **{k: labels(k, (ndtr(trait()) * n).astype(int)) for k, n in MARGINS.items()},
                "income": np.exp(10 + trait()).round(2),
                "spending": np.exp(9 + 0.6 * trait()).round(2),
                "rent": np.exp(7 + 0.3 * trait()).round(2),
                "weight": rng.lognormal(4, 1, size.rows).round(3),
            }
        )
        return data.sample(frac=1, random_state=1, ignore_index=True)

    @cached_property
    def _true_weights(self) -> pd.Series:
        rng, data = np.random.default_rng(2), self.survey
        tilt = sum(rng.normal(0, 0.1, 10)[data[name].factorize()[0]] for name in MARGINS)
        return data.weight * np.exp(tilt)

    @property
    def margins(self) -> pd.DataFrame:
        return long_totals(self.survey, self._true_weights, list(MARGINS))

    @property
    def targets(self) -> pd.DataFrame:
        return long_totals(self.survey, self._true_weights, [*MARGINS, "domain", "rent"])

    @property
    def domain_targets(self) -> pd.DataFrame:
        parts = [
            long_totals(rows, self._true_weights[rows.index], ["sex", "tenure"]).assign(domain=name)
            for name, rows in self.survey.groupby("domain")
        ]
        return pd.concat(parts, ignore_index=True)

    @property
    def sample(self) -> pd.DataFrame:
        """A tenth of the survey, which is its frame."""
        return self.survey.iloc[::10].assign(weight=10.0)

    @cached_property
    def wide(self) -> pd.DataFrame:
        rng, rows = np.random.default_rng(3), max(self.size.rows // 10, 500)
        shared = rng.normal(size=(rows, 8)) @ rng.normal(0, 0.15, (8, self.size.columns))
        amounts = np.exp(3 + shared + rng.normal(0, 0.3, shared.shape)).round(2)
        data = pd.DataFrame(amounts).add_prefix("x_")
        return pd.concat([data, self.survey[["region", "weight"]].head(rows)], axis=1)

    @property
    def wide_targets(self) -> pd.DataFrame:
        data = self.wide
        weights = data.weight * (data.x_0 / data.x_0.median()) ** 0.05
        return long_totals(data, weights, ["region", *data.filter(like="x_")])

    @cached_property
    def _tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Last year's and this year's, with ten cells for each of the survey's rows."""
        rng, side = np.random.default_rng(4), round((10 * self.size.rows) ** 0.5)
        scale = rng.lognormal(0, 1, side)
        cells = rng.lognormal(3, 1.5, (side, side)) * np.outer(scale, scale)
        cells *= rng.random(cells.shape) < 0.7
        names = pd.Index(labels("industry", np.arange(side)), name="product")
        old = pd.DataFrame(cells.round(1), names, names.rename(None))
        return old, old * rng.lognormal(0.05, 0.2, cells.shape)

    @property
    def table(self) -> pd.DataFrame:
        return self._tables[0]

    @property
    def table_totals(self) -> pd.DataFrame:
        sums = {"row": self._tables[1].sum(axis=1), "column": self._tables[1].sum(axis=0)}
        return pd.concat(sums, names=["variable", "level"]).rename("total").reset_index()

    @property
    def accounts(self) -> pd.DataFrame:
        """Balanced, but for an error in one cell of each twentieth account."""
        rng, table = np.random.default_rng(5), self.table
        cells = (table.to_numpy() + table.to_numpy().T).round()
        rows, columns = np.nonzero(cells)
        wrong = rng.choice(len(rows), len(cells) // 20)
        cells[rows[wrong], columns[wrong]] += rng.integers(1, 500, len(wrong))
        return pd.DataFrame(cells, table.index, table.columns)

    @property
    def people(self) -> pd.DataFrame:
        return self.survey.drop(columns=["stratum", "psu"]).head(max(self.size.rows // 2, 2_000))

    @property
    def wide_people(self) -> pd.DataFrame:
        """Half of the columns are answers in words."""
        data = self.wide.drop(columns="weight").iloc[::2]
        words = ["never", "rarely", "often", "always"]
        asked = data.columns[: self.size.columns // 2]
        return data.assign(**{c: pd.qcut(data[c], 4, labels=words).astype("str") for c in asked})

    @cached_property
    def _waves(self) -> list[pd.DataFrame]:
        rng = np.random.default_rng(6)
        wave = self.survey[["psu", "domain", *MARGINS]].assign(year=2020)
        waves = [wave.assign(id=labels("household", np.arange(len(wave))))]
        for year in (2021, 2022, 2023):
            moved = {
                name: waves[-1][name].where(
                    rng.random(len(wave)) < 0.85, wave[name].to_numpy()[rng.permutation(len(wave))]
                )
                for name in ("age", "schooling", "tenure")
            }
            waves.append(waves[-1].assign(year=year, **moved))
        return waves

    @property
    def panel(self) -> pd.DataFrame:
        count = max(self.size.rows // 10, 1_000)
        return pd.concat([wave.head(count) for wave in self._waves[:3]], ignore_index=True)

    @property
    def stale_frame(self) -> pd.DataFrame:
        return self._waves[0]

    @property
    def area_targets(self) -> pd.DataFrame:
        counts = self._waves[-1].groupby(["year", "domain", "tenure"]).size()
        totals = counts.rename("total").reset_index().rename(columns={"tenure": "level"})
        return totals.assign(variable="tenure")
