"""The genetic search of Chen, Elliot and Sakshaug, "Evolutionary Methods on Synthetic Data"."""

import math
from typing import Any, Literal

import attrs
import numpy as np
from numpy.random import Generator

import steelyard as sy
from steelyard_plugins.synthesizers.model import fit_model
from steelyard_plugins.synthesizers.objectives import CramersV, Tables
from steelyard_plugins.synthesizers.search import Barriers, barriers_of, cleared, faults
from steelyard_plugins.synthesizers.trees import from_margins

_MOST_CELLS = 500_000_000  # in all candidates together
_MOST_POINTS = 400  # of the convergence curve


@attrs.frozen(kw_only=True)
class Genetic:
    """Evolve whole synthetic files towards the real tables.

    By default one candidate starts from smooth trees and keeps the mutations that improve it.
    With a rate for mutation, it is the paper's algorithm: a population drawn from the margins,
    with rank selection, crossover and blind mutation.
    """

    objective: Literal["tables", "cramers-v"] = sy.option(
        "tables", "Fit one-, two- and three-way tables, or only each pair's Cramér's V."
    )
    mutation: Literal["selective", "adaptive"] | float = sy.option(
        "selective",
        "Keep only the changes that help (selective), or change cells blindly: at this rate, or at "
        "one that follows its success (adaptive).",
    )
    population: int | None = sy.option(
        None,
        "How many candidate files. Absent: 50 with blind mutation; else 1, or 4 with crossover.",
        above=0,
    )
    crossover: Literal["matrix", "column", "none"] | None = sy.option(
        None, "Parents swap a block of cells, or columns. Absent: matrix, if there are two or more."
    )
    generations: int | None = sy.option(
        None, "How many. Absent: until the loss stops falling.", above=-1
    )
    start: Literal["trees", "margins"] | None = sy.option(
        None, "What candidates are drawn from. Absent: trees for the selective search on tables."
    )

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.mutation, str) and not 0 <= self.mutation <= 1:
            raise ValueError("mutation must be 'selective', 'adaptive' or a rate from 0 to 1")
        if self.population == 1 and self.crossover in ("matrix", "column"):
            raise ValueError("crossover needs a population of 2 or more")
        if self.mutation == 0 and (self.crossover == "none" or self.population == 1):
            raise ValueError("with neither mutation nor crossover, nothing would change")

    def synthesize(self, problem: sy.SynthesisProblem, rng: Generator) -> sy.Synthesized:
        selective, tables = self.mutation == "selective", self.objective == "tables"
        crossed = self.crossover in ("matrix", "column")
        size = self.population or ((4 if crossed else 1) if selective else 50)
        if size * problem.n * len(problem.sizes) > _MOST_CELLS:
            raise sy.SteelyardError(
                f"{size:,} candidates of this size pass the limit of {_MOST_CELLS:,} cells; "
                "set a smaller population"
            )
        grown = self.start == "trees" or (self.start is None and selective and tables)
        barriers = barriers_of(problem, nested=grown)
        model = fit_model(problem, barriers, rng) if tables or grown else None
        objective = (
            Tables(problem, barriers, model, rng)
            if model and tables
            else CramersV(problem, barriers)
        )
        population = [
            model.rows[rng.choice(len(model.rows), problem.n, replace=False)]
            if model and grown
            else cleared(from_margins(problem, problem.n, rng), barriers, rng)
            for _ in range(size)
        ]
        best, curve = self._evolve(population, objective, problem, barriers, rng)
        shown = np.unique(np.linspace(0, len(curve) - 1, _MOST_POINTS).astype(int))
        convergence = {"generation": shown, "loss": np.array(curve)[shown]}
        return sy.Synthesized(best, {"convergence": convergence}, objective.note)

    def _evolve(
        self,
        population: list[sy.Integers],
        objective: Tables | CramersV,
        problem: sy.SynthesisProblem,
        barriers: Barriers,
        rng: Generator,
    ) -> tuple[sy.Integers, list[float]]:
        """The best candidate, and the best loss in each generation."""
        selective = self.mutation == "selective"
        most, patience = (30, 2) if selective else (2000, 200)
        rate = 0.01 if isinstance(self.mutation, str) else self.mutation
        losses = np.array([objective.loss(rows) for rows in population])
        curve = [losses.min()]
        stock = None if selective else from_margins(problem, 10_000, rng)
        planned = most if self.generations is None else self.generations
        for _ in sy.progress(range(planned), "Evolving"):
            parents = rank_selection(losses, rng)
            children = [population[k].copy() for k in parents]
            if self.crossover != "none":
                for pair in zip(children[::2], children[1::2], strict=False):
                    cross(*pair, self.crossover or "matrix", rng)
            found = np.empty(len(children))
            for k, (child, parent) in enumerate(zip(children, parents, strict=True)):
                if stock is not None:
                    _mutate(child, stock, rate, rng)
                if stock is not None or len(children) > 1:
                    _undo_faults(child, population[parent], barriers)
                if selective:
                    objective.improve(child, rng)
                found[k] = objective.loss(child)
            if self.mutation == "adaptive":  # Rechenberg's rule: one generation in five should gain
                rate *= math.exp(((found.min() < losses.min()) - 0.2) / 4)
                rate = np.clip(rate, 1 / population[0].size, 0.02)
            if losses.min() < found.min():  # the best candidate is never lost
                children[found.argmax()] = population[losses.argmin()]
                found[found.argmax()] = losses.min()
            population, losses = children, found
            curve.append(losses.min())
            stalled = len(curve) > patience and curve[-1] >= 0.97 * curve[-1 - patience]
            if stalled and self.generations is None:
                break
        return population[losses.argmin()], curve


def rank_selection(losses: sy.Floats, rng: Generator) -> sy.Integers:
    """As many parents as candidates, with chances in proportion to their ranks from the worst."""
    ranks = np.argsort(np.argsort(-losses, kind="stable")) + 1
    return rng.choice(len(losses), len(losses), p=ranks / ranks.sum())


def cross(first: sy.Integers, second: sy.Integers, kind: str, rng: Generator) -> None:
    """Swap a random block of cells, or each column with chance one half."""
    place: Any
    if kind == "matrix":
        ends = np.sort(rng.integers(first.shape, size=(2, 2)), axis=0).T.tolist()
        place = tuple(slice(low, high + 1) for low, high in ends)
    else:
        place = (slice(None), rng.random(first.shape[1]) < 0.5)
    first[place], second[place] = second[place].copy(), first[place].copy()


def _mutate(rows: sy.Integers, stock: sy.Integers, rate: float, rng: Generator) -> None:
    """Draw each cell again from its margin, with chance `rate`."""
    cells = rng.choice(rows.size, rng.binomial(rows.size, rate), replace=False, shuffle=False)
    down, across = np.divmod(cells, rows.shape[1])
    rows[down, across] = stock[rng.integers(len(stock), size=len(cells)), across]


def _undo_faults(child: sy.Integers, parent: sy.Integers, barriers: Barriers) -> None:
    wrong = faults(child, barriers) > 0
    child[wrong] = parent[wrong]
