"""A run's findings as sections, which the terminal, Markdown and the page each lay out in their own way."""

from collections.abc import Iterator
from dataclasses import dataclass

from dtypematrix.numerics.findings import Deviation, Numbers, RunCheck, StepCost, first_broken
from dtypematrix.numerics.question import AUTOCAST
from dtypematrix.numerics.wording import cause_of, percent, place_of, symptom_of, worst_errors
from dtypematrix.reports.wording import counted
from dtypematrix.workload.wording import cell_of, places_of

_ROWS_AT_EACH_END = 5


@dataclass(frozen=True)
class CodeBlock:
    language: str
    text: str


@dataclass(frozen=True)
class TableBlock:
    headings: list[str]
    rows: list[list[str]]


Block = str | CodeBlock | TableBlock


def _summary(numbers: Numbers) -> Iterator[Block]:
    if numbers.doubt:
        yield numbers.doubt
    elif broken := first_broken(numbers.deviations):
        yield symptom_of(broken)
    elif numbers.verdict == "holds":
        yield f"Against the original, it has {worst_errors(numbers.deviations)}."


def _missing_kernels(check: RunCheck) -> Iterator[Block]:
    # Any other blocker is the fault, which has a section of its own.
    items = [each for each in check.of_kind("blocker") if each.count]
    for item in items:
        yield f"{cell_of(item)}, at {places_of(item)}. {item.reason}"
    if items:
        yield f"To go on, {'these calls were' if items[1:] else 'that call was'} made in float32 and rounded."


def _fault(numbers: Numbers, dtype: str) -> Iterator[Block]:
    if fault := numbers.fault:
        yield from filter(None, [place_of(fault.site), fault.site.source and CodeBlock("python", fault.site.source)])
        yield cause_of(fault, dtype)
    elif broken := first_broken(numbers.deviations):
        yield f"It shows at {broken.where}. Comparing each call did not find the one that is to blame."


def _fix(numbers: Numbers) -> Iterator[Block]:
    if fix := numbers.fix:
        yield f"{fix.summary[0].upper()}{fix.summary[1:]}. That was run, and has {worst_errors(fix.deviations)}."
        for paste in fix.pastes:
            yield f"{paste.instruction}:"
            yield CodeBlock("diff" if paste.place == "file" else "python", paste.code)
    elif numbers.failed_fixes is not None:
        yield "No fix was found."
    if numbers.failed_fixes:
        yield f"It was not enough to {'; or to '.join(numbers.failed_fixes)}."


def _cell(deviations: list[Deviation]) -> str:
    if not deviations:
        return ""
    if any(each.nonfinite for each in deviations):
        return "NaN or inf"
    errors = [each.error for each in deviations if each.error is not None]
    if not errors:
        return "finite"
    limit = deviations[0].limit
    return percent(max(errors)) + (f" (over {percent(limit)})" if limit is not None and max(errors) > limit else "")


def _errors(deviations: list[Deviation]) -> Iterator[Block]:
    measured = list(dict.fromkeys(each.what for each in deviations))
    steps = list(dict.fromkeys(each.step for each in deviations))
    broken = first_broken(deviations)
    rows = []
    for step in sorted({*steps[:_ROWS_AT_EACH_END], *steps[-_ROWS_AT_EACH_END:], *([broken.step] if broken else [])}):
        of_the_step = [each for each in deviations if each.step == step]
        rows.append([str(step), *(_cell([each for each in of_the_step if each.what == what]) for what in measured)])
    if rows:
        yield TableBlock(["step", *measured], rows)


def _costs(costs: list[StepCost], steps: int) -> Iterator[Block]:
    def time(cost: StepCost) -> str:
        text = f"{cost.seconds:.3g} s" if cost.seconds >= 1 else f"{1000 * cost.seconds:.3g} ms"
        return text if cost is costs[0] else f"{text} ({cost.seconds / costs[0].seconds:.2f}x)"

    def size(own: int | None, original: int | None, cost: StepCost) -> str:
        if not own or not original:
            return "-"
        text = f"{own / 2**20:,.0f} MiB" if own >= 2**23 else f"{own / 2**10:,.1f} KiB"
        return text if cost is costs[0] else f"{text} ({own / original:.2f}x)"

    def row(cost: StepCost) -> list[str]:
        weights = size(cost.weight_bytes, costs[0].weight_bytes, cost)
        return [cost.run, time(cost), weights, size(cost.peak_bytes, costs[0].peak_bytes, cost)]

    if costs[1:]:
        yield TableBlock(["run", "a step", "weights", "peak memory"], [row(each) for each in costs])
        if steps == 1:
            yield "The program has only one step, so its time includes warming up."


def sections_of(check: RunCheck) -> dict[str, list[Block]]:
    """By their headings. The first has none."""
    numbers = check.numbers
    dtype = str(check.as_dtype).removeprefix(AUTOCAST)
    sections = {
        "": _summary(numbers),
        "Missing kernels": _missing_kernels(check),
        "Where it first goes wrong": _fault(numbers, dtype),
        "Fix": _fix(numbers),
        "Error against the original": _errors(numbers.deviations),
        "Time and memory on this machine": _costs(numbers.costs, numbers.steps),
        "Notes": iter(numbers.notes),
    }
    return {heading: blocks for heading, each in sections.items() if (blocks := list(each))}


def footnote(check: RunCheck) -> str:
    runs = f"The program was run {counted(check.numbers.runs, 'time')}."
    return f"{runs} Other data, or later steps, may give other numbers." if check.numbers.deviations else runs
