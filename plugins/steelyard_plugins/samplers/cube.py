"""The cube method of Deville and Tillé (2004), with the fast flight of Chauvet and Tillé (2006)."""

import attrs
import numpy as np

import steelyard as sy

MOST_COLUMNS = 1000
_SETTLED = 1e-10
_PIVOT = 1e-7
_RUN = 4096  # units between fresh starts, which keep rounding errors from building up
_PAUSE = 200_000_000  # operations to a compiled call, so that Ctrl-C is heard


@attrs.frozen
class Cube:
    """A random walk of the probabilities to 0 or 1 that leaves the weighted totals unchanged."""

    uses = requires = ("on",)

    def select(self, stage: sy.Stage, rng: np.random.Generator) -> sy.Selected:
        refuse_wide(stage)
        amounts = np.arange(stage.x.levels, stage.x.shape[1])
        columns = np.concatenate([amounts, np.arange(stage.x.levels)])
        chosen = balanced(
            stage.probabilities, stage.probabilities, stage, stage.totals, columns, rng
        )
        return sy.Selected(chosen, "balanced")


def refuse_wide(stage: sy.Stage) -> None:
    if stage.x.shape[1] - 1 > MOST_COLUMNS:
        raise sy.SteelyardError(
            f"on has {stage.x.shape[1] - 1:,} levels and amounts, and the limit for balancing is "
            f"{MOST_COLUMNS:,}; make a variable with many levels the strata"
        )


