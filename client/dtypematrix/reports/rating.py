"""Which caveats are serious. A probe knows whether a result is plainly wrong, but not whether anyone should act."""

import math

from dtypematrix.names.dtype_layouts import FLOAT_LAYOUTS
from dtypematrix.reports.format import MAX_TEXT_LENGTH, CaseResult, Result
from dtypematrix.reports.inputs import magnitudes_in, number_in, size_of
from dtypematrix.reports.wording import sentences

# A healthy model has no input beyond this or its inverse, and no result beyond its square. Masks of -1e9 are within it.
FAR = 1e15
_NEAR_THE_END_OF_INT32 = 2**31 - 2
# In these cases each result hangs on one input, so a tiny one is what goes wrong.
_ELEMENTWISE_CASES = ("extremes", "every input", "every pair", "many values")
_IS_FAR = "No healthy model has such numbers"
_TORCH_ON_EXTREMES = (
    "torch documents that a step may overflow for inputs near a dtype's largest value: "
    "https://pytorch.org/docs/stable/notes/numerical_accuracy.html#extremal-values"
)


def _is_far(caveat: CaseResult, dtype: str) -> bool:
    magnitudes = magnitudes_in(caveat.input, dtype)
    largest = max(magnitudes, default=0)
    if FAR**2 < size_of(number_in(caveat.expected) or 0) < math.inf:
        return True
    if "int" in dtype:
        # Times in nanoseconds are beyond FAR, and programs do have those.
        return "extremes" in caveat.name and largest >= _NEAR_THE_END_OF_INT32
    is_tiny = caveat.name in _ELEMENTWISE_CASES and any(0 < each < 1 / FAR for each in magnitudes)
    return largest > FAR or is_tiny


def _is_near_the_end_of_its_dtype(caveat: CaseResult, dtype: str) -> bool:
    layout = FLOAT_LAYOUTS.get("float16" if dtype == "complex32" else dtype)
    # A sum of four such values overflows. One past the end is of a wider dtype, as a loss scale of 65,536 is.
    return layout is not None and layout.max / 4 <= max(magnitudes_in(caveat.input, dtype), default=0) <= layout.max


def _excuse(caveat: CaseResult, dtype: str, framework: str) -> str | None:
    if caveat.severity != "serious" or caveat.status != "incorrect":
        return None
    if _is_far(caveat, dtype):
        return _IS_FAR
    observed = number_in(caveat.observed)
    has_overflowed = observed is not None and not 0 < size_of(observed) < math.inf
    if framework == "torch" and has_overflowed and _is_near_the_end_of_its_dtype(caveat, dtype):
        return _TORCH_ON_EXTREMES
    return None


def _as_the_probe_found_it(caveat: CaseResult) -> CaseResult:
    """A report holds the rating of the code that wrote it, which may have excused more than this does."""
    for excuse in (_IS_FAR, _TORCH_ON_EXTREMES):
        if caveat.reason and caveat.reason.endswith(excuse):
            reason = caveat.reason.removesuffix(excuse).rstrip(". ")
            return caveat.model_copy(update={"severity": "serious", "reason": reason})
    return caveat


def is_plainly_wrong(caveat: CaseResult) -> bool:
    """Whether it is serious, or would be but for an excuse."""
    return _as_the_probe_found_it(caveat).severity == "serious"


def _rated_caveat(stored: CaseResult, dtype: str, framework: str) -> CaseResult:
    caveat = _as_the_probe_found_it(stored)
    excuse = _excuse(caveat, dtype, framework)
    if excuse is None:
        return caveat
    if caveat is not stored:
        return stored
    reason = sentences(caveat.reason, excuse)[:MAX_TEXT_LENGTH]
    return caveat.model_copy(update={"severity": "minor", "reason": reason})


def rated(framework: str, result: Result) -> Result:
    """Whichever release measured it, a caveat stays serious only if a model may meet it and no manual excuses it."""
    if not result.caveats:
        return result
    caveats = [_rated_caveat(each, result.dtype, framework) for each in result.caveats]
    is_unchanged = all(new is old for new, old in zip(caveats, result.caveats, strict=True))
    return result if is_unchanged else result.model_copy(update={"caveats": caveats})
