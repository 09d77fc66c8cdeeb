"""What differs between two results of one cell, and which of the differences is the one to tell."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from dtypematrix.answering.measurements import Measurement
from dtypematrix.reports.format import CaseResult, Result
from dtypematrix.reports.rating import is_plainly_wrong
from dtypematrix.reports.samples import OTHER_SAMPLES, have_other_samples, without_drawn_cases
from dtypematrix.reports.statuses import WORKING, Status, Verdict
from dtypematrix.reports.wording import sentences

# `cases_differ` appears only in a diff: the statuses differ, though no case that both sides have does.
Kind = Literal[
    "regression",
    "fix",
    "removed",
    "added",
    "behaviour",
    "flaky",
    "build_differs",
    "model_differs",
    "probe_changed",
    "cases_differ",
]
KINDS: tuple[Kind, ...] = get_args(Kind)

_BEST_FIRST = ("supported", "fallback", "partial", "unsupported", "incorrect", "crash")
_FAULTS = ("incorrect", "crash")


class ChangeInResult(NamedTuple):
    kind: Kind
    cases: Sequence[str] = ()
    reason: str | None = None
    minor: bool = False
    serious: bool = False
    only_in: str | None = None


def _falls(before: Verdict, after: Verdict) -> bool:
    # A dry run's acceptance is better than a refusal, and cannot be ranked beside a verdict on values.
    if before == "accepted":
        return after in ("partial", "unsupported")
    if "unknown" in (before, after) or after == "accepted":
        return False
    return _BEST_FIRST.index(after) > _BEST_FIRST.index(before)


def have_other_statuses(first: Result, second: Result) -> bool:
    """What a dry run accepted may well be supported."""
    verdicts = {first.verdict, second.verdict}
    return len(verdicts) > 1 and verdicts != {"accepted", "supported"}


def _judged_cases(result: Result) -> dict[str, CaseResult]:
    return {case.name: case for case in result.cases if case.status != "unknown"}


def _ordinary_cases(result: Result, *statuses: Verdict) -> set[str]:
    return {case.name for case in result.cases if case.kind == "ordinary" and case.verdict in statuses}


def _lists_edge_cases(result: Result) -> bool:
    return any(case.kind == "edge" for case in result.cases)


def _case_fell(before: CaseResult, after: CaseResult) -> bool:
    if after.kind != "ordinary":
        return False
    # An edge case that has become ordinary may well be refused, but it may not be wrong.
    is_comparable = before.kind == "ordinary" or after.status in _FAULTS
    return is_comparable and _falls(before.verdict, after.verdict)


def _worsened(before: Result, after: Result) -> ChangeInResult | None:
    """The ordinary cases that both results have, and that fell. If either lists no cases, the statuses are compared."""
    if not before.cases or not after.cases:
        if _falls(before.verdict, after.verdict):
            return ChangeInResult("regression", reason=after.reason)
        return None
    earlier = {case.name: case for case in before.cases}
    fallen = [case for case in after.cases if case.name in earlier and _case_fell(earlier[case.name], case)]
    if not fallen:
        return None
    return ChangeInResult("regression", [case.name for case in fallen], fallen[0].reason or after.reason)


def _removed(before: Result, after: Result) -> ChangeInResult | None:
    """Something worked, and now nothing runs. A version that removes an op also changes or drops its cases."""
    something_worked = before.verdict in (*WORKING, "accepted") or _ordinary_cases(before, *WORKING, "accepted")
    if after.status != "unsupported" or not something_worked:
        return None
    refused = _ordinary_cases(after, "unsupported")
    if refused and refused <= _ordinary_cases(before, "unsupported"):
        return None  # Nothing more is refused. The cases that worked are no longer tried.
    return ChangeInResult("regression", reason=after.reason)


def _added_caveats(before: Result, after: Result) -> list[CaseResult]:
    """The caveats that `before` was tried for and did not have, or had as minor ones that are now serious."""
    had = {caveat.name: caveat for caveat in before.caveats}
    tried = _judged_cases(before)
    listed = {case.name for case in after.cases}
    added = []
    for caveat in after.caveats:
        if caveat.name in had:
            # An excuse is for the first wrong element, and says nothing of the others.
            was_slight = had[caveat.name].severity == "minor" and not is_plainly_wrong(had[caveat.name])
            is_added = was_slight and caveat.severity == "serious"
        elif caveat.name in listed or _lists_edge_cases(before):
            is_added = caveat.name in tried
        else:
            is_added = True  # A harness that does not list what it tried can only be taken at its word.
        if is_added:
            added.append(caveat)
    return added


def _of_serious_caveats(caveats: Sequence[CaseResult]) -> ChangeInResult | None:
    serious = [caveat for caveat in caveats if caveat.severity == "serious"]
    if not serious:
        return None
    return ChangeInResult("regression", [caveat.name for caveat in serious], serious[0].reason, serious=True)


def _new_serious_caveats(before: Result, after: Result) -> ChangeInResult | None:
    return _of_serious_caveats(_added_caveats(before, after))


def _serious_caveats_where_it_was_right(before: Result, after: Result) -> ChangeInResult | None:
    """These outrank a fix elsewhere in the cell. A caveat in a case that used to be refused does not."""
    was_right = {case.name for case in before.cases if case.status in WORKING}
    return _of_serious_caveats([caveat for caveat in _added_caveats(before, after) if caveat.name in was_right])


def _new_caveats(before: Result, after: Result) -> ChangeInResult | None:
    added = _added_caveats(before, after)
    if not added:
        return None
    return ChangeInResult("regression", [caveat.name for caveat in added], added[0].reason, minor=True)


def _changed_traits(before: Result, after: Result, wording: str = "{} became {}") -> ChangeInResult | None:
    names = sorted(name for name, value in after.traits.items() if before.traits.get(name, value) != value)
    reason = "; ".join(f"{name}: {wording.format(before.traits[name], after.traits[name])}" for name in names)
    return ChangeInResult("behaviour", names, reason) if names else None


def _as_a_fix(difference: ChangeInResult | None) -> ChangeInResult | None:
    """A fix is a regression with its sides swapped."""
    return difference._replace(kind="fix") if difference else None


def _difference(before: Result, after: Result) -> ChangeInResult | None:
    """The one thing most worth knowing."""
    return (
        _worsened(before, after)
        or _removed(before, after)
        or _serious_caveats_where_it_was_right(before, after)
        or _as_a_fix(_worsened(after, before))
        or _new_serious_caveats(before, after)
        or _as_a_fix(_new_serious_caveats(after, before))
        or _new_caveats(before, after)
        or _changed_traits(before, after)
        or _as_a_fix(_new_caveats(after, before))
    )


def _with_wrong_values_unjudged(result: Result) -> Result:
    """What is left of a result if its reference is not believed: refusals, crashes and traits."""

    def unjudged(status: Status) -> Status:
        return "unknown" if status == "incorrect" else status

    remainder = {
        "status": unjudged(result.status),
        "cases": [case.model_copy(update={"status": unjudged(case.status)}) for case in result.cases],
        "caveats": [caveat for caveat in result.caveats if caveat.status != "incorrect"],
    }
    return result.model_copy(update=remainder)


def _blamed_on_the_probe(before: Result, after: Result) -> ChangeInResult | None:
    found = _difference(before, after)
    if found:
        return found._replace(kind="probe_changed", minor=False, serious=False)
    if have_other_statuses(before, after):
        return ChangeInResult("probe_changed")
    return None


def _with_a_remark(found: ChangeInResult | None, remark: str) -> ChangeInResult | None:
    return found and found._replace(reason=sentences(found.reason, remark))


def _difference_of_one_probe(before: Result, after: Result) -> ChangeInResult | None:
    # A result in which nothing ran has no reference.
    if before.reference == after.reference or None in (before.reference, after.reference):
        return _difference(before, after)
    remark = f"The reference changed from '{before.reference}' to '{after.reference}'."
    found = _difference(_with_wrong_values_unjudged(before), _with_wrong_values_unjudged(after))
    return found or _with_a_remark(_blamed_on_the_probe(before, after), remark)


def fair_difference(before: Result, after: Result) -> ChangeInResult | None:
    """A framework is blamed only for what was checked in the same way on both sides."""
    if before.probe != after.probe:
        return _blamed_on_the_probe(before, after)
    found = _difference_of_one_probe(before, after)
    if found is None or not have_other_samples(before, after):
        return found
    in_like_cases = _difference_of_one_probe(without_drawn_cases(before), without_drawn_cases(after))
    return in_like_cases or _with_a_remark(_blamed_on_the_probe(before, after), OTHER_SAMPLES)


def between_frameworks(first: Measurement, second: Measurement) -> ChangeInResult | None:
    """Neither is an earlier state of the other, and their cases differ, so nothing is a regression or a fix."""
    for one, other in ((first, second), (second, first)):
        if one.result.status in WORKING and other.result.status == "unsupported":
            return ChangeInResult("cases_differ", reason=other.result.reason, only_in=one.origin.framework)
    if have_other_statuses(first.result, second.result):
        worse = second if _falls(first.result.verdict, second.result.verdict) else first
        return ChangeInResult("cases_differ", reason=worse.result.reason)
    return _changed_traits(first.result, second.result, "{} in the first, {} in the second")
