"""The ants' walks towards a balanced table, as in the colony of slave-making ants."""

import math

import numpy as np

import steelyard as sy

_CARRIED = 16  # cells that an ant moves in one step
_SHRINK, _BLEND, _ARRIVED = 0.005, 0.5, 1e-3
_STEPS, _MOST_MOVES = 5_000, 100_000_000
_TRIAL_STEPS = 100


class Colony:
    """The imbalance theta is the length of the vector of the totals' misses.

    An ant moves each cell by a uniform share of its standard error over phi.
    """

    def __init__(
        self, problem: sy.BalancingProblem, variances: sy.Floats, rng: np.random.Generator
    ) -> None:
        matrix = problem.constraints.tocsc()
        self.places = np.flatnonzero((np.diff(matrix.indptr) > 0) & (variances > 0))
        if len(self.places) > _CARRIED:  # neighbours here are then strangers in the table
            self.places = rng.permutation(self.places)
        self._matrix, self._rng = matrix[:, self.places], rng
        self.start, spreads = problem.cells[self.places], np.sqrt(variances[self.places])
        self._spreads = spreads * (np.linalg.norm(self.start) / np.linalg.norm(spreads))
        self._totals, self._signs = np.array(problem.totals), np.sign(self.start)
        self.theta = self.imbalance(self.start)

    def imbalance(self, cells: sy.Floats) -> float:
        return float(np.linalg.norm(self._matrix @ cells - self._totals))

    def walk(self, cells: sy.Floats, phi: float, steps: int) -> tuple[sy.Floats, float, sy.Floats]:
        """The best cells that one ant saw, its last phi, and theta after each turn."""
        matrix, best, trace = self._matrix, cells.copy(), np.empty(steps + 1)
        table = matrix.indptr, matrix.indices, matrix.data, self._spreads, self._signs
        ant = cells.copy(), matrix @ cells - self._totals, np.empty(min(len(cells), _CARRIED))
        taken, phi = _walk(*table, *ant, best, trace, phi, _ARRIVED * self.theta, self._rng)
        return best, phi, trace[: taken + 1]

    def raid(self, ants: int, tune: bool) -> tuple[sy.Floats, dict[str, float]]:
        """The ants' mean table. They regroup there after each walk, until they arrive."""
        left = max(min(_STEPS, _MOST_MOVES // (ants * len(self.places))), 1)
        phi, steps = 20 * float(np.linalg.norm(self.start)) / self.theta, left
        if tune:
            phi, steps = self._tuned(left)
        cells, facts = self.start, {"phi": phi, "steps": steps}
        while left > 0 and self.imbalance(cells) > _ARRIVED * self.theta:
            mean, logs = np.zeros(len(cells)), 0.0
            for _ in sy.progress(range(ants), "Walking ants"):
                own, last, _ = self.walk(cells, phi, min(steps, left))
                mean, logs = mean + own / ants, logs + math.log(last) / ants
            cells, phi, left = mean, math.exp(logs), left - steps
        return cells, facts

    def _tuned(self, most: int) -> tuple[float, int]:
        """The paper's "number" of ants, phi, and their "size", the length of a walk."""
        steps = min(_TRIAL_STEPS, most)
        for sigma in range(1, 21):
            phi = math.exp(sigma)
            if (doubt := no_improvement(self.walk(self.start, phi, steps)[2])) < 1:
                break
        for delta in range(1, 6):
            if doubt < np.finfo(float).eps or steps == most:
                break
            steps = min(math.ceil(_TRIAL_STEPS * math.exp(delta)), most)
            doubt = no_improvement(self.walk(self.start, phi, steps)[2])
        return phi, steps


def no_improvement(trace: sy.Floats) -> float:
    """The paper's posterior p12 that a trace of theta does not fall, from its first lag."""
    count = len(trace)
    if count < 4 or not (trace[-1] < trace[0] and trace[1:].std() and trace[:-1].std()):
        return 1.0
    explained = min(np.corrcoef(trace[1:], trace[:-1])[0, 1] ** 2, 1 - 1e-16)
    f = (count - 2) * explained / (1 - explained)
    odds = (count / 2 - 1) * math.log((1 + f) / (count - 1)) - math.log(
        math.pi * (count - 1) / 2
    ) / 2
    return float(np.exp(-np.logaddexp(0, odds)))


@sy.kernel
def _walk(
    indptr: sy.Integers,
    rows: sy.Integers,
    entries: sy.Floats,
    spreads: sy.Floats,
    signs: sy.Floats,
    cells: sy.Floats,
    gaps: sy.Floats,
    moves: sy.Floats,
    best: sy.Floats,
    trace: sy.Floats,
    phi: float,
    arrived: float,
    rng: np.random.Generator,
) -> tuple[int, float]:
    """Fill in `best` and `trace`, and give the number of steps taken and the last phi.

    In each turn of a step, the ant moves a run of `len(moves)` cells that starts at random.
    """
    count, carried, square = len(cells), len(moves), 0.0
    for gap in gaps:
        square += gap * gap
    turns, least, trace[0] = -(-count // carried), square, np.sqrt(square)
    shrink = (1 + _SHRINK) ** (1 / turns)
    for step in range(1, len(trace)):
        for _ in range(turns):
            first, tried = int(rng.random() * count) if count > carried else 0, square
            for c in range(carried):
                cell = first + c if first + c < count else first + c - count
                move = (2 * rng.random() - 1) * spreads[cell] / phi
                moves[c] = move = -cells[cell] if (cells[cell] + move) * signs[cell] < 0 else move
                for k in range(indptr[cell], indptr[cell + 1]):
                    tried += move * (2 * entries[k] * gaps[rows[k]] + move)
                    gaps[rows[k]] += entries[k] * move
            kept = 1.0
            if tried > square:
                x = np.sqrt(square) / (np.sqrt(square) + np.sqrt(tried))
                kept = _BLEND * (rng.random() < x**4 * (5 - 4 * x))  # the Beta(4, 2) distribution
                phi *= shrink
            for c in range(carried):
                cell = first + c if first + c < count else first + c - count
                cells[cell] += kept * moves[c]
                back = (kept - 1) * moves[c]
                for k in range(indptr[cell], indptr[cell + 1]):
                    tried += back * (2 * entries[k] * gaps[rows[k]] + back)
                    gaps[rows[k]] += entries[k] * back
            square = max(tried, 0.0)
        trace[step] = np.sqrt(square)
        if square < least:
            least = square
            for cell in range(count):  # a slice would take seconds to compile
                best[cell] = cells[cell]
        if trace[step] <= arrived:
            return step, phi
    return len(trace) - 1, phi
