"""dtypematrix bisect: probe one cell in several versions, and find where it changed."""

import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from dtypematrix.cli import exits
from dtypematrix.cli.faults import fault_called
from dtypematrix.cli.source_choice import source_for
from dtypematrix.cli.terminal import complain, out, plain, tell
from dtypematrix.errors import BadInput, DtypematrixError, Unavailable
from dtypematrix.faults.requests import FaultRequest
from dtypematrix.history.differences import fair_difference
from dtypematrix.names.spelling import clean, fold, mistyped
from dtypematrix.reports.format import Result
from dtypematrix.reports.samples import OTHER_SAMPLES, have_other_samples
from dtypematrix.reports.wording import listed
from dtypematrix_worker.execution.discovery import Place, find_targets
from dtypematrix_worker.suites.selection import Selection
from dtypematrix_worker.suites.sweep import Limits, sweep

# `git bisect run` passes over a commit at the first, and stops at the second.
CANNOT_BE_TESTED = 125
STOP = 128


@dataclass(frozen=True)
class BisectRequest:
    """As it was typed."""

    op: str
    dtype: str | None
    mode: str | None
    case: str | None
    framework: str | None


def cell_asked_about(asked: BisectRequest) -> BisectRequest:
    """A fault stands for its worst case."""
    if "/" not in asked.op:
        if asked.dtype is None:
            raise BadInput("Give an op and a dtype, or the address of a fault.")
        return asked
    request = FaultRequest(dtype=[asked.dtype] if asked.dtype else [], mode=asked.mode)
    with source_for(None) as source:
        fault = fault_called(asked.op, source, request)
    worst = fault.example
    tell(f'Following {worst.op} in {worst.dtype}, {worst.mode}, case "{asked.case or worst.case}".')
    return BisectRequest(worst.op, worst.dtype, worst.mode, asked.case or worst.case, fault.framework)


@contextmanager
def stopping_git(is_a_test: bool) -> Iterator[None]:
    """git would take the usual exit code of an error for a bad commit."""
    try:
        yield
    except DtypematrixError as error:
        if not is_a_test:
            raise
        complain(str(error))
        sys.exit(STOP)


@dataclass(frozen=True)
class Probed:
    version: str
    result: Result


@dataclass(frozen=True)
class Candidate:
    """An interpreter, or a version that a command installs."""

    name: str
    place: Place
    install: Sequence[str] = ()


def candidates_of(place: Place, pythons: Sequence[str], install: str | None, versions: str | None) -> list[Candidate]:
    """Oldest first, as they were given."""
    if (install is None) != (versions is None):
        raise BadInput("--install and --versions go together.")
    if install is None or versions is None:
        return [Candidate(each, replace(place, python=each)) for each in pythons] or [Candidate("this Python", place)]
    if len(pythons) > 1 or "{version}" not in install:
        raise BadInput("--install needs {version} in its command, and at most one --python for it to install into.")
    try:
        words = shlex.split(install)
    except ValueError as error:
        raise BadInput(f"--install is not a command: {error}.") from None
    names = versions.replace(",", " ").split()
    if len(names) < 2:
        raise BadInput("Give two --versions or more, oldest first.")
    python = next(iter(pythons), place.python)

    def candidate(version: str) -> Candidate:
        its_place = replace(place, python=python and python.replace("{version}", version))
        return Candidate(version, its_place, [word.replace("{version}", version) for word in words])

    return [*map(candidate, names)]


def _probed(selection: Selection, limits: Limits, candidate: Candidate) -> Probed | None:
    """None if it could not be installed or probed."""
    try:
        if candidate.install and subprocess.run(candidate.install, stdout=sys.stderr).returncode:
            raise Unavailable(f"{shlex.join(candidate.install)} failed.")
        report = sweep(find_targets(candidate.place)[0], selection, limits)
    except Unavailable as error:
        tell(f"{candidate.name} is passed over: {error}")
        return None
    if len(report.results) != 1:
        raise BadInput(f"Name one op of: {', '.join(each.op for each in report.results)}.")
    return Probed(f"{report.environment.framework} {report.environment.version}", report.results[0])


def _case_called(typed: str, results: Sequence[Result]) -> str:
    spellings = {fold(clean(case.name)): case.name for each in results for case in each.cases}
    is_listed_nowhere = not spellings or all(each.status == "unsupported" for each in results)
    if fold(clean(typed)) not in spellings and not is_listed_nowhere:
        raise mistyped("case", typed, clean(typed), spellings)
    return spellings.get(fold(clean(typed)), typed)


