"""Targets that a replicate's draws put out of reach: whether to draw again, and whom to blame."""

from collections.abc import Sequence

import attrs

import steelyard as sy

MOST_REDRAWS = 50


@attrs.frozen(eq=False)
class Unmet:
    v: int
    groups: Sequence[int]  # of its control
    level: int  # one that the first of them cannot meet

    def warning(self, problem: sy.SimulationProblem, step: int) -> str:
        return (
            f"drew {problem.periods[step].label} again where their first draw left the targets for "
            f"{problem.variables[self.v]} out of reach; if that is many, give targets for the "
            "variables that it depends on"
        )

    def refusal(self, problem: sy.SimulationProblem, step: int, redraws: int) -> sy.SteelyardError:
        control, names = problem.periods[step].controls[self.v], problem.variables
        text = (
            f"the target for {control.name} {control.labels[self.level]!r}"
            f"{control.where(self.groups[0])} cannot be met: "
        )
        parents = _ruling(problem, self.v)
        current = [names[p] for p in parents if p < len(names)]
        first = len(problem.parents) - len(names)
        earlier = [names[p - first] for p in parents if p >= first and step]
        causes = []
        if current:
            own = " and ".join(current)
            causes.append(
                f"in {redraws + 1} draws of {own}; give {own} a target that leaves room for it"
            )
        if earlier:
            own, label = " and ".join(earlier), problem.periods[step - 1].label
            causes.append(f"as {own} was drawn for {label}; give {own} a target there too")
        if not causes:
            return sy.SteelyardError(
                f"{text}the zeros in the tables and the known values do not allow it; correct one "
                "of them"
            )
        return sy.SteelyardError(
            f"{text}the zeros in its table left too few households free to meet it "
            f"{', or '.join(causes)}, or correct the target, the zeros or the known values"
        )


def may_redraw(problem: sy.SimulationProblem, step: int) -> bool:
    """Whether one variable's draw can rule out a level of another, in a period with targets."""
    count = len(problem.variables)
    return bool(problem.periods[step].controls) and any(
        parent < count for v in problem.tables for parent in _ruling(problem, v)
    )


def _ruling(problem: sy.SimulationProblem, v: int) -> list[int]:
    """The parents on which it depends which of a variable's levels are ruled out."""
    if v not in problem.tables:
        return []
    own = problem.tables[v]
    zeros = own.table == 0
    return [p for k, p in enumerate(own.parents) if (zeros.any(k) != zeros.all(k)).any()]
