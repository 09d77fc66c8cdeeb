"""torch's `_foreach_` functions, which repeat an op over lists of tensors. On a GPU each has kernels of its own."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dtypematrix_worker.ops import elementwise, reduction, shared
from dtypematrix_worker.records.inputs import LENGTH, Domain, moderate, scalar
from dtypematrix_worker.records.number_formats import FLOAT32, Format
from dtypematrix_worker.records.op import Calls, Case, Op, Tensor, exempt, floating_dtype
from dtypematrix_worker.runner.variations.kinds import KINDS

IN_PLACE = "lists, in place"

_SETUP = """\
def listed(x):  # The last of each list is checked, which a kernel reaches only if it has counted the first rightly.
    return [x[:3].clone(), x]


def changed(function, tensors, *others, **options):
    function(tensors, *others, **options)
    return tensors[-1]"""

_PLAIN = {op.name: op for family in (elementwise, reduction, shared) for op in family.OPS}
_REPEATED = """
    add sub mul div pow maximum minimum lerp abs neg sign reciprocal sqrt rsqrt exp expm1 log log2 log10 log1p
    sin cos tan asin acos atan sinh cosh tanh sigmoid erf erfc lgamma ceil floor round trunc frac
""".split()  # noqa: SIM905
# Optimisers call these with a Python number too.
_WITH_A_SCALAR = ("add", "sub", "mul", "div")
_SHAPE = (LENGTH,)
_SMALL = Domain(largest_integer=3, nonzero=True)


def _arguments(case: Case) -> str:
    return ", ".join(f"listed({name})" if isinstance(each, Tensor) else name for name, each in case.args.items())


def _calls(function: str, case: Case) -> Calls:
    return {"torch": f"torch._foreach_{function}({_arguments(case)})[-1]"}


def _in_place(function: str, case: Case) -> Case:
    return replace(case, name=IN_PLACE, calls={"torch": f"changed(torch._foreach_{function}_, {_arguments(case)})"})


def _over_lists(function: str, plain: Op, *, has_in_place: bool = True) -> Op:
    """The plainest call of `plain`, with a list for each tensor."""

    def plainest(fmt: Format) -> Case:
        return replace(next(iter(plain.cases(fmt))), name="lists")

    def cases(fmt: Format) -> Iterator[Case]:
        case = plainest(fmt)
        yield case
        if has_in_place and _keeps_its_dtype(plain, fmt):
            yield _in_place(function, case)
        if function in _WITH_A_SCALAR and not fmt.is_integral:
            case = Case("a Python scalar", {**case.args, "y": scalar(fmt)}, accuracy="stepwise")
            yield replace(case, calls=_calls(function, case))

    return Op(
        f"foreach_{function}",
        calls=_calls(function, plainest(FLOAT32)),
        cases=cases,
        reference=plain.reference,
        result=plain.result,
        accuracy=plain.accuracy,
        setup=_SETUP,
        without=exempt(*KINDS, because="The op that it repeats gets them."),
        revision=plain.revision,
    )


def _keeps_its_dtype(plain: Op, fmt: Format) -> bool:
    is_made_real = fmt.kind == "complex" and fmt.part.name in plain.result(fmt, "torch")
    return fmt.name in plain.result(fmt, "torch") and not is_made_real


def _formula(arguments: str, reference: Callable[..., Any], **fields: Any) -> Op:
    """For an op that has no record of its own to borrow from."""

    def cases(fmt: Format) -> Iterator[Case]:
        yield Case("vectors", {name: moderate(fmt, _SHAPE, _SMALL, seed) for seed, name in enumerate(arguments)})

    return Op("", calls={}, cases=cases, reference=reference, **fields)


def _only_in_place(function: str, plain: Op) -> Op:
    def cases(fmt: Format) -> Iterator[Case]:
        yield _in_place(function, next(iter(plain.cases(fmt))))

    (case,) = cases(FLOAT32)
    assert case.calls is not None
    return replace(_over_lists(function, plain), calls=case.calls, cases=cases)


def _norm(x: Any) -> Any:
    size = np.abs(x)
    return np.sqrt((size * size).sum())


OPS = [
    *(_over_lists(name, _PLAIN[name]) for name in _REPEATED),
    _over_lists("clamp_min", _PLAIN["maximum"]),
    _over_lists("clamp_max", _PLAIN["minimum"]),
    _over_lists("addcmul", _formula("xyz", lambda x, y, z: x + y * z, accuracy="stepwise")),
    _over_lists("addcdiv", _formula("xyz", lambda x, y, z: x + y / z, accuracy="stepwise", result=floating_dtype)),
    _over_lists("norm", _formula("x", _norm, accuracy="working", result=_PLAIN["norm"].result), has_in_place=False),
    _over_lists("max", _formula("x", lambda x: x.max()), has_in_place=False),
    _only_in_place("copy", _formula("xy", lambda x, y: y)),
    _only_in_place("zero", _formula("x", lambda x: np.zeros_like(x))),
]
