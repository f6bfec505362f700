"""What is known of a table beyond its cells."""

from pathlib import Path
from typing import Any

import attrs

from steelyard.options import build
from steelyard.tables.options import FileOptions


@attrs.frozen
class Codebook:
    """By column: the labels of its codes, its own label, and the ranges that mean a blank."""

    values: dict[str, list[tuple[Any, str]]] = attrs.Factory(dict)
    titles: dict[str, str] = attrs.Factory(dict)
    missing: dict[str, list[tuple[Any, Any]]] = attrs.Factory(dict)
    spss: dict[str, dict[str, str]] = attrs.Factory(dict)  # display formats and measurement levels

    def __bool__(self) -> bool:
        return bool(self.values or self.titles or self.missing)

    def masked(self, name: str, series: Any) -> Any:
        """A column with blanks for its missing codes."""
        for low, high in self.missing.get(name, ()):
            if isinstance(low, str) or series.dtype.kind in "fiu":
                series = series.mask(series.between(low, high))
        return series


@attrs.frozen
class Origin:
    file: FileOptions | None = None
    path: Path | None = None
    digest: str | None = None
    commas: bool = False  # it looks like a file with decimal commas
    codebook: Codebook = attrs.Factory(Codebook)
    derived: dict[str, bool] = attrs.Factory(dict)  # our own columns: is each a category?

    def stored(self, frame: Any) -> dict[str, Any]:
        """What is needed to read the table's cells again, once they are saved as they stand."""
        file = self.file and {
            key: getattr(self.file, key) for key in ("decimal", "thousands", "missing")
        }
        return {
            "file": file,
            "commas": self.commas,
            "codebook": attrs.asdict(self.codebook),
            "derived": self.derived,
            "orders": {
                str(name): dtype.categories.tolist()
                for name, dtype in frame.dtypes.items()
                if dtype == "category"
            },
        }

    @classmethod
    def restored(cls, stored: dict[str, Any], name: str) -> "Origin":
        book = Codebook(**stored["codebook"])
        missing = {key: list(map(tuple, with_infinities(own))) for key, own in book.missing.items()}
        file = build(FileOptions, {"path": name, **(stored["file"] or {})}, name)
        return cls(
            file,
            None,
            None,
            stored["commas"],
            attrs.evolve(book, missing=missing),
            stored["derived"],
        )


NOWHERE = Origin()


def with_infinities(value: Any) -> Any:
    """A value from a results folder, whose JSON holds infinity as text."""
    if isinstance(value, list):
        return [with_infinities(item) for item in value]
    return float(value) if value in ("inf", "-inf") else value
