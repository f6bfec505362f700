"""Edit rules: which rows break them, and what that means for the codes."""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np
import pandas as pd
from numpy.random import Generator

from steelyard.errors import Faults, SteelyardError, counted, listing
from steelyard.numerics import Flags, Floats
from steelyard.steps.synthesize.columns import Column, Numbers
from steelyard.steps.synthesize.real import Real
from steelyard.steps.synthesize.rows import People
from steelyard.steps.synthesize.variables import Variable
from steelyard.tables.expressions import computed, derived, truth
from steelyard.tables.expressions.syntax import columns_in, parsed
from steelyard.tables.origin import Codebook, Origin
from steelyard.tables.table import Table

_MOST_CELLS = 1 << 16  # a rule over more is left to the mending of rows
_TRIES = 16


@attrs.frozen(eq=False)
class Reader:
    """Shows values to expressions, real and synthetic ones alike."""

    columns: Sequence[Column]
    formulas: Mapping[str, str]
    codebook: Codebook

    def table(self, values: Mapping[int, Floats]) -> Table:
        """These columns, with the derived ones that can be worked out from them."""
        cells = {self.columns[k].name: self.columns[k].typed(own) for k, own in values.items()}
        origin = Origin(codebook=Codebook(self.codebook.values))
        table = Table.of(pd.DataFrame(cells, copy=False), "the data", origin)
        for name, text in self.formulas.items():
            if set(self.needs(text)) <= values.keys():
                table = derived(table, {name: text})
        return table

    @property
    def _header(self) -> Table:
        names = [*(column.name for column in self.columns), *self.formulas]
        return Table(pd.DataFrame(), "", dict.fromkeys(names))

    def needs(self, expression: str | ast.expr) -> list[int]:
        """The columns that an expression reads, directly or through derived ones."""
        tree = parsed(expression) if isinstance(expression, str) else expression
        places = {column.name: k for k, column in enumerate(self.columns)}
        found = {
            k
            for name in columns_in(self._header, tree)
            for k in (self.needs(self.formulas[name]) if name in self.formulas else [places[name]])
        }
        return sorted(found)

    def place(self, node: ast.AST) -> int | None:
        """The column that a node names, if it is just such a name."""
        name = self._header.find(node.id) if isinstance(node, ast.Name) else None
        return next((k for k, column in enumerate(self.columns) if column.name == name), None)

    def number(self, node: ast.expr) -> int | None:
        """The same, if it is a column of numbers."""
        k = self.place(node)
        return k if k is not None and isinstance(self.columns[k], Numbers) else None


