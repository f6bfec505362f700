"""The words around a sheet's numbers: a label for each row and column, and perhaps a name."""

from collections import Counter
from collections.abc import Iterable

import attrs
import pandas as pd

from steelyard.tables.levels import texts_of
from steelyard.tables.table import Table

_SAMPLED = 60  # columns looked at for a row of names


@attrs.frozen(eq=False)
class Side:
    """The rows, or the columns. A line without a name has an empty one."""

    labels: list[str]
    names: list[str]

    def quoted(self, lines: Iterable[int]) -> list[str]:
        texts = (self.labels[k] or self.names[k] for k in lines)
        return [repr(text if len(text) <= 60 else f"{text[:57]}...") for text in texts]


@attrs.frozen(eq=False)
class Headings:
    stubs: pd.DataFrame  # the index, and any columns of text
    header: pd.Index  # of the columns of numbers
    rows: Side
    columns: Side

    @property
    def labelled_by_column(self) -> bool:
        return _labelled_by_column(self.stubs)


def read_headings(table: Table) -> tuple[Table, Headings]:
    """The table from its first row of numbers on, and its headings."""
    table, titles = _without_names(table)
    stubs, count = _stubs(table)
    beside = [texts_of(cells.array) for _, cells in stubs.items()]
    labels = beside.pop(0) if _labelled_by_column(stubs) else _texts(stubs.index)
    header = table.frame.columns[count:]
    under = [titles.get(key, "") for key in list(table.columns)[count:]]
    return table, Headings(stubs, header, _side(labels, beside), _side(_texts(header), [under]))


def _side(labels: list[str], candidates: list[list[str]]) -> Side:
    """Names tell lines apart. Words that many share, such as a unit or `Total`, are none."""
    for names in candidates:
        if len(set(filled := list(filter(None, names)))) > 0.8 * len(filled):
            return Side(labels, names)
    return Side(labels, [""] * len(labels))


def _labelled_by_column(stubs: pd.DataFrame) -> bool:
    """Whole numbers in the index may be codes, but not if the first column has some too."""
    if not stubs.shape[1] or not is_numbered(stubs.index):
        return False
    first = texts_of(stubs.iloc[:, 0].array)
    return isinstance(stubs.index, pd.RangeIndex) or any(map(str.isdigit, first))


def is_numbered(index: pd.Index) -> bool:
    """Whether it may hold only row numbers, which sorting or filtering leaves out of order."""
    return isinstance(index, pd.RangeIndex) or (index.dtype.kind in "iu" and not index.name)


def _texts(index: pd.Index) -> list[str]:
    levels = [texts_of(index.get_level_values(k).array) for k in range(index.nlevels)]
    return list(map("*".join, zip(*levels, strict=True)))


def _without_names(table: Table) -> tuple[Table, dict[str, str]]:
    """Under a header of codes there is often a row of names; some formats keep them apart."""
    if table.origin.file and len(table) > 2 and len(table.columns) > 2:
        first, second = map(texts_of, table.frame.iloc[:2, 2:_SAMPLED].to_numpy(object))
        if _are_words(first) and not _are_words(second):
            table.notes.append(f"{table.name}: took the row under the header as the columns' names")
            names = texts_of(table.frame.iloc[0].array)
            table = attrs.evolve(table, frame=table.frame[1:].reset_index(drop=True))
            table = _headed_by(table, names)
            return table, dict(zip(table.columns, names, strict=True))
    return table, table.origin.codebook.titles


def _headed_by(table: Table, names: list[str]) -> Table:
    """A column with a name but no code, as a total often is, goes by its name."""
    uses = Counter([*names, *table.columns])
    own = {
        key: name
        for k, (key, name) in enumerate(zip(table.columns, names, strict=True))
        if name and uses[name] == 1 and key in ("", f"column {k + 1}")
    }
    columns = {own.get(key, key): own.get(key, label) for key, label in table.columns.items()}
    frame = table.frame.set_axis(list(columns.values()), axis=1)
    return attrs.evolve(table, frame=frame, columns=columns)


def _are_words(texts: Iterable[str]) -> bool:
    """Whether most that are filled in hold letters, other than an exponent's."""
    words = [sum(map(str.isalpha, text)) > text.lower().count("e") for text in texts if text]
    return 2 * sum(words) > len(words) > 1


def _stubs(table: Table) -> tuple[pd.DataFrame, int]:
    """The row labels with any columns of names beside them, and how many columns those take."""
    frame, names = table.frame, list(table.columns)
    in_file = table.origin.file is not None and isinstance(frame.index, pd.RangeIndex)
    count = int(in_file)
    while count < len(names) - 1 and _is_text(table, names[count]):
        count += 1
    stubs = frame.iloc[:, :count]
    if in_file:
        labels = pd.Index(texts_of(stubs.iloc[:, 0].array), name=names[0])
        stubs = stubs.iloc[:, 1:].set_axis(labels)
    return stubs, count


def _is_text(table: Table, name: str) -> bool:
    cells = table.cells(name)
    if cells.dtype.kind in "fiub":
        return False
    texts = set(texts_of(cells)) - {"", *table.missing_codes(name)}
    # Codes such as 01 are labels too, if they stand where labels do and the rest are numbers.
    codes = name == next(iter(table.columns)) and is_numbered(table.frame.index)
    return _are_words(texts) or (codes and table.frame.dtypes.iloc[-1].kind in "fiu")
