"""dtypematrix query"""

from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from dtypematrix.answers import Answer, answer_from
from dtypematrix.cli.offline import SnapshotFile
from dtypematrix.cli.terminal import STYLES, err, out, plain
from dtypematrix.client import Client
from dtypematrix.errors import BadName, Unavailable
from dtypematrix.fleet import ProbeRequest
from dtypematrix.names.frameworks import resolve_framework
from dtypematrix.names.ops import framework_of_op
from dtypematrix.names.spelling import clean
from dtypematrix.questions import Question, Scope, understand
from dtypematrix.report import Environment
from dtypematrix.snapshot import Snapshot
from dtypematrix.testing.cache import Cache
from dtypematrix.testing.machine import devices_of

Ask = Callable[[ProbeRequest], Answer]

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


def _about_this_machine(ask: Ask, request: ProbeRequest) -> Answer:
    framework = resolve_framework(request.framework or framework_of_op(request.op or "") or "torch")
    local = _best_device(framework)
    request = request.model_copy(update={"device": local.device.model, "version": request.version or local.version})
    try:
        return ask(request)
    except BadName:
        # A model that the server has never heard of is no typo. If another name was one, this raises again.
        wider = ask(request.model_copy(update={"device": local.backend}))
        scope = Scope(wider.framework, wider.version, local.device.model, wider.mode)
        return answer_from(Question(wider.op, wider.dtype, scope, wider.case), [], site=wider.url.partition("/ui/")[0])


@cache
def _best_device(framework: str) -> Environment:
    return devices_of(framework, Cache())[0].environment


def _asker(client: Client, live: bool, snapshot: Path | None) -> Ask:
    if live:
        return partial(_ask_live, client)
    if snapshot is None:
        return lambda request: client.support(**request.model_dump())
    loaded = Snapshot.read(snapshot)
    return lambda request: loaded.answer(understand(loaded.vocabulary, **request.model_dump()))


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
    snapshot: SnapshotFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole answer as JSON.")] = False,
    action: Annotated[bool, typer.Option("--action", help="Print run, skip or xfail, and exit 0.")] = False,
) -> None:
    """Ask about a cell, or with commas about many: mul,add float16,bfloat16 cpu.

    Exits 0 if all are supported, 1 if any is not, 2 for a bad question, 3 if unknown, and 4 if it could not ask.
    """
    answers = []
    with Client() as client:
        ask = _asker(client, live, snapshot)
        for names in product(*(each.strip(", ").split(",") for each in (op, dtype, device))):
            cell = dict(zip(("op", "dtype", "device"), names, strict=True))
            request = ProbeRequest(**cell, framework=framework, version=version, mode=mode, case=case)
            answers.append(_about_this_machine(ask, request) if clean(names[2]) == "local" else ask(request))
    for answer in answers:
        if as_json and not action:
            print(answer.model_dump_json(indent=2 if len(answers) == 1 else None))
        elif len(answers) > 1:
            print(answer.op, answer.dtype, answer.device, answer.action if action else answer.status, sep="\t")
        elif action:
            print(answer.action)
        else:
            _show(answer)
    verdicts = {answer.supported for answer in answers}
    raise typer.Exit(0 if action else 1 if False in verdicts else 3 if None in verdicts else 0)