@attrs.frozen(eq=False)
class Rule:
    when: str | None
    require: str
    reader: Reader
    columns: tuple[int, ...]
    blanks_pass: bool = True  # whether a row passes if a blank leaves `require` undecided
    broken: int = 0  # by so many real rows

    def __str__(self) -> str:
        return self.require + (f" when {self.when}" if self.when else "")

    def table(self, values: Sequence[Floats] | Mapping[int, Floats]) -> Table:
        return self.reader.table({k: values[k] for k in self.columns})

    def applies(self, table: Table) -> Flags:
        return truth(table, self.when) == 1 if self.when else np.ones(len(table), bool)

    def breaks(self, values: Sequence[Floats] | Mapping[int, Floats]) -> Flags:
        table = self.table(values)
        holds = truth(table, self.require)
        return self.applies(table) & (holds == 0 if self.blanks_pass else holds != 1)

    def equation(self) -> tuple[int, ast.expr] | None:
        """For `total == a + b`, the column that can be worked out, and from what."""
        match parsed(self.require):
            case ast.Compare(left, [ast.Eq()], [right]):
                for name, rest in ((left, right), (right, left)):
                    k, needs = self.reader.number(name), self.reader.needs(rest)
                    if k is not None and needs and k not in needs:
                        return k, rest
        return None

    def solve(self, values: list[Floats], variables: Sequence[Variable]) -> None:
        """Work out an equation's column in place, wherever the answer may be released."""
        if equation := self.equation():
            k, table = equation[0], self.table(values)
            exact = computed(table, self.require, equation[1])
            answer = variables[k].grid.snapped(exact)
            fits = np.isclose(answer, exact, 1e-9, 0, equal_nan=True)
            fits &= self.applies(table) & (variables[k].codes_of(answer) >= 0)
            values[k] = np.where(fits & ~np.isnan(values[k]), answer, values[k])

    def ordered_pairs(self) -> Iterator[tuple[int, int]]:
        """The two columns of each `end >= start`, `end - start < 90` or `end <= start + 90`."""
        for node in ast.walk(parsed(self.require)):
            if isinstance(node, ast.Compare):
                sides = [node.left, *node.comparators]
                for left, op, right in zip(sides, node.ops, sides[1:], strict=False):
                    nodes = [*ast.walk(left), *ast.walk(right)]
                    found = sorted({k for n in nodes if (k := self.reader.place(n)) is not None})
                    if len(found) == 2 and isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                        yield found[0], found[1]

    def thresholds(self) -> Iterator[tuple[int, float]]:
        """Each column of numbers, with a value up to which it falls on one side of a comparison."""
        trees = map(parsed, filter(None, (self.when, self.require)))
        for node in (n for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Compare)):
            for left, op, right in zip([node.left, *node.comparators], node.ops, node.comparators):  # noqa: B905
                for name, other, strict in ((left, right, ast.Lt), (right, left, ast.Gt)):
                    if (k := self.reader.number(name)) is None:
                        continue
                    try:
                        point = float(ast.literal_eval(other))
                    except (ValueError, TypeError):
                        continue
                    below = isinstance(op, (strict, ast.GtE if strict is ast.Lt else ast.LtE))
                    if below or isinstance(op, ast.Eq | ast.NotEq):
                        yield k, math.nextafter(point, -math.inf)
                    if not below:
                        yield k, point

    def forbidden(self, variables: Sequence[Variable], rng: Generator) -> Flags | None:
        """The cells of its columns' codes in which no values tried obeyed it."""
        shape = [variables[k].size for k in self.columns]
        exact = all(variables[k].reach is None for k in self.columns)
        if math.prod(shape) > _MOST_CELLS or (self.equation() and not exact):
            return None
        cells = np.tile(np.indices(shape).reshape(len(shape), -1), 1 if exact else _TRIES)
        values = {
            k: variables[k].draw(own, rng) for k, own in zip(self.columns, cells, strict=True)
        }
        return np.asarray(self.breaks(values).reshape(-1, *shape).all(axis=0))


def read_rules(
    given: Sequence[dict[str, str] | str], real: Real, reader: Reader, warnings: list[str]
) -> list[Rule]:
    """The rules, each checked and tried on the real rows."""
    if not given:
        return []
    table = reader.table(dict(enumerate(real.rows.values)))
    table, rules, faults = attrs.evolve(table, name="the data to synthesize"), [], Faults()
    for entry in given:
        texts = {"require": entry} if isinstance(entry, str) else entry
        with faults:
            rule = _rule(texts.get("when"), texts["require"], real, reader)
            rules.append(_tried(rule, table, real.people, warnings))
    faults.refuse()
    return rules


def _rule(when: str | None, require: str, real: Real, reader: Reader) -> Rule:
    texts = list(filter(None, (when, require)))
    rule = Rule(when, require, reader, tuple(sorted({k for t in texts for k in reader.needs(t)})))
    gone = Table(pd.DataFrame(), "", dict.fromkeys(real.left_out))
    if lost := [name for text in texts for name in columns_in(gone, parsed(text))]:
        raise SteelyardError(
            f"the rule {rule} reads {listing(lost)}, which is left out ({real.left_out[lost[0]]}); "
            "remove the rule"
        )
    named = (name for text in texts for name in columns_in(real.table, parsed(text)))
    if unasked := [name for name in named if name not in real.order]:
        raise SteelyardError(
            f"the rule {rule} cannot hold, since the output has no column {unasked[0]!r}; add it "
            "to columns, or remove the rule"
        )
    return rule


def _tried(rule: Rule, table: Table, people: People, notes: list[str]) -> Rule:
    """With what the real rows in `table` say of it."""
    applies, holds = rule.applies(table), truth(table, rule.require)
    if not rule.columns:
        raise SteelyardError(f"the rule {rule} names no column; write one without quotes")
    notes += table.take_notes()
    if broken := int((applies & (holds == 0)).sum()):
        notes.append(
            f"the real data breaks the rule {rule} in {counted(broken, 'row')}; no synthetic "
            "row does"
        )
    undecided = people.take(applies & np.isnan(holds)).count
    return attrs.evolve(rule, blanks_pass=undecided >= people.min_count, broken=broken)
