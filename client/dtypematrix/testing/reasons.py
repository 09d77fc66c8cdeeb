"""The text of a skip of ours, which the terminal summary and `blind-spots` read back."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dtypematrix.answers import Answer

_PATTERN = (
    r"dtypematrix: (?P<op>\S+) in (?P<dtype>\S+) is (?P<status>\w+) on (?P<device>\S+) "
    r"\((?P<framework>\S+) (?P<version>\S+), (?P<mode>forward|backward|compile); source: (?P<source>[^)]+)\)"
)


def reason_for(answer: "Answer") -> str:
    source = f"; source: {answer.evidence[0].source}" if answer.evidence else ""
    where = f"{answer.device} ({answer.framework} {answer.version}, {answer.mode}{source})"
    cause = f": {answer.reason}" if answer.reason else ""
    return f"dtypematrix: {answer.op} in {answer.dtype} is {answer.status} on {where}{cause}"


def parse_reason(text: str) -> dict[str, str] | None:
    found = re.search(_PATTERN, text)
    return found.groupdict() if found else None
