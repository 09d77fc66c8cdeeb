"""What the page of one cell says beyond the answer itself."""

import json
import shlex
from dataclasses import dataclass, replace

from dtypematrix.answers import Answer
from dtypematrix.measurements import Measurement, combined_status, deciding, known
from dtypematrix.questions import Question, Scope
from dtypematrix.statuses import AnswerStatus
from dtypematrix_server.support.matrix import MAX_VERSIONS

_VERDICTS: dict[AnswerStatus, str] = {
    "supported": "{cell} works on {where}",
    "partial": "{cell} works in some forms of call and is refused in others on {where}",
    "fallback": "{cell} gives right results on {where}, but runs on the CPU instead",
    "unsupported": "{cell} is not supported on {where}",
    "incorrect": "{cell} runs on {where}, but gives wrong results",
    "crash": "{cell} crashes or hangs on {where}",
    "varies": "{cell} differs from one environment to another on {where}",
    "unknown": "It is not known whether {cell} works on {where}",
}


def question_of(answer: Answer) -> Question:
    return Question(
        answer.op, answer.dtype, Scope(answer.framework, answer.version, answer.device, answer.mode), answer.case
    )


def verdict(answer: Answer) -> str:
    cell = {"forward": "{}", "backward": "the gradient of {}", "compile": "compiled {}"}[answer.mode].format(answer.op)
    cell += f" in {answer.dtype}" + (f" ({answer.case})" if answer.case else "")
    devices = ", ".join(answer.measured_on) or answer.device or "any device"
    where = f"{devices} with {answer.framework} {answer.version or ''}".strip()
    count = len(answer.caveats)
    return (
        _VERDICTS[answer.status].format(cell=cell, where=where)
        + f", with {count} caveat{'s' * (count > 1)}" * bool(count)
        + "."
    )


def lines_to_copy(answer: Answer, site: str) -> dict[str, str]:
    # A badge or a CI check should follow the newest version.
    timeless = replace(question := question_of(answer), scope=replace(question.scope, version=None)).query_string()
    unusual = {"framework": answer.framework} if answer.framework != "torch" else {}
    unusual |= {"mode": answer.mode} if answer.mode != "forward" else {}
    failing = [
        case for case in [*answer.cases, *answer.caveats] if case.status != "supported" and case.kind == "ordinary"
    ]
    lines = {}
    if case := next(iter([*failing, *answer.caveats, *answer.cases]), None):
        options = [f"--{name}={value}" for name, value in unusual.items()]
        lines["Repeat it"] = shlex.join(
            ["dtypematrix", "repro", answer.op, answer.dtype, "--case", case.name, *options]
        )
    arguments = [
        json.dumps(answer.op),
        *(f"{k}={json.dumps(v)}" for k, v in {"dtype": answer.dtype, **unusual}.items()),
    ]
    return lines | {
        "Ask for it": shlex.join(["curl", f"{site}/support?{timeless}"]),
        "Guard a test": f"@requires({', '.join(arguments)})",
        "Badge": f"[![dtypematrix]({site}/badge.svg?{timeless})]({site}/ui/cell?{timeless})",
    }


@dataclass(frozen=True)
class Picture:
    """Statuses by device and version."""

    versions: list[str]
    rows: dict[str, list[AnswerStatus | None]]


def picture(measurements: list[Measurement], scope: Scope) -> Picture:
    measured = known(measurements)
    versions = [str(each) for each in sorted({each.version for each in measured})[-MAX_VERSIONS:]]

    def status(device: str, version: str) -> AnswerStatus | None:
        chosen = deciding(measured, replace(scope, device=device, version=version))
        return combined_status(chosen) if chosen else None

    devices = sorted({each.origin.device.model for each in measured})
    return Picture(versions, {device: [status(device, version) for version in versions] for device in devices})