def _standing(result: Result, cases: Sequence[str]) -> str | None:
    """What is compared between versions, in words. None if the result does not tell."""
    if result.status == "unknown":
        return None
    if not cases or result.status == "unsupported":
        return result.status
    # An error that was small and has grown is a change too.
    statuses: dict[str, str] = {each.name: each.status for each in result.cases if each.status != "unknown"}
    statuses |= {each.name: f"{each.status} ({each.severity})" for each in result.caveats}
    if not set(cases) <= statuses.keys():
        return None
    return "; ".join(f"{name}: {statuses[name]}" for name in cases)


def _reason(result: Result, cases: Sequence[str]) -> str | None:
    reasons = (each.reason for each in [*result.caveats, *result.cases] if each.name in cases)
    return next(filter(None, reasons), result.reason)


def _is_good(probed: Probed | None, case: str | None) -> bool | None:
    """None if that is not known."""
    if probed is None or probed.result.status == "unknown":
        return None
    result = probed.result
    if case is None:
        return result.status == "supported" and not result.serious_caveats
    name = _case_called(case, [result])
    standing = _standing(result, [name])
    return None if standing is None else standing == f"{name}: supported"


def _test_one(probed: Probed | None, case: str | None) -> int:
    is_good = _is_good(probed, case)
    if probed is None or is_good is None:
        out.print(plain("cannot tell" + (f": {probed.result.reason or 'the case was not judged'}" if probed else "")))
        return CANNOT_BE_TESTED
    result = probed.result
    cases = [_case_called(case, [result])] if case else [each.name for each in result.serious_caveats]
    why = "" if is_good else f". {_reason(result, cases)}"
    out.print(plain(f"{'good' if is_good else 'bad'}: {probed.version}: {_standing(result, cases)}{why}"))
    return exits.SUCCESS if is_good else exits.NO


def _cases_to_follow(first: Result, last: Result, case: str | None) -> list[str]:
    """Empty if the status is to be followed."""
    if case:
        return [_case_called(case, [first, last])]
    difference = fair_difference(first, last)
    is_about_cases = difference is not None and difference.kind != "behaviour" and first.status == last.status
    return list(difference.cases) if difference and is_about_cases else []


def _is_blamed_on_the_probe(first: Result, last: Result) -> bool:
    difference = fair_difference(first, last)
    return difference is None or difference.kind == "probe_changed"


def _search(candidates: Sequence[Candidate], probe: Callable[[Candidate], Probed | None], case: str | None) -> int:
    first, last = probe(candidates[0]), probe(candidates[-1])
    if first is None or last is None:
        raise Unavailable("The first and the last version must both be probed.")
    cases = _cases_to_follow(first.result, last.result, case)
    before, after = _standing(first.result, cases), _standing(last.result, cases)
    tell(f"{first.version}: {before or 'unknown'}\n{last.version}: {after or 'unknown'}")
    if before is None or after is None or before == after:
        out.print(plain(f"No change is seen between {first.version} and {last.version}."))
        return exits.UNKNOWN

    between = list(candidates[1:-1])
    passed_over: list[Candidate] = []
    low, high = 0, len(candidates) - 1
    while between:
        middle = between[len(between) // 2]
        probed = probe(middle)
        standing = probed and _standing(probed.result, cases)
        if probed is None or standing is None:
            passed_over.append(middle)
        else:
            tell(f"{probed.version}: {standing}")
            if standing == before:
                low, first = candidates.index(middle), probed
            else:
                high, last = candidates.index(middle), probed
        between = [each for each in candidates[low + 1 : high] if each not in passed_over]

    out.print(plain(f"It changed in {last.version}, after {first.version}."))
    out.print(plain(f"  was: {before}\n  now: {_standing(last.result, cases)}"))
    if reason := _reason(last.result, cases) or _reason(first.result, cases):
        out.print(plain(f"  {reason}"))
    if have_other_samples(first.result, last.result) and _is_blamed_on_the_probe(first.result, last.result):
        out.print(plain(f"{OTHER_SAMPLES} Run the script of `dtypematrix repro` in both to be sure."))
    if untested := [each.name for each in candidates[low + 1 : high]]:
        out.print(plain(f"It may have changed in {listed(untested)}, which could not be tested."))
    if _standing(last.result, cases) != after:
        out.print(plain(f"It changed again later, to: {after}"))
    return exits.SUCCESS


def bisect(selection: Selection, case: str | None, candidates: Sequence[Candidate], limits: Limits) -> int:
    """Return the exit code. With one candidate it is that of a test for `git bisect run`."""
    probe = partial(_probed, selection, limits)
    return _test_one(probe(candidates[0]), case) if len(candidates) == 1 else _search(candidates, probe, case)
