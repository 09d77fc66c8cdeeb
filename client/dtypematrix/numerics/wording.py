"""A run's findings in sentences."""

import math

from dtypematrix.names.dtype_layouts import FLOAT_LAYOUTS
from dtypematrix.numerics.findings import Deviation, Measured, NumericFault, RunCheck, SourceLine
from dtypematrix.reports.wording import counted, listed, sentences

_VALUES: dict[Measured, str] = {
    "outputs": "values of the outputs",
    "probabilities": "probabilities",
    "loss": "values of the loss",
    "gradients": "values of the gradients",
    "weights": "weights",
    "updates": "updates",
}


def percent(error: float) -> str:
    return f"{100 * error:,.0f}%" if error >= 0.1 else f"{100 * error:.2g}%" if error >= 1e-6 else "0%"


def number(value: float | None) -> str:
    value = value or 0.0
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def worst_errors(deviations: list[Deviation]) -> str:
    """outputs within 0.1%, and so on."""
    worst: dict[Measured, float] = {}
    for each in deviations:
        if each.error is not None:
            worst[each.what] = max(worst.get(each.what, 0.0), each.error)
    return listed([f"{what} within {percent(worst[what])}" for what in _VALUES if what in worst])


def headline(check: RunCheck) -> str:
    where = f"in {check.as_dtype} on {check.device} with torch {check.version}"
    numbers = check.numbers
    return {
        "does not run": f"It does not run {where}.",
        "breaks": f"It runs {where}, and the numbers break.",
        "holds": f"It runs {where}, and the numbers hold for {counted(numbers.steps, 'step')}.",
        "unknown": f"It is not known whether the numbers hold in {check.as_dtype}.",
    }[numbers.verdict]


def symptom_of(broken: Deviation) -> str:
    when = f"{'After' if broken.what in ('weights', 'updates') else 'In'} step {broken.step}"
    if broken.nonfinite and broken.size == 1:
        return f"{when}, {broken.name} is NaN or infinite."
    if broken.nonfinite:
        return f"{when}, {broken.nonfinite:,} of {broken.size:,} {_VALUES[broken.what]} are NaN or infinite."
    verb = "is" if broken.what == "loss" else "are"
    how_far = f"{percent(broken.error or 0)} out, and the limit is {percent(broken.limit or 0)}"
    return f"{when}, the {broken.what} {verb} {how_far}. The worst is {broken.name}."


def _op(name: str) -> str:
    return "a cast" if name == "_to_copy" else name


def place_of(site: SourceLine) -> str:
    op = _op(site.op)
    if site.phase == "backward":
        op = f"{op or 'a call'} in the {f'gradient of {_op(site.forward_op)}' if site.forward_op else 'backward pass'}"
    path = f"module {site.module}" if site.module.isdigit() else site.module
    module = f"{path} ({site.module_class})" if path else site.module_class
    within = "the optimiser" if site.phase == "optimiser" else module
    return ", ".join(filter(None, [site.where, op, within and f"in {within}"]))


def _share(fault: NumericFault) -> str:
    return "its result" if fault.size == 1 else f"{fault.count or 0:,} of {fault.size or 0:,} values"


def _spacing(value: float | None, dtype: str) -> float:
    layout = FLOAT_LAYOUTS[dtype]
    power = math.floor(math.log2(max(abs(value or 0), layout.smallest_normal)))
    return float(2.0**power * layout.eps)


def _of_lost_digits(fault: NumericFault, dtype: str) -> str:
    rounded = "a weight or buffer" if fault.is_of_a_weight else "the result"
    text = f"Lost digits: {rounded} reaches {number(fault.exact)}"
    text += (
        f", where {dtype} has steps of {number(_spacing(fault.exact, dtype))}, and is {percent(fault.error or 0)} out."
    )
    if fault.magnifier is None:
        return text
    where = "" if fault.magnifier.where == fault.site.where else f" at {fault.magnifier.where}"
    return f"{text} Then {_op(fault.magnifier.op)}{where} magnifies that to {percent(fault.magnified_to or 0)}."


def _of_a_kernel(fault: NumericFault, dtype: str) -> str:
    wrong = f"{_share(fault)} NaN or infinite" if fault.count else f"a result that is {percent(fault.error or 0)} out"
    sizes = f"In float32 the same inputs give up to {number(fault.exact)}, which {dtype} can hold"
    return f"The kernel does worse than round: it makes {wrong}. {sizes}."


def cause_of(fault: NumericFault, dtype: str) -> str:
    layout = FLOAT_LAYOUTS[dtype]
    subject = "a weight or buffer that it uses" if fault.is_of_a_weight else "the result"
    error = percent(fault.error or 0)
    match fault.cause:
        case "overflow":
            text = f"Overflow: {subject} reaches {number(fault.exact)}, and {dtype} ends at {number(layout.max)}."
            text += f" That makes {_share(fault)} infinite." if fault.count else ""
        case "underflow":
            text = f"Underflow: {subject} is about {number(fault.exact)}, and {dtype} loses digits below"
            text += f" {number(layout.smallest_normal)} and has nothing below {number(layout.smallest)}."
            text += f" That makes {_share(fault)} zero." if fault.count else ""
        case "constant rounds away":
            text = f"A constant rounds away: {number(fault.constant)} is lost in {dtype}, whose smallest number is"
            text += f" {number(layout.smallest)}. That leaves {_share(fault)} zero."
        case "lost digits":
            text = _of_lost_digits(fault, dtype)
        case "rounding adds up":
            text = f"Lost digits: no one call is to blame, but rounding adds up, and here it has reached {error}."
        case "stalled sum" if fault.term is not None:
            text = f"A sum stalls: it adds {number(fault.term)} to {number(fault.got)}, where {dtype} has steps of"
            text += f" {number(_spacing(fault.got, dtype))}."
        case "stalled sum":
            text = f"A sum stalls: the kernel adds in {dtype}, and gets to {number(fault.got)} where float32 gets to"
            text += f" {number(fault.exact)}. It is {error} out."
        case "update too small":
            text = f"An update is too small to move a weight: it adds about {number(fault.term)} to weights of about"
            text += f" {number(fault.got)}, where {dtype} has steps of {number(_spacing(fault.got, dtype))}."
        case "kernel":
            text = _of_a_kernel(fault, dtype)
        case "error" | "missing kernel":
            text = fault.message or ""
    return sentences(text, fault.known and f"The probes know a fault of this kernel, in {fault.known}")
