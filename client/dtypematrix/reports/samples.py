"""Which cases of two results had the same inputs.

torch's catalogue of samples comes with each release. A case that is named after a form of call means the same in all of
them. The other cases are drawn from whatever samples there are, so a new sample can show an old fault.
"""

from dtypematrix.reports.format import CaseResult, Result

# It begins the names of the cases that the catalogue adds to an op of the core suite.
ADDED_CASE = "OpInfo: "
_PROBE_OF_THE_CATALOGUE = "opinfo."
_UNNAMED_FORMS = "other forms"
OTHER_SAMPLES = "torch's catalogue has other samples of this op, so the inputs were not the same."


def samples_of(result: Result) -> frozenset[str]:
    """The catalogue's samples, as far as the names of cases tell. Empty if it had no part in the result."""
    if (result.probe or "").startswith(_PROBE_OF_THE_CATALOGUE):
        return frozenset(case.name for case in result.cases if case.kind == "ordinary")
    return frozenset(case.name for case in result.cases if case.name.startswith(ADDED_CASE))


def have_other_samples(first: Result, second: Result) -> bool:
    samples = {samples_of(first), samples_of(second)}
    return len(samples) > 1 and all(samples)


def is_drawn_from_samples(case: CaseResult) -> bool:
    return case.kind == "edge" or case.name == _UNNAMED_FORMS


def without_drawn_cases(result: Result) -> Result:
    cases = [case for case in result.cases if not is_drawn_from_samples(case)]
    return result.model_copy(update={"cases": cases, "caveats": []})


def is_a_change_of_samples(before: Result, after: Result) -> bool:
    """Whether the catalogue's samples, and nothing that the framework does, may be why two statuses differ."""
    # An op that is refused whole has other cases too, as when a release removes it.
    if not have_other_samples(before, after) or "unsupported" in (before.status, after.status):
        return False
    earlier = {case.name: case.verdict for case in without_drawn_cases(before).cases}
    return all(earlier.get(case.name, case.verdict) == case.verdict for case in without_drawn_cases(after).cases)
