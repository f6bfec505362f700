"""A benchmark's outcome: Steelyard's figure beside the best of its rivals'."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    job: str
    ours: float
    rival: str
    theirs: float
    goal: float  # the least ratio of theirs to ours
    unit: str = "ms"

    @property
    def met(self) -> bool:
        return self.theirs / self.ours >= self.goal

    def __str__(self) -> str:
        ours, theirs, ratio = (
            f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
            for value in (self.ours, self.theirs, self.theirs / self.ours)
        )
        return (
            f"| {self.job} | {ours} {self.unit} | {self.rival} | {theirs} {self.unit} "
            f"| {ratio}x | {self.goal:.3g}x{'' if self.met else ' MISSED'} |"
        )


HEADER = "| job | Steelyard | best rival | its figure | ratio | goal |\n|---|--:|---|--:|--:|--:|"
