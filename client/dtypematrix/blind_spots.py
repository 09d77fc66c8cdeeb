"""The tests that ran on none of a project's machines, from their JUnit XML."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from dtypematrix.errors import BadInput


@dataclass(frozen=True)
class _Outcome:
    test: str
    # None if it ran, whether it passed or not.
    skipped_for: str | None
    # pytest reports a module that skipped itself as one test without a class.
    is_a_module: bool


def _skipped_for(case: ElementTree.Element) -> str | None:
    skipped = case.find("{*}skipped")
    if skipped is None:
        return "not run" if case.get("status") in ("notrun", "disabled") else None
    message, detail = skipped.get("message", ""), skipped.text or ""
    is_expected_failure = skipped.get("type") in ("pytest.xfail", "XFAIL") or message.startswith("expected failure")
    if is_expected_failure and "[NOTRUN]" not in message:
        return None
    if message == "collection skipped":
        message = detail.partition("Skipped: ")[2].removesuffix(")").strip("'\"") or message
    return " ".join((message or detail).split()) or "no reason given"


def _outcomes(path: Path) -> Iterator[_Outcome]:
    try:
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError, ValueError, LookupError) as error:
        raise BadInput(f"{path} cannot be read as JUnit XML: {error}") from None
    if root.tag.rpartition("}")[2] not in ("testsuites", "testsuite"):
        raise BadInput(f"{path} is not JUnit XML: it begins with <{root.tag}>.")
    for case in root.iterfind(".//{*}testcase"):
        owner, name = case.get("classname", ""), case.get("name", "")
        yield _Outcome(f"{owner}::{name}" if owner else name, _skipped_for(case), not owner)


def blind_spots(paths: Iterable[Path]) -> tuple[dict[str, list[str]], int]:
    """For each reason the tests that ran nowhere, most first; and the number of all tests.

    A test that machines skipped for different reasons is listed under each.
    """
    outcomes = [each for path in paths for each in _outcomes(path)]
    ran = {each.test for each in outcomes if each.skipped_for is None}
    # Every module and class that some machine collected tests from.
    owners = [each.test.partition("::")[0].split(".") for each in outcomes if not each.is_a_module]
    collected = {".".join(parts[: length + 1]) for parts in owners for length in range(len(parts))}
    by_reason = defaultdict(set)
    for each in outcomes:
        if each.skipped_for and each.test not in ran and not (each.is_a_module and each.test in collected):
            by_reason[each.skipped_for].add(each.test)
    ordered = sorted(by_reason.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    return {reason: sorted(tests) for reason, tests in ordered}, len({each.test for each in outcomes})
