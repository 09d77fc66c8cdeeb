"""Results that must not answer as they were measured, whoever measured them and whenever."""

import math
from collections.abc import Callable

from dtypematrix.names.frameworks import FRAMEWORKS
from dtypematrix.reports.format import CaseResult, Result
from dtypematrix.reports.inputs import number_in, size_of
from dtypematrix.reports.rating import rated

# The trait of a result that would be supported with a setting, which is its value.
NEEDS = "needs"
# Four roundings of 1 in float32.
_ERROR_OF_A_SUM_NEAR_ONE = 2.0**-21


def _is_wrong_by_a_rounding_of_one(result: Result) -> bool:
    wrong = [each for each in result.cases if each.kind == "ordinary" and each.status == "incorrect"]
    pairs = [(number_in(each.expected), number_in(each.observed)) for each in wrong]
    errors = [math.inf if first is None or second is None else size_of(first - second) for first, second in pairs]
    return result.dtype == "float32" and bool(errors) and all(each < _ERROR_OF_A_SUM_NEAR_ONE for each in errors)


# By op: how to tell a result that an earlier probe got wrong, and what its mistake was.
_MISTAKES: dict[str, tuple[Callable[[Result], bool], str]] = {
    "_scaled_mm_v2": (
        lambda result: result.probe == "opinfo.3",
        "it gave this dtype to the scales or the result, not the operands",
    ),
    "linear_cross_entropy.chunked": (_is_wrong_by_a_rounding_of_one, "it blamed a loss near zero for a rounding of 1"),
    "rnn": (
        lambda result: (
            (result.dtype, result.status) == ("bfloat16", "supported") and "float16" in result.traits.values()
        ),
        "it let autocast give float16 in place of this dtype",
    ),
}


def setting_needed_for(framework: str, dtype: str) -> str | None:
    """The dtype can be measured only with it, though it is off by default."""
    return FRAMEWORKS[framework].settings_for_dtypes.get(dtype) if framework in FRAMEWORKS else None


def may_be_corrected(framework: str, op: str, dtype: str) -> bool:
    """Whether its status may be. Any cell's caveats may be rated anew."""
    return op in _MISTAKES or setting_needed_for(framework, dtype) is not None


def _without_a_script_that_hides_it(case: CaseResult, dtype: str) -> CaseResult:
    """An earlier probe's script cast the result, and so passes where the dtype is what is wrong."""
    is_about_the_dtype = case.difference is not None and case.difference.kind == "dtype"
    if is_about_the_dtype and case.reproducer and f"result = result.to(torch.{dtype})\n" in case.reproducer.script:
        return case.model_copy(update={"reproducer": None})
    return case


def corrected(framework: str, result: Result) -> Result:
    is_mistaken, mistake = _MISTAKES.get(result.op, (None, None))
    if is_mistaken and is_mistaken(result):
        reason = f"An earlier probe's result does not count: {mistake}. Probe it again."
        return type(result)(
            op=result.op, dtype=result.dtype, mode=result.mode, probe=result.probe, status="unknown", reason=reason
        )
    result = rated(framework, result)
    if result.mode == "autocast" and result.status == "incorrect":
        cases = [_without_a_script_that_hides_it(each, result.dtype) for each in result.cases]
        caveats = [_without_a_script_that_hides_it(each, result.dtype) for each in result.caveats]
        result = result.model_copy(update={"cases": cases, "caveats": caveats})
    setting = setting_needed_for(framework, result.dtype)
    if setting is None or result.status != "supported":
        return result
    reason = f"It needs {setting}, which is off by default. Without it, {result.dtype} is narrowed to half its bits."
    traits = dict(sorted((result.traits | {NEEDS: setting}).items()))
    return result.model_copy(update={"status": "partial", "reason": reason, "traits": traits})
