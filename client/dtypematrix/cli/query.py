"""dtypematrix query"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import Annotated

import typer
from rich.text import Text

from dtypematrix.answering.answers import Answer
from dtypematrix.answering.hints import Hint
from dtypematrix.cli import exits
from dtypematrix.cli.source_choice import SnapshotFile, source_for
from dtypematrix.cli.terminal import SERIOUS_STYLE, err, out, plain, status_style, tell
from dtypematrix.names.frameworks import DEFAULT_FRAMEWORK, resolve_framework
from dtypematrix.names.modes import DEFAULT_MODE, MODES
from dtypematrix.names.ops import framework_of_op
from dtypematrix.names.spelling import clean
from dtypematrix.reports.accuracy import accuracy_lines, in_ulps
from dtypematrix.reports.dry_runs import status_in_words, verdict_of
from dtypematrix.reports.format import CaseResult
from dtypematrix.reports.statuses import WORKING
from dtypematrix.reports.wording import plainest_call_sentence, with_serious_caveats
from dtypematrix.sources.fleet import ProbeRequest
from dtypematrix.sources.local.cache import Cache
from dtypematrix.sources.local.machine import LocalDevice, devices_of
from dtypematrix.sources.source import MeasurementSource

_SERVER_SECONDS = 10


@cache
def _best_device(framework: str) -> LocalDevice:
    return devices_of(framework, Cache())[0]


def _device_for(request: ProbeRequest) -> LocalDevice:
    return _best_device(resolve_framework(request.framework or framework_of_op(request.op or "") or DEFAULT_FRAMEWORK))


def _answer(source: MeasurementSource, request: ProbeRequest) -> Answer:
    if clean(request.device or "") == "local":
        return source.ask_about(_device_for(request), request)
    return source.ask(request)


def _caveat_line(caveat: CaseResult) -> Text:
    return plain(caveat.described_as_a_caveat(), SERIOUS_STYLE if caveat.severity == "serious" else "")


def _hint_line(hint: Hint, answer: Answer, source: MeasurementSource) -> str | None:
    """None for a later release's kind of hint."""
    if hint.kind == "note":
        return f"note: {hint.text} {hint.url}"
    if hint.kind == "dry_run":
        return hint.text
    if hint.kind not in ("version", "device"):
        return None
    line = f"nearby: {hint.dry_run or hint.status} on {hint.device} in {hint.version}"
    if hint.dry_run or hint.status not in WORKING:
        return line
    # A hint has only a status, and nobody should move to that version or device unwarned.
    same_cell = answer.model_dump(include={"op", "dtype", "framework", "mode", "case"})
    nearby = source.look_up(ProbeRequest(**same_cell, device=hint.device, version=hint.version))
    return with_serious_caveats(line, nearby.serious_caveats)


def _details(answer: Answer, source: MeasurementSource) -> Iterator[Text | str | None]:
    yield plainest_call_sentence(answer.plainest_call_works)
    if not answer.variants:
        yield answer.reason
    for variant in answer.variants:
        standing = f"{variant.op}: {with_serious_caveats(status_in_words(variant), variant.serious_caveats)}"
        yield f"{standing}. {variant.reason}" if variant.reason else standing
    if answer.blocked_by:
        yield f"blocked by: {answer.blocked_by}"
    if answer.held_in_words:
        yield f"{verdict_of(answer)} {answer.held_in_words}"
    yield from map(_caveat_line, answer.caveats)
    yield answer.checked
    yield from accuracy_lines(answer.accuracy)
    for case in answer.cases:
        if answer.dropped_cases and case.was_dropped:
            yield f"dropped, {case.name}: {case.reason or 'no reason given'}"
    for name, value in answer.traits.items():
        yield f"{name}: {value}"
    for each in answer.evidence:
        where = f"{each.device} ({each.device_name}), {each.version}"
        sent_by = "" if each.source == "upload" else f" ({each.source})"
        error = "" if each.ulps is None else f", {in_ulps(each.ulps)}"
        yield f"evidence: {verdict_of(each)} on {where}{error}, {each.date:%Y-%m-%d}, run {each.run}{sent_by}"
    for declaration in answer.declared:
        yield f"declared: {declaration.text}"
    for hint in answer.related:
        yield _hint_line(hint, answer, source)
    if answer.command:
        yield f"to measure it, run on such a machine: {answer.command}"
    if not answer.url.startswith("/"):  # Without a server there is no such page.
        yield answer.url


def _show(answer: Answer, source: MeasurementSource) -> None:
    status = with_serious_caveats(answer.status, answer.serious_caveats)
    if answer.dry_run:
        status += f" ({answer.dry_run} in a dry run)"
    style = status_style(answer.status, answer.serious_caveats)
    where = f"{answer.device}, {answer.framework} {answer.version or '(any version)'}, {answer.mode}"
    out.print(Text.assemble((status, style), plain(f": {answer.op} in {answer.dtype} on {where}")))
    for line in filter(None, _details(answer, source)):
        out.print(Text.assemble("  ", line if isinstance(line, Text) else plain(line)))


def _show_many(answers: Sequence[Answer]) -> None:
    """Scripts read four fields from each line, so serious caveats and dry runs go to standard error."""
    for answer in answers:
        print(answer.op, answer.dtype, answer.device, answer.status, sep="\t", flush=True)
        if answer.dry_run:
            tell(f"{answer.op} in {answer.dtype} on {answer.device} is {status_in_words(answer)}")
        if answer.serious_caveats:
            cell = f"{answer.op} in {answer.dtype} on {answer.device} is {answer.status}"
            err.print(plain(with_serious_caveats(cell, answer.serious_caveats), SERIOUS_STYLE))


def _show_actions(answers: Sequence[Answer]) -> None:
    if len(answers) == 1:
        print(answers[0].action)
        return
    for answer in answers:
        print(answer.op, answer.dtype, answer.device, answer.action, sep="\t")


def _exit_code(answers: Sequence[Answer]) -> int:
    verdicts = {answer.supported for answer in answers}
    if False in verdicts:
        return exits.NO
    if None in verdicts:
        return exits.UNKNOWN
    return exits.SUCCESS


def _split(names: str) -> list[str]:
    return names.strip(", ").split(",")


def query(
    op: str,
    dtype: str,
    device: Annotated[str, typer.Argument(help="A model, an architecture, a backend, or `local`.")],
    framework: Annotated[str | None, typer.Option(help="Default: the op's prefix, else torch.")] = None,
    version: Annotated[str | None, typer.Option(help="2.13.0, or a minor version like 2.8. Default: newest.")] = None,
    mode: Annotated[str, typer.Option(help=f"One of {', '.join(MODES)}.")] = DEFAULT_MODE,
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
    with source_for(snapshot, live=live, timeout=_SERVER_SECONDS) as source:
        for one_op, one_dtype, one_device in product(_split(op), _split(dtype), _split(device)):
            request = ProbeRequest(
                op=one_op,
                dtype=one_dtype,
                device=one_device,
                framework=framework,
                version=version,
                mode=mode,
                case=case,
            )
            answers.append(_answer(source, request))
        if action:
            _show_actions(answers)
            return
        if as_json:
            for answer in answers:
                print(answer.model_dump_json(indent=2 if len(answers) == 1 else None))
        elif len(answers) == 1:
            _show(answers[0], source)
        else:
            _show_many(answers)
    raise typer.Exit(_exit_code(answers))
