"""The contract of the five interfaces, for a method's own tests and for `steelyard check`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from steelyard.errors import SteelyardError
from steelyard.testing.checks import CHECKS, UNCONDITIONAL, BrokenError, Check
from steelyard.testing.subject import Subject

__all__ = ["BrokenError", "check_method", "parametrize_with_checks", "verdicts"]


class Verdict(NamedTuple):
    check: str
    passed: bool
    remark: str


def _verdict(check: Check, subject: Subject) -> Verdict:
    title = check.__name__.replace("_", " ")
    if check not in UNCONDITIONAL and not subject.passed:
        return Verdict(title, False, "it could not be tried, as the method gave no answer")
    try:
        return Verdict(title, True, check(subject) or "")
    except (BrokenError, SteelyardError) as error:
        return Verdict(title, False, str(error))


def verdicts(method: Any, **options: Any) -> Iterator[Verdict]:
    """Run every check on a method, given by name, as a class or as an object."""
    subject = Subject.of(method, options)
    return (_verdict(check, subject) for check in CHECKS[subject.kind.interface or ""])


def check_method(method: Any, **options: Any) -> None:
    """Raise `BrokenError`, an AssertionError, with every check that the method fails."""
    if faults := [f"{v.check}: {v.remark}" for v in verdicts(method, **options) if not v.passed]:
        raise BrokenError("\n".join(faults))


def parametrize_with_checks(*methods: Any) -> Any:
    """A pytest decorator: the test gets each `check` of each method, and calls it."""
    import pytest

    def bound(check: Check, subject: Subject) -> Any:
        def run() -> None:
            if not (verdict := _verdict(check, subject)).passed:
                raise BrokenError(verdict.remark)

        return pytest.param(run, id=f"{subject.name}-{check.__name__}")

    subjects = [Subject.of(method, {}) for method in methods]
    checks = [bound(c, s) for s in subjects for c in CHECKS[s.kind.interface or ""]]
    return pytest.mark.parametrize("check", checks)
