"""The options of a `balance` step, and of comparing balancers."""

import attrs

from steelyard.options import Source, option


@attrs.frozen(kw_only=True)
class BalanceOptions:
    """Change a table as little as possible so that it meets its totals."""

    targets: Source | None = option(
        None,
        "A table of totals: variable (row or column), level, total and perhaps se; or labels, row "
        'total and column total. "totals" takes the table\'s own total row and column. Absent: '
        "each account's row sum must equal its column sum.",
    )
    supply: Source | None = option(
        None, "A supply table, products by industries, to balance with this use table."
    )
    fixed: Source | None = option(None, "Cells whose values are known: row, column, value.")
    blocks: Source | None = option(None, "Totals of groups of cells: block, row, column, total.")
    flip_signs: bool | None = option(None, "Let cells change sign.", by_method=True)
    tolerance: float = option(
        1e-9,
        "The largest miss of a total, relative to the absolute sum of its cells.",
        above=1e-15,
        below=1,
    )


@attrs.frozen(kw_only=True)
class BalanceTrialOptions:
    truth: Source | None = option(
        None, "The true table. Absent: the step's data, to which noise is added."
    )
    noise: float | None = option(
        None, "Add normal noise of this standard deviation to each cell that is not zero.", above=0
    )
    relative_noise: float | None = option(
        None, "Multiply each cell by lognormal noise of this spread, such as 0.1.", above=0, below=5
    )
    replicates: int = option(
        attrs.Factory(lambda own: 200 if own.noise or own.relative_noise else 3, takes_self=True),
        "How many times to run each balancer. Absent: 200 with noise, or else 3.",
        above=0,
        below=10_000_001,
    )

    def __attrs_post_init__(self) -> None:
        if self.truth is self.noise is self.relative_noise is None:
            raise ValueError("balancers are scored against a truth; give truth, or noise to add")
