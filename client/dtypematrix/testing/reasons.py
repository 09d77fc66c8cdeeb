"""The reason that our skips and expected failures give.

Only its text survives into a JUnit file, from any test runner, so its beginning is a format that every release reads.
What follows the closing bracket is for people.
"""

import re
from typing import TYPE_CHECKING, NamedTuple

from dtypematrix.wording import with_serious_caveats

if TYPE_CHECKING:
    from dtypematrix.answers import Answer

_FORMAT = (
    r"dtypematrix: (?P<op>\S+) in (?P<dtype>\S+) is (?P<status>\w+) on (?P<device>\S+) "
    r"\((?P<framework>\S+) (?P<version>\S+), (?P<mode>\w+); source: (?P<source>[^)]+)\)"
)


class CitedCell(NamedTuple):
    op: str
    dtype: str
    status: str
    device: str
    framework: str
    version: str
    mode: str
    source: str


def reason_for(answer: "Answer") -> str:
    context = f"{answer.framework} {answer.version}, {answer.mode}"
    if answer.evidence:
        context += f"; source: {answer.evidence[0].source}"
    reason = f"dtypematrix: {answer.op} in {answer.dtype} is {answer.status} on {answer.device} ({context})"
    reason = with_serious_caveats(reason, answer.serious_caveats)
    if answer.reason:
        reason += f": {answer.reason}"
    return reason


def cell_cited_in(reason: str) -> CitedCell | None:
    """None unless the reason is one of ours."""
    found = re.search(_FORMAT, reason)
    return CitedCell(**found.groupdict()) if found else None
