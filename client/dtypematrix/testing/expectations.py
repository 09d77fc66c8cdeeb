"""Failures that the measurements foretell, and how plain unittest is told of them."""

import unittest
from dataclasses import dataclass
from typing import Any

from dtypematrix.answers import Answer
from dtypematrix.refusals import NO_KERNEL
from dtypematrix.testing.reasons import reason_for

# The statuses under which a test runs, and its failure may be expected.
MAY_FAIL = ("incorrect", "partial")


@dataclass(frozen=True)
class Expectation:
    answer: Answer
    # A pass fails the test.
    strict: bool = False

    @property
    def reason(self) -> str:
        return reason_for(self.answer)

    def covers(self, error: BaseException | None) -> bool:
        if self.answer.status != "partial":
            return True
        # Only a refusal: a real bug must still fail the test.
        if isinstance(error, AssertionError):
            return False
        message = " ".join(str(error).split())
        return bool(NO_KERNEL.search(message)) or message.startswith(self._recorded_refusals())

    def _recorded_refusals(self) -> tuple[str, ...]:
        """The framework's messages in the refused cases, without the exception's name that comes before each."""
        reasons = [case.reason or "" for case in self.answer.cases if case.status == "unsupported"]
        messages = [reason.partition(": ")[2] for reason in reasons]
        return tuple(message for message in messages if message)


class _ExpectingResult:
    """Stands in for a unittest result for the rest of one test. unittest cannot be told of an expected failure late."""

    def __init__(self, result: unittest.TestResult, expectation: Expectation) -> None:
        self._result = result
        self._expectation = expectation

    def __getattr__(self, name: str) -> Any:
        return getattr(self._result, name)

    def _add(self, name: str, test: unittest.TestCase, error: Any, *between: Any) -> None:
        if error is not None and self._expectation.covers(error[1]):
            self._result.addExpectedFailure(test, error)
        else:
            getattr(self._result, name)(test, *between, error)

    def addError(self, test: unittest.TestCase, error: Any) -> None:
        self._add("addError", test, error)

    def addFailure(self, test: unittest.TestCase, error: Any) -> None:
        self._add("addFailure", test, error)

    def addSubTest(self, test: unittest.TestCase, subtest: Any, error: Any) -> None:
        self._add("addSubTest", test, error, subtest)


def expect_under_unittest(test: unittest.TestCase, expectation: Expectation) -> None:
    outcome = getattr(test, "_outcome", None)
    if outcome is not None and outcome.result is not None:
        outcome.result = _ExpectingResult(outcome.result, expectation)
