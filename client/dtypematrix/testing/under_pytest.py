"""Acting on an answer while pytest runs a test. The plugin loads this in every test run, so it imports little."""

from typing import TYPE_CHECKING

import pytest

from dtypematrix.testing.reasons import reason_for

if TYPE_CHECKING:
    from dtypematrix.answers import Answer
    from dtypematrix.testing.expectations import Expectation

EXPECTATIONS = pytest.StashKey[list["Expectation"]]()
# The answer to each of a test's requirements.
ANSWERS = pytest.StashKey[list["Answer"]]()


def act_on(answer: "Answer", item: pytest.Item) -> None:
    __tracebackhide__ = True
    from dtypematrix.testing.expectations import MAY_FAIL, Expectation

    item.stash.setdefault(ANSWERS, []).append(answer)
    strict = answer.status == "unsupported" and item.config.getoption("dtypematrix_strict")
    if answer.action == "skip" and not strict:
        raise pytest.skip.Exception(reason_for(answer), _use_item_location=True)
    if strict or answer.status in MAY_FAIL:
        item.stash.setdefault(EXPECTATIONS, []).append(Expectation(answer, strict))
