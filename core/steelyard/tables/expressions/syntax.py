"""The text of an expression as a tree."""

import ast
import re

from steelyard.errors import SteelyardError
from steelyard.tables.table import Table

_MOST_CHARACTERS = 10_000
HINT = (
    "use columns, numbers, 'text', == != < <= > >=, in, and, or, not, + - * /, min, max, missing "
    "and a if b else c"
)
CANNOT_READ = f"it cannot be read; {HINT}. Put a name with spaces in `backticks`"
UNREADABLE = (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError)


def parsed(text: str) -> ast.expr:
    """The syntax tree, in which a name in backticks is a name like any other."""
    if len(text) > _MOST_CHARACTERS:
        raise fault(text, f"it is longer than {_MOST_CHARACTERS:,} characters")
    quoted: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        quoted[key := f"_column_{len(quoted)}"] = match[1]
        return key

    source = re.sub(r"""'[^']*'|"[^"]*"|`([^`]*)`""", placeholder, " ".join(text.splitlines()))
    try:
        tree = ast.parse(source.strip(), mode="eval").body
    except UNREADABLE:
        raise fault(text, CANNOT_READ) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = quoted.get(node.id, node.id)
    return tree


def columns_in(table: Table, tree: ast.expr) -> list[str]:
    """The table's columns that an expression reads."""
    calls = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in calls]
    return list(dict.fromkeys(filter(None, map(table.find, names))))


def fault(text: str, problem: str) -> SteelyardError:
    return SteelyardError(f"in {text[:200]!r}: {problem}")
