"""Which values each variable depends on: all that it may, those declared, or those learned."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

import steelyard as sy
from steelyard_plugins.simulators.draws import Codes
from steelyard_plugins.structure import enough_of, learned_arcs

_MOST_PARENTS = 3
Parents = list[list[int]]  # for each variable, places in `problem.parents`


def listed(names: str | Sequence[str]) -> Sequence[str]:
    """A method built in Python may have one name in place of a list."""
    return [names] if isinstance(names, str) else names


def lag(problem: sy.SimulationProblem, variable: int) -> int:
    return len(problem.sizes) + variable


def parents_of(
    problem: sy.SimulationProblem, network: str | Mapping[str, Sequence[str]], pairs: Codes
) -> Parents:
    """A variable's own previous value comes first, unless a whole table says otherwise."""
    count, names = len(problem.variables), problem.parents
    whole = {v: list(t.parents) for v, t in problem.tables.items() if not np.isnan(t.table).any()}
    found: Parents = [[lag(problem, v)] for v in range(count)]
    needed = [list(problem.tables[v].parents) if v in problem.tables else [] for v in range(count)]
    if isinstance(network, Mapping):
        for key, given in network.items():
            v = problem.variable(key, "network")
            found[v] += [problem.parent(name, names[v]) for name in listed(given)]
            if v in whole and (odd := {*found[v][1:]} - {*whole[v]}):
                raise sy.SteelyardError(
                    f"the network makes {key} depend on {names[min(odd)]}, but its table has no "
                    "such column; a table's columns are its parents"
                )
    elif len(whole) < count:
        order = ordered(problem, needed)
        if network == "learn":
            found = [
                a + b for a, b in zip(found, _learned(problem, pairs, needed, whole), strict=True)
            ]
        for place, v in enumerate(order if network == "all" else ()):
            found[v] += [*order[:place], *range(count, len(names))]
    return [whole.get(v, list(dict.fromkeys(found[v] + needed[v]))) for v in range(count)]


def ordered(problem: sy.SimulationProblem, parents: Parents) -> list[int]:
    """Each variable after those that it depends on, and otherwise in the user's order.

    But controlled ones come first, so that the others follow their targets in the same period;
    and then those most often known, which saves summing over the nodes before them.
    """
    count, periods = len(problem.variables), problem.periods
    controls = [sum(v in period.controls for period in periods) for v in range(count)]
    known = [sum(len(p.known[v][0]) for p in periods if v in p.known) for v in range(count)]
    sorter = TopologicalSorter({v: [p for p in own if p < count] for v, own in enumerate(parents)})
    try:
        sorter.prepare()
    except CycleError as error:
        names = [problem.variables[v] for v in error.args[1]]
        raise sy.SteelyardError(
            f"the network has a cycle, {' -> '.join(names)}; make one of those parents a previous "
            f"value, as in previous_{names[0]}"
        ) from None
    order, ready = [], set[int]()
    while sorter.is_active():
        ready |= set(sorter.get_ready())
        order.append(min(ready, key=lambda v: (not controls[v], -known[v], v)))
        ready.remove(order[-1])
        sorter.done(order[-1])
    return order


def _learned(
    problem: sy.SimulationProblem, pairs: Codes, needed: Parents, whole: Mapping[int, list[int]]
) -> Parents:
    """The parents that the history supports, with no arc into the past."""
    complete = pairs[:, (pairs != problem.BLANK).all(axis=0)]
    if not complete.shape[1]:
        raise sy.SteelyardError(
            "no household has every value in two waves in a row, so no network can be learned; "
            'use network = "all", or fewer columns'
        )
    complete = complete[:, enough_of(complete.shape[1])]
    count, nodes = len(problem.variables), range(len(pairs))
    required = {(lag(problem, v), v) for v in range(count) if v not in whole}
    required |= {(parent, v) for v in range(count) for parent in needed[v]}
    forbidden = {(a, b) for a in nodes for b in nodes if a != b and (b >= count or b in whole)}
    arcs = learned_arcs(list(complete), _MOST_PARENTS, required, forbidden - required)
    return [[parent for parent, child in arcs if child == v] for v in range(count)]