def balanced(
    chances: sy.Floats,
    divisors: sy.Floats,
    stage: sy.Stage,
    totals: sy.Floats,
    columns: sy.Integers,
    rng: np.random.Generator,
) -> sy.Integers:
    """Units drawn with these chances, balanced on these columns of totals / divisors.

    Each group's size is kept. Where the rest cannot all be, the last columns give way first.
    """
    units = stage.open[chances[stage.open] > 0]
    found = chances.copy()
    if len(units):
        means, scales, oddness = _moments(totals, divisors, found, units, columns)
        # The units left over at the end are mostly late ones, so the most ordinary come last.
        key = (2 * stage.groups[units]).astype(np.min_scalar_type(2 * len(stage.sample_sizes)))
        key += oddness <= np.quantile(oddness[:: 1 + len(units) // 2000], 0.25)
        mixed = rng.permutation(len(units))
        order = units[mixed[np.argsort(key[mixed], kind="stable")]]
        walk = found, stage.groups, totals, divisors, columns, means, scales, order
        place = len(columns), 0, 0
        with sy.working("balancing", len(order)) as activity:
            while place[1] < len(order):
                place = _walk(*walk, *place, rng)
                activity.done = place[1]
    return np.flatnonzero(found > 0.5)


@sy.kernel
def _moments(
    totals: sy.Floats,
    divisors: sy.Floats,
    chances: sy.Floats,
    units: sy.Integers,
    columns: sy.Integers,
) -> tuple[sy.Floats, sy.Floats, sy.Floats]:
    """The means and scales that standardize the weighted values, and each unit's squared length.

    At a fixed size, the standardized values make the same constraints.
    """
    means, squares, mass = np.zeros(len(columns)), np.zeros(len(columns)), 0.0
    for unit in units:
        mass += chances[unit]
        weight = 1 / divisors[unit]
        for j, column in enumerate(columns):
            means[j] += chances[unit] * totals[unit, column] * weight
            squares[j] += chances[unit] * (totals[unit, column] * weight) ** 2
    scales, oddness = np.zeros(len(columns)), np.zeros(len(units))
    for j in range(len(columns)):
        means[j] /= mass
        variance = squares[j] / mass - means[j] ** 2
        scales[j] = variance**-0.5 if variance > 1e-10 * means[j] ** 2 else 0.0
    for i, unit in enumerate(units):
        weight = 1 / divisors[unit]
        for j, column in enumerate(columns):
            oddness[i] += ((totals[unit, column] * weight - means[j]) * scales[j]) ** 2
    return means, scales, oddness


@sy.kernel
def _walk(
    chances: sy.Floats,
    groups: sy.Integers,
    totals: sy.Floats,
    divisors: sy.Floats,
    columns: sy.Integers,
    means: sy.Floats,
    scales: sy.Floats,
    order: sy.Integers,
    width: int,
    start: int,
    done: int,
    rng: np.random.Generator,
) -> tuple[int, int, int]:
    """The flight, and then the landing: more flights, on ever fewer columns.

    The first `width` columns are kept. Of the units in `order`, those before `start` are settled
    and those from `done` not yet seen. Gives those three to go on from, after a while.
    """
    work = 0
    while start < len(order) and work < _PAUSE:
        if done == len(order):
            if width == 0:
                for unit in order[start:]:  # alone in its group, by rounding error
                    chances[unit] = rng.random() < chances[unit]
                return 0, done, done
            width -= 1 + width // 32
        done = min(done + _RUN, len(order))
        run = order[start:done].copy()
        own, weights, values = chances[run], 1 / divisors[run], np.empty((len(run), width))
        for j in range(width):  # a column at a time, so that many rows are fetched at once
            for i, unit in enumerate(run):
                values[i, j] = (totals[unit, columns[j]] * weights[i] - means[j]) * scales[j]
        _fly(own, groups[run], values, rng)
        start, work = done, work + len(run) * (width + 10) ** 2
        for i in range(len(run) - 1, -1, -1):
            chances[run[i]] = own[i]
            if 0 < own[i] < 1:
                start -= 1
                order[start] = run[i]
    return width, start, done


@sy.kernel
def _fly(
    chances: sy.Floats,
    groups: sy.Integers,
    values: sy.Floats,
    rng: np.random.Generator,
) -> None:
    """Units enter a basis of the constraints one by one, as in the simplex method.

    A group's size is a constraint only while it has open units in the basis. At most `width` groups
    can, so they take turns at that many slots and one more.
    """
    width = values.shape[1]
    slots = min(width + 1, groups[-1] - groups[0] + 1)
    size = width + slots
    inverse = np.eye(size)  # transposed
    basis, held = np.full(size, -1), np.zeros(size, dtype=np.int64)
    now, move, members = np.full(size, 0.5), np.empty(size), np.empty(slots, dtype=np.int64)
    group, slot = -1, 0
    for unit in range(len(chances)):
        if groups[unit] != group:
            group, slot = groups[unit], _free_slot(chances, basis, held, now, members)
        for k in range(size):
            move[k] = inverse[width + slot, k]
        for j in range(width):
            value = values[unit, j]
            for k in range(size):
                move[k] += value * inverse[j, k]
        place, largest, own = -1, _PIVOT, chances[unit]
        for k in range(size):  # tiny moves are kept: the inverse's errors grow if they are zeroed
            if basis[k] < 0 and abs(move[k]) > largest:
                place, largest = k, abs(move[k])
        if place < 0:  # the basis can make up for any change of this unit
            up, down = 1 - own, own
            for k in range(size):
                rate = abs(move[k])
                rise, fall = (now[k], 1 - now[k]) if move[k] > 0 else (1 - now[k], now[k])
                if rise < up * rate:
                    up = rise / rate
                if fall < down * rate:
                    down = fall / rate
            step = up if rng.random() * (up + down) < down else -down
            own, largest = own + step, 0.0
            for k in range(size):
                now[k] -= step * move[k]
                if abs(now[k] - 0.5) > 0.5 - _SETTLED:
                    chances[basis[k]], basis[k], now[k] = now[k] > 0.5, -1, 0.5
                    if abs(move[k]) > largest:
                        place, largest = k, abs(move[k])
            if abs(own - 0.5) > 0.5 - _SETTLED:
                chances[unit] = own > 0.5
                continue
        basis[place], held[place], now[place] = unit, slot, own
        for j in range(size):
            ratio = inverse[j, place] / move[place]
            for k in range(size):
                inverse[j, k] -= ratio * move[k]
            inverse[j, place] = ratio
    for k in range(size):
        if basis[k] >= 0:
            chances[basis[k]] = now[k]


@sy.kernel
def _free_slot(
    chances: sy.Floats, basis: sy.Integers, held: sy.Integers, now: sy.Floats, members: sy.Integers
) -> int:
    """A slot that no unit in the basis holds, once every group so far has entered whole.

    A group's probabilities add up to a whole number, so a unit that is alone in its slot is open
    only by rounding error. It is settled here, or it would hold the slot for good.
    """
    members[:] = 0
    for k in range(len(basis)):
        members[held[k]] += basis[k] >= 0
    for k in range(len(basis)):
        if basis[k] >= 0 and members[held[k]] == 1:
            chances[basis[k]], basis[k], now[k], members[held[k]] = now[k] > 0.5, -1, 0.5, 0
    return int(members.argmin())
