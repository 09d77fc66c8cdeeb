"""An op's record: how to call it, what to call it on, and what is right."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from dtypematrix.names.frameworks import has_catalogue
from dtypematrix.names.modes import Mode
from dtypematrix_worker.records.modes import ALL_MODES, MODE_RULES
from dtypematrix_worker.records.number_formats import Array, Format
from dtypematrix_worker.runner.frameworks import ADAPTERS
from dtypematrix_worker.runner.protocol import InputTensor

# framework -> a Python expression over the case's arguments
Calls = Mapping[str, str]
# exact: the reference, rounded once. working: computed in float32 or float64, then rounded once.
# stepwise: each step of the reference may also round to the dtype.
# random: the reference draws from the same distribution, and each row of the result is one batch of draws.
Accuracy = Literal["exact", "working", "stepwise", "random"]
# (the cell's format, the framework) -> the dtypes that the result may have
ResultRule = Callable[[Format, str], Collection[str]]


def same_dtype(fmt: Format, framework: str) -> Collection[str]:
    if fmt.kind == "bool":
        return ADAPTERS[framework].bool_results
    return (fmt.name,)


def floating_dtype(fmt: Format, framework: str) -> Collection[str]:
    """For an op such as `exp`, which turns integers into floats. An integer result has lost its fraction."""
    return ADAPTERS[framework].float_results if fmt.is_integral else (fmt.name,)


def summed_dtype(fmt: Format, framework: str) -> Collection[str]:
    """For an op such as `sum`, which widens integers."""
    if not fmt.is_integral:
        return (fmt.name,)
    adapter = ADAPTERS[framework]
    if adapter.sums_may_keep_integers and fmt.kind == "int":
        return (*adapter.sum_results, fmt.name)
    return adapter.sum_results


def always(*names: str) -> ResultRule:
    return lambda fmt, framework: names


def exempt(*kinds: str, because: str) -> dict[str, str]:
    return dict.fromkeys(kinds, because)


@dataclass(frozen=True, eq=False)
class Tensor:
    """An input, whose values the format holds exactly."""

    values: Array
    format: Format
    # The axes from slowest to fastest in memory.
    order: tuple[int, ...] | None = None
    # A gap after each row makes a kernel start afresh there, so each row meets its vector body and its tail.
    padded: bool = False
    # No gradient is asked for it.
    constant: bool = False
    # There is a gap after each element of a row.
    spaced: bool = False
    # How often the values repeat along each axis, in a large tensor that the shared kinds of case have made.
    repeats: tuple[int, ...] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        if self.repeats is None:
            return tuple(self.values.shape)
        return tuple(length * times for length, times in zip(self.values.shape, self.repeats, strict=True))

    def in_full(self) -> Array:
        return self.values if self.repeats is None else np.tile(self.values, self.repeats)

    def transposed(self) -> "Tensor":
        """The same values, with the last two axes swapped in memory."""
        *outer, rows, columns = range(self.values.ndim)
        return replace(self, order=(*outer, columns, rows))

    def _as_stored(self, values: Array) -> Array:
        if self.spaced:
            return np.repeat(values, 2, axis=-1)
        if self.padded:
            return np.concatenate([values, values[..., :1]], axis=-1)
        return values if self.order is None else values.transpose(self.order)

    @cached_property
    def wire(self) -> InputTensor:
        """The tensor as a runner is sent it. The runner does any repeating, so that less has to travel."""
        if self.padded and self.has_repeating_rows:
            sent = self.values[:, :1]
            repeats: tuple[int, ...] | None = (1, self.shape[1] + 1)
        else:
            sent = self._as_stored(self.values)
            repeats = self.repeats
        if repeats and self.order:
            repeats = tuple(repeats[axis] for axis in self.order)
        permute = tuple(np.argsort(self.order).tolist()) if self.order else None
        data = self.format.encode(sent)
        return InputTensor(self.format.name, sent.shape, data, permute, self.padded, self.spaced, repeats)

    @cached_property
    def has_repeating_rows(self) -> bool:
        """Whether it is a matrix in which each row repeats one value."""
        if self.values.ndim != 2 or not self.values.size:
            return False
        if self.values.strides[1] == 0:
            return True
        # By their bits, which tell the zeros apart and make a NaN equal to itself.
        return self.values[:, 1:].tobytes() == self.values[:, :-1].tobytes()


@dataclass(frozen=True)
class Case:
    """One kind of input. An argument is a Tensor, a Format (for a dtype) or a plain Python value."""

    name: str
    args: Mapping[str, Any]
    _: KW_ONLY
    # An edge case adds caveats and leaves the status alone.
    edge: bool = False
    # The framework may turn this one down, but must not get it wrong.
    may_refuse: bool = False
    modes: Collection[Mode] = ALL_MODES
    # Statements that turn the arguments into the op's real input. A failure there is not the op's.
    prepare: str = ""
    # Another case to run as a control, besides the one of the same name.
    control: str | None = None
    # Row i of the result depends only on row i of each tensor, so a failure can be narrowed to one row.
    rowwise: bool = False
    # Each row repeats one input, so its results must be alike, even where several values would be right.
    uniform: bool = False
    signed_zeros: bool = False
    trait: Literal["overflow", "subnormals"] | None = None
    # Expressions that ask the framework how it made the call. Each gives a dict of traits.
    traits: Calls = field(default_factory=dict)
    # These replace the op's own.
    calls: Calls | None = None
    reference: Callable[..., Any] | None = None
    gradient: Callable[..., Mapping[str, Any]] | None = None
    result: ResultRule | None = None
    accuracy: Accuracy | None = None

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {name: arg for name, arg in self.args.items() if isinstance(arg, Tensor)}

    @property
    def dtypes(self) -> set[str]:
        formats = (arg.format if isinstance(arg, Tensor) else arg for arg in self.args.values())
        return {each.name for each in formats if isinstance(each, Format)}

    @property
    def row_count(self) -> int:
        return max(len(each.values) for each in self.tensors.values()) if self.rowwise else 1

    @cached_property
    def shape_of_repeating_rows(self) -> tuple[int, ...] | None:
        """The shape of all its tensors, if it is `uniform` and each of their rows does repeat one value."""
        shapes = {each.values.shape for each in self.tensors.values()}
        if self.uniform and len(shapes) == 1 and all(each.has_repeating_rows for each in self.tensors.values()):
            shape = shapes.pop()
            return shape if shape[1] > 1 else None
        return None

    def rows(self, chosen: slice | Array) -> "Case":
        cut = {name: replace(each, values=each.values[chosen]) for name, each in self.tensors.items()}
        return replace(self, args={**self.args, **cut})


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    _: KW_ONLY
    calls: Calls
    cases: Callable[[Format], Iterable[Case]]
    # NumPy code over the arguments. It masks (numpy.ma) what is undefined. If the right value depends on the
    # result's Format, it returns a function of that.
    reference: Callable[..., Any]
    # (grad, the arguments) -> each argument's gradient, with no conjugation, and NaN where there is none.
    gradient: Callable[..., Mapping[str, Any]] | None = None
    result: ResultRule = same_dtype
    accuracy: Accuracy = "exact"
    # Statements that the calls need, such as imports.
    setup: str = ""
    # Dtypes that are known to work, in which to repeat a case after an error that is not a recognised refusal.
    controls: tuple[str, ...] = ("float32", "float64")
    # The op whose cases and dtypes are its controls, if there may be no dtype in which it works itself.
    controlled_by: "Op | None" = None
    # Raise it when a change could alter the op's verdicts.
    revision: int = 1
    # The shared kinds of edge case that it should not get, such as "real sizes". Ours each have a reason, by `exempt`.
    without: Collection[str] = ()
    # torch's catalogue has the op too, in far more forms of call, and probes it there.
    is_in_catalogue: bool = False
    # The modes that apply to it. Saving a tensor, say, is nothing that a compiler takes.
    modes: Collection[Mode] = ALL_MODES

    def probes(self, framework: str) -> bool:
        """Whether this record is what probes the op in that framework."""
        return framework in self.calls and not (self.is_in_catalogue and has_catalogue(framework))

    def has(self, framework: str, mode: Mode) -> bool:
        """Whether it can be probed in this framework and mode."""
        if MODE_RULES[mode].checks_gradients and self.gradient is None:
            return False
        if framework not in self.calls or mode not in self.modes:
            return False
        adapter = ADAPTERS[framework]
        return bool(adapter.compile_source) if MODE_RULES[mode].compiles else mode in adapter.mode_sources
