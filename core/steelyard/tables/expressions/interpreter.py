"""Walking an expression's tree. What is not listed here is refused."""

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from steelyard.numerics import Floats
from steelyard.tables.expressions.comparing import equal, ordered
from steelyard.tables.expressions.operands import Column, Operands
from steelyard.tables.expressions.syntax import CANNOT_READ, HINT, UNREADABLE, parsed

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
_ORDER: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Interpreter(Operands):
    def run(self, part: ast.expr | None = None) -> tuple[Any, bool]:
        """The value, and whether it is a condition."""
        node = part or parsed(self.text)
        try:
            with np.errstate(all="ignore"):
                value = self.value(node)
        except UNREADABLE:
            raise self.fault(CANNOT_READ) from None
        asks = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "missing"
        negates = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
        return value, asks or negates or isinstance(node, ast.Compare | ast.BoolOp)

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Constant(int(number) | float(number)):
                return np.float64(number)
            case ast.Name(word) if word in ("true", "false") and not self.table.find(word):
                return np.float64(word == "true")
            case ast.Name(name):
                return Column(self.table.column(name))
            case ast.UnaryOp(ast.USub(), operand):
                return -self.number(self.value(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return 1 - self.condition(self.value(operand))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                sides = self.value(left), self.value(right)
                numbers = self.pair(*sides) if isinstance(op, ast.Sub) else map(self.number, sides)
                found = _ARITHMETIC[type(op)](*numbers)
                return np.where(np.isfinite(found), found, np.nan)
            case ast.BoolOp(op, values):
                return _joined(
                    [self.condition(self.value(v)) for v in values], isinstance(op, ast.Or)
                )
            case ast.Compare(left, ops, rest):
                pairs = zip([left, *rest], ops, rest, strict=False)
                return _joined([self.compare(self.value(a), op, b) for a, op, b in pairs], False)
            case ast.IfExp(test, body, other):
                return self.choice(
                    self.condition(self.value(test)), self.value(body), self.value(other)
                )
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as values, []):
                amounts = (self.number(self.value(value)) for value in values)
                return functools.reduce(np.minimum if name == "min" else np.maximum, amounts)
            case ast.Call(ast.Name("missing"), [ast.Name() as name], []):
                return 1.0 * self.blanks(self.value(name).name)
        raise self.fault(f"{ast.unparse(node)[:60]!r} is not allowed; {HINT}")

    def choice(self, test: Floats, yes: Any, no: Any) -> Any:
        if self.is_text(yes) or self.is_text(no):
            return np.where(test == 1, self.words(yes), np.where(test == 0, self.words(no), None))
        return np.where(test == 1, self.number(yes), np.where(test == 0, self.number(no), np.nan))

    def compare(self, left: Any, op: ast.cmpop, node: ast.expr) -> Floats:
        if isinstance(op, ast.In | ast.NotIn):
            if not (isinstance(node, ast.List | ast.Tuple | ast.Set) and node.elts):
                raise self.fault("in needs a list, as in region in ['North', 'East']")
            found = _joined([equal(self, left, self.value(item)) for item in node.elts], True)
            return found if isinstance(op, ast.In) else 1 - found
        right = self.value(node)
        if isinstance(op, ast.Eq | ast.NotEq):
            same = equal(self, left, right)
            return same if isinstance(op, ast.Eq) else 1 - same
        if type(op) not in _ORDER:
            raise self.fault("is does not compare; use == or missing(column)")
        return ordered(self, left, _ORDER[type(op)], right)


def _joined(conditions: list[Floats], either: bool) -> Floats:
    """`or` if `either`, else `and`."""
    deciding = float(either)
    decided = functools.reduce(np.logical_or, (values == deciding for values in conditions))
    blank = functools.reduce(np.logical_or, map(np.isnan, conditions))
    return np.where(decided, deciding, np.where(blank, np.nan, 1 - deciding))
