"""What a result owes to the settings that it was measured under, and cannot claim on a backend that is not built in."""

from dataclasses import replace

from dtypematrix.reports.corrections import corrected
from dtypematrix.reports.format import HIDDEN_FALLBACKS, Result
from dtypematrix.reports.statuses import WORKING
from dtypematrix_worker.execution.attempts import CaseTrier
from dtypematrix_worker.execution.supervisor import Runner
from dtypematrix_worker.ops import RECORDS
from dtypematrix_worker.runner.judge.defaults import loose_default_for
from dtypematrix_worker.runner.judge.findings import Finding
from dtypematrix_worker.runner.loaded_backends import backend_named
from dtypematrix_worker.runner.variations.kinds import LONG_KINDS
from dtypematrix_worker.sources.trials import findings_for, planned_trials

_ONLY_COPYING = replace(RECORDS["clone"], calls={"torch": "x"})


def _copied_there_and_back(dtype: str, trier: CaseTrier) -> Finding:
    plainest = planned_trials(_ONLY_COPYING, dtype, "torch", "forward")[:1]
    (finding,) = findings_for(trier, plainest)
    return finding


def _blaming_any_bad_copy(result: Result, trier: CaseTrier) -> Result:
    """Every value that we check has been copied twice. `to` makes those copies, and `cast` is its cell."""
    is_a_cast_that_ran = result.op == "cast" and result.status in ("supported", "partial", "fallback")
    if result.status != "incorrect" and not is_a_cast_that_ran:
        return result
    copy = _copied_there_and_back(result.dtype, trier)
    if copy.status != "incorrect":
        return result
    reason = f"a {result.dtype} tensor changes when it is only copied to the device and back: {copy.reason}"
    if result.op == "cast":
        return result.model_copy(update={"status": "incorrect", "reason": reason, "plainest_call_works": None})
    cell = result.model_dump(include={"op", "dtype", "mode", "probe"})
    return Result(**cell, status="unknown", reason=f"its values cannot be judged, because {reason}")


def _with_traits(result: Result, traits: dict[str, str]) -> Result:
    return result.model_copy(update={"traits": dict(sorted((result.traits | traits).items()))})


def _with_its_settings(result: Result, runner: Runner) -> Result:
    default = loose_default_for(result.op, result.dtype, runner.opened.loose_defaults)
    if default and result.status in WORKING:
        result = _with_traits(result, {"precision": default.precision})
    threads = runner.opened.identity.details.get("threads")
    if threads and any(each.name in LONG_KINDS for each in result.caveats):
        result = _with_traits(result, {"threads": threads})
    return corrected(runner.host.framework, result)


def with_any_doubt(result: Result, trier: CaseTrier) -> Result:
    result = _with_its_settings(result, trier.runner)
    backend = backend_named(trier.runner.opened.identity.backend)
    if backend.is_built_in:
        return result
    result = _blaming_any_bad_copy(result, trier)
    if result.status in ("supported", "partial") and not backend.reveals_fallbacks:
        return _with_traits(result, HIDDEN_FALLBACKS)
    return result
