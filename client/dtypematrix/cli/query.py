"""dtypematrix query"""

from importlib.metadata import entry_points
from typing import Annotated

import typer
from rich.text import Text

from dtypematrix.answers import Answer, answer_from
from dtypematrix.cli.terminal import STYLES, err, out, plain
from dtypematrix.client import Client
from dtypematrix.errors import BadName, Unavailable
from dtypematrix.fleet import ProbeRequest
from dtypematrix.names.frameworks import resolve_framework
from dtypematrix.names.ops import framework_of_op
from dtypematrix.names.spelling import clean
from dtypematrix.questions import Question, Scope
from dtypematrix.report import Environment

_EXIT_CODES = {True: 0, False: 1, None: 3}
_LIVE_WAIT_SECONDS = 10


def _ask_live(client: Client, request: ProbeRequest) -> Answer:
    probe, told = client.request_probe(request), None
    while not probe.has_ended:
        if probe.note != told and probe.note:
            err.print(plain(probe.note))
        told, probe = probe.note, client.probe(probe.id, wait=_LIVE_WAIT_SECONDS)
    if probe.answer is None:
        raise Unavailable(f"The live probe {probe.state}: {probe.note}")
    return probe.answer


def _ask(client: Client, request: ProbeRequest, live: bool) -> Answer:
    return _ask_live(client, request) if live else client.support(**request.model_dump())


def _ask_about_this_machine(client: Client, request: ProbeRequest, live: bool) -> Answer:
    (entry,) = entry_points(group="dtypematrix.local", name="environment")
    framework = resolve_framework(request.framework or framework_of_op(request.op or "") or "torch")
    local: Environment = entry.load()(framework)
    request = request.model_copy(update={"device": local.device.model, "version": request.version or local.version})
    try:
        return _ask(client, request, live)
    except BadName:
        # A model that the server has never heard of is no typo. If another name was one, this raises again.
        wider = _ask(client, request.model_copy(update={"device": local.backend}), live=False)
        scope = Scope(wider.framework, wider.version, local.device.model, wider.mode)
        return answer_from(Question(wider.op, wider.dtype, scope, wider.case), [], site=client.url)


def _show(answer: Answer) -> None:
    where = f"{answer.device}, {answer.framework} {answer.version or '(any version)'}, {answer.mode}"
    out.print(
        Text.assemble((answer.status, STYLES[answer.status]), plain(f": {answer.op} in {answer.dtype} on {where}"))
    )
    lines = [answer.reason, answer.blocked_by and f"blocked by: {answer.blocked_by}"]
    lines.append(answer.since and f"{answer.status} since {answer.since}")
    lines += [f"caveat, {each.name}: {each.reason or each.status}" for each in answer.caveats]
    lines += [f"{name}: {value}" for name, value in answer.traits.items()]
    lines += [
        f"evidence: {each.status} on {each.device} ({each.device_name}), {each.version}, "
        f"{each.date:%Y-%m-%d}, run {each.run}"
        for each in answer.evidence
    ]
    lines += [
        f"note: {hint.text} {hint.url}" if hint.text else f"nearby: {hint.status} on {hint.device} in {hint.version}"
        for hint in answer.related
    ]
    lines.append(answer.command and f"to measure it, run on such a machine: {answer.command}")
    for line in filter(None, [*lines, answer.url]):
        out.print(plain(f"  {line}"))


def query(
    op: str,
    dtype: str,
    device: Annotated[str, typer.Argument(help="A model, an architecture, a backend, or `local`.")],
    framework: Annotated[str | None, typer.Option(help="Default: the op's prefix, else torch.")] = None,
    version: Annotated[str | None, typer.Option(help="2.13.0, or a series like 2.8. Default: newest.")] = None,
    mode: Annotated[str, typer.Option(help="forward, backward or compile.")] = "forward",
    case: Annotated[str | None, typer.Option(help="Ask about one case of the cell.")] = None,
    live: Annotated[bool, typer.Option("--live", help="Have a worker measure it now. Needs the probe scope.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole answer as JSON.")] = False,
    action: Annotated[bool, typer.Option("--action", help="Print run, skip or xfail, and exit 0.")] = False,
) -> None:
    """Ask the server about one cell.

    Exits 0 if supported, 1 if not, 2 for a bad question, 3 if unknown, and 4 if it could not ask.
    """
    request = ProbeRequest(
        op=op, dtype=dtype, device=device, framework=framework, version=version, mode=mode, case=case
    )
    with Client() as client:
        answer = (_ask_about_this_machine if clean(device) == "local" else _ask)(client, request, live)
    if action:
        print(answer.action)
        return
    if as_json:
        print(answer.model_dump_json(indent=2))
    else:
        _show(answer)
    raise typer.Exit(_EXIT_CODES[answer.supported])
