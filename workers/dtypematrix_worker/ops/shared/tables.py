"""What the families' tables are written in."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dtypematrix_worker.records.inputs import ANY, Domain, moderate, tensor
from dtypematrix_worker.records.number_formats import BOOL, INT64, Array, Format
from dtypematrix_worker.records.op import Calls, Case, Op, ResultRule, Tensor, always, floating_dtype
from dtypematrix_worker.references.black_box import BlackBox

Cases = Callable[[Format], Iterable[Case]]
Function = Callable[..., Any]
# Makes an argument for the cell's dtype.
Maker = Callable[[Format], Any]

POSITIVE = Domain(signed=False, nonzero=True)
SMALL = Domain(largest_integer=3)
BOOLEAN = always("bool")
INDEX = always("int64", "int32")


def kept_dtype(fmt: Format, framework: str) -> Collection[str]:
    """A float stays as it is. Each framework has its own rules for promoting integers, and none of them is wrong."""
    if not fmt.is_integral:
        return (fmt.name,)
    return tuple(dict.fromkeys([fmt.name, "int64", "int32", "uint64", "uint32", "float32", "float64"]))


def real_dtype(fmt: Format, framework: str) -> Collection[str]:
    """For an op such as `var`, whose result is real even for complex input."""
    return (fmt.part.name,) if fmt.kind == "complex" else floating_dtype(fmt, framework)


def calls(**by_framework: str) -> Calls:
    return by_framework


def _within(**modules: str) -> Callable[..., Calls]:
    def named(arguments: str, name: str, **other_names: str | None) -> Calls:
        """`jax="equal"` gives the function another name there, a name with a dot is a whole path, and None is none."""
        functions = {framework: other_names.get(framework, name) for framework in modules}
        paths = {
            each: f"{modules[each]}.{path}" if "." not in path else path for each, path in functions.items() if path
        }
        return {framework: f"{path}({arguments})" for framework, path in paths.items()}

    return named


top = _within(torch="torch", jax="jnp", paddle="paddle")
neural = _within(torch="F", jax="jax.nn", paddle="F")
special = _within(torch="torch.special", jax="jax.scipy.special", paddle="paddle")
linalg = _within(torch="torch.linalg", jax="jnp.linalg", paddle="paddle.linalg")
fft = _within(torch="torch.fft", jax="jnp.fft", paddle="paddle.fft")


def output(position: int, by_framework: Calls) -> Calls:
    """One of the call's several results."""
    return {framework: f"{call}[{position}]" for framework, call in by_framework.items()}


def scipy(path: str) -> Function:
    """SciPy is imported when a reference first needs it. Without it, that op's cells are unknown."""
    module, _, name = f"scipy.{path}".rpartition(".")
    return lambda *args, **options: getattr(import_module(module), name)(*args, **options)


def floats(x: Array) -> Array:
    """Integers in float64. Multiplying by 1.0 would change the signs of a complex number's zeros."""
    return x.astype(np.result_type(x, np.float64))


def real_only(function: Function) -> Function:
    """For an op that has no agreed meaning for complex numbers."""

    def masking(**arguments: Any) -> Any:
        is_complex = any(np.iscomplexobj(each) for each in arguments.values())
        parts = {name: np.real(each) if np.iscomplexobj(each) else each for name, each in arguments.items()}
        result = function(**parts)
        return np.ma.masked_array(result, True) if is_complex else result

    return masking


def values(*shape: int, domain: Domain = ANY, seed: int = 0) -> Maker:
    return lambda fmt: moderate(fmt, shape, domain, seed)


def exactly(numbers: ArrayLike, *, constant: bool = False) -> Maker:
    """A constant gets no gradient, and variations leave its values alone."""
    return lambda fmt: tensor(fmt, numbers, constant=constant)


def indices(numbers: ArrayLike) -> Tensor:
    return tensor(INT64, numbers, constant=True)


def mask(flags: ArrayLike) -> Tensor:
    return tensor(BOOL, flags, constant=True)


def forms(by_name: Mapping[str, Mapping[str, Any]]) -> Cases:
    """An ordinary case for each set of arguments. The plainest call comes first."""

    def cases(fmt: Format) -> Iterator[Case]:
        for name, arguments in by_name.items():
            yield Case(name, {key: each(fmt) if callable(each) else each for key, each in arguments.items()})

    return cases


def form(name: str, /, **arguments: Any) -> Cases:
    return forms({name: arguments})


def together(*several: Cases) -> Cases:
    return lambda fmt: (case for cases in several for case in cases(fmt))


def other_call(cases: Cases, by_framework: Calls, function: Function) -> Cases:
    """Cases with a call and a reference of their own, for a `rounded` op that is not elementwise."""
    box = BlackBox(function)
    return lambda fmt: (
        replace(case, calls=by_framework, reference=box.reference, gradient=box.gradient) for case in cases(fmt)
    )


def with_arguments(cases: Cases, **arguments: Any) -> Cases:
    return lambda fmt: (replace(case, args={**case.args, **arguments}) for case in cases(fmt))


def ordinary_only(cases: Cases, where: Callable[[Format], bool]) -> Cases:
    return lambda fmt: (case for case in cases(fmt) if not (case.edge and where(fmt)))


def also(rule: ResultRule, *dtypes: str) -> ResultRule:
    return lambda fmt, framework: (*rule(fmt, framework), *dtypes)


def _complex_or_real(rule: ResultRule) -> ResultRule:
    """Frameworks differ on whether a real result of complex input keeps the complex dtype."""

    def either(fmt: Format, framework: str) -> Collection[str]:
        dtypes = rule(fmt, framework)
        is_open = fmt.kind == "complex" and {fmt.name, fmt.part.name} & set(dtypes)
        return tuple(dict.fromkeys([*dtypes, fmt.name, fmt.part.name])) if is_open else dtypes

    return either


def _record(name: str, by_framework: Calls, cases: Cases, box: BlackBox, result: ResultRule, **fields: Any) -> Op:
    # Not every device has float64, and some ops take only integers or complex numbers.
    controls = ("float32", "float64", "int32", "complex64", "bool")
    fields = {"gradient": box.gradient, "controls": controls, "result": _complex_or_real(result), **fields}
    return Op(name, calls=by_framework, cases=cases, reference=box.reference, is_in_catalogue=True, **fields)


def exact(
    name: str,
    by_framework: Calls,
    cases: Cases,
    function: Function,
    result: ResultRule = kept_dtype,
    *,
    is_elementwise: bool = False,
    **fields: Any,
) -> Op:
    """An op whose every result is defined to the last bit."""
    if result in (BOOLEAN, INDEX):
        fields["gradient"] = None
    return _record(name, by_framework, cases, BlackBox(function, is_elementwise), result=result, **fields)


def rounded(
    name: str,
    by_framework: Calls,
    cases: Cases,
    function: Function,
    result: ResultRule = floating_dtype,
    *,
    is_elementwise: bool = False,
    has_steps: bool = False,
    **fields: Any,
) -> Op:
    """An op whose results may be out by as much as the rounding of its inputs explains."""
    box = BlackBox(function, is_elementwise, has_steps)
    return _record(name, by_framework, cases, box, result=result, accuracy="stepwise", **fields)
