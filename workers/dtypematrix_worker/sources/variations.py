"""The shared kinds of edge case for one cell of a record: which variations it gets, as trials."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice

import numpy as np

from dtypematrix.names.modes import Mode
from dtypematrix_worker.records import case_calls
from dtypematrix_worker.records.case_calls import NotApplicable
from dtypematrix_worker.records.inputs import filled, repeated, tensor
from dtypematrix_worker.records.number_formats import FORMATS, Format
from dtypematrix_worker.records.op import Case, Op, Tensor
from dtypematrix_worker.records.trial import Trial
from dtypematrix_worker.references.of_records import values_alone, with_upstream_gradient
from dtypematrix_worker.runner import graphs
from dtypematrix_worker.runner.frameworks import ADAPTERS
from dtypematrix_worker.runner.judge.calls import Call, Form, Layout
from dtypematrix_worker.runner.judge.expected import Expected
from dtypematrix_worker.runner.judge.extremes import can_check_overflow
from dtypematrix_worker.runner.judge.ranges import Array
from dtypematrix_worker.runner.variations import edges, sizes
from dtypematrix_worker.runner.variations.autocast import IN_THE_DTYPE
from dtypematrix_worker.runner.variations.kinds import (
    ANOTHER_DTYPE,
    BY_MODE,
    LONG_KINDS,
    OTHER_THREADS,
    SCALARS_THAT_ROUND,
)
from dtypematrix_worker.runner.variations.plan import Plan

# A family of dtypes shares the plan that is made from the cases in one of them, whose values the others can hold.
_PLANNED_IN = {"float": "bfloat16", "complex": "complex32", "int": "uint8", "bool": "bool"}
# A larger case, such as a cast of every value, would be slow to vary and long to print.
_LARGEST_SEED = 10_000
# One sign shows what a sum loses, and nearly every float holds these exactly.
_UPSTREAM = np.array([4, 7, 5, 8, 6, 5, 7, 4, 8, 6, 7]) / 8
# In a framework that compiles a program for each new shape and dtype, these kinds try only so many variations.
_MOST_IF_COMPILED = {
    "real sizes": 2,
    "terms that cancel": 1,
    "other ranks": 1,
    "float32 operands": 1,
    "one tensor twice": 2,
    "large integers": 2,
    "integers that wrap": 1,
}
# These need a setting of the framework's, or its word on how a scalar is read and how dtypes are promoted.
_ONLY_FOR_ENTRIES = (OTHER_THREADS, SCALARS_THAT_ROUND, ANOTHER_DTYPE)


def _is_a_seed(case: Case) -> bool:
    # What `prepare` does may depend on the case's own shapes.
    is_plain = not case.edge and not case.may_refuse and not case.prepare
    return is_plain and all(each.values.size <= _LARGEST_SEED for each in case.tensors.values())


def _unrounded(fmt: Format, values: Array) -> Array:
    """Rounding would not change whether a call is valid."""
    return values.astype(fmt.wide, copy=False)


class _Family:
    """What the cells of an op share, in one mode and one family of dtypes."""

    def __init__(self, op: Op, framework: str, mode: Mode, fmt: Format) -> None:
        cases = [each for each in op.cases(fmt) if mode in each.modes and framework in (each.calls or op.calls)]
        self._seeds = {each.name: Trial(op, each, fmt, framework, mode) for each in cases if _is_a_seed(each)}
        calls = [case_calls.call_of(each.case, fmt) for each in self._seeds.values()]
        # Booleans do not accumulate, and an op that counts them does so in an integer's kernel.
        may_grow = fmt.kind != "bool"
        self.plan = Plan(calls, self._outputs, may_grow, longest_axis=0 if "real sizes" in op.without else sizes.LONG)
        self._values: dict[object, list[Expected] | None] = {}

    def _outputs(self, call: Call) -> list[Array] | None:
        seed = self._seeds[call.seed]
        try:
            trial = replace(seed, case=case_calls.case_of(call.seed, call, seed.case, _unrounded))
            outputs = values_alone(trial.forward, trial.result_format)
            if trial.checks_gradients and not trial.format.is_integral:
                # A gradient that does not grow with its output is a long sum, as a bias's is.
                ones = Tensor(np.ones(outputs[0].value.shape), trial.result_format)
                outputs += values_alone(trial.with_argument("grad", ones), trial.result_format)
        except Exception:
            # A reference may raise anything on a call that the op does not take.
            return None
        return [each.value for each in outputs]

    def values(self, trial: Trial, seed: str) -> list[Expected]:
        """Layouts and forms of call do not change them, and neither does a dtype that holds the same inputs."""
        out = trial.result_format
        tensors = {name: each for name, each in trial.case.tensors.items() if name != "grad"}
        inputs = tuple((name, each.values.tobytes(), each.values.shape, each.repeats) for name, each in tensors.items())
        upstream = _upstream(out, _UPSTREAM.shape).values.tobytes() if trial.checks_gradients else None
        key = (seed, out.kind, case_calls.options_of(trial.case), inputs, upstream)
        if key not in self._values:
            try:
                self._values[key] = values_alone(trial, out)
            except Exception:
                self._values[key] = None
        values = self._values[key]
        if values is None:
            raise NotApplicable
        return values


# One for each runner is enough, since dtypes are probed a family at a time.
@lru_cache(maxsize=4)
def _family(op: Op, framework: str, mode: Mode, kind: str) -> _Family:
    return _Family(op, framework, mode, FORMATS[_PLANNED_IN[kind]])


@lru_cache(maxsize=16)
def _upstream(fmt: Format, shape: tuple[int, ...]) -> Tensor:
    return Tensor(repeated(tensor(fmt, _UPSTREAM).values, shape), fmt)


def _has_layouts_of(call: Call, seed: Trial) -> bool:
    layouts = {each.layout for each in call.operands}
    if Layout.UNALIGNED in layouts:
        return False
    needs_strides = not layouts <= {Layout.CONTIGUOUS, Layout.PADDED_ROWS}
    return not needs_strides or ADAPTERS[seed.framework].has_strides(seed.format.name)


def _has_form_of(call: Call, seed: Trial) -> bool:
    if call.form is Form.PLAIN:
        return True
    # Autograd refuses `out`, and the gradient of a call in place is that of the plain call.
    return (
        not seed.checks_gradients and case_calls.source_in_form(seed.expression, call.form, seed.framework) is not None
    )


def _in_its_form(trial: Trial, form: Form, result: Expected) -> Trial:
    source = case_calls.source_in_form(trial.expression, form, trial.framework)
    assert source is not None
    case = replace(trial.case, calls={trial.framework: source})
    shape = result.value.shape
    if form is Form.IN_PLACE:
        first = next(iter(case.tensors.values()), None)
        if first is None or first.shape != shape or first.format.name not in trial.result_dtypes:
            raise NotApplicable
        return replace(trial, case=case)
    if len(trial.result_dtypes) > 1 or (form is Form.STRIDED_OUT and not shape):
        raise NotApplicable
    out = replace(filled(trial.result_format, shape, 1), constant=True, spaced=form is Form.STRIDED_OUT)
    return replace(trial, case=case_calls.with_an_out_argument(trial.op, case, out))


def _with_either_result(trial: Trial) -> Trial:
    """Some ops promote to float32, and others keep the dtype of their first operand."""
    dtypes = (*trial.result_dtypes, "float32")
    return replace(trial, case=replace(trial.case, result=lambda fmt, framework: dtypes))


def _overflows(result: Expected, fmt: Format) -> bool:
    return not fmt.is_integral and not (fmt.numbers.holds(result.value) | np.isnan(result.value)).all()


@dataclass(frozen=True)
class Variations:
    family: _Family
    # The cell's own ordinary cases, by name.
    seeds: dict[str, Trial]
    format: Format
    # By the format and the identity of the values, which are kept so that it stays theirs.
    _roundings: dict[tuple[Format, int], tuple[Array, Array]] = field(default_factory=dict)

    def _rounded(self, fmt: Format, values: Array) -> Array:
        """Most variations have their seed's values."""
        key = (fmt, id(values))
        if key not in self._roundings:
            self._roundings[key] = (values, case_calls.held_in(fmt, values))
        return self._roundings[key][1]

    def _trial(self, kind: str, call: Call) -> Trial:
        if call.seed not in self.seeds:
            raise NotApplicable
        seed = self.seeds[call.seed]
        if not _has_layouts_of(call, seed) or not _has_form_of(call, seed):
            raise NotApplicable
        result = seed.result_format.numbers if len(seed.result_dtypes) == 1 else None
        if not graphs.suits(call.context, self.format.numbers, result):
            raise NotApplicable
        # A formula is written for an `eps` or a `p` that makes sense, and for one reading of it.
        if call.readings or (kind == "boundary scalars" and (not call.is_elementwise or seed.checks_gradients)):
            raise NotApplicable
        case = case_calls.case_of(kind, call, seed.case, self._rounded)
        for name, operand in zip(seed.case.tensors, call.operands, strict=True):
            if operand.same_as is not None:
                first = list(seed.case.tensors)[operand.same_as]
                case = case_calls.with_one_tensor_twice(seed.op, case, seed.framework, first, name)
        if call.is_elementwise:
            trial = replace(seed, case=replace(case, rowwise=True, uniform=call.has_repeating_rows))
            return with_upstream_gradient(trial) if trial.checks_gradients else trial
        return self._with_its_values(replace(seed, case=case), call)

    def _with_its_values(self, trial: Trial, call: Call) -> Trial:
        values = self.family.values(trial.forward, call.seed)
        (result,) = values
        if call.form is not Form.PLAIN:
            trial = _in_its_form(trial, call.form, result)
        if any(each.in_float32 for each in call.operands):
            trial = _with_either_result(trial)
        outputs = [result]
        if trial.checks_gradients:
            trial = trial.with_argument("grad", _upstream(trial.result_format, result.value.shape))
            values = self.family.values(trial, call.seed)
            outputs += values
        # Only a long sum of one sign has a single right way to overflow.
        overflows = not call.terms and any(_overflows(each, trial.result_format) for each in outputs)
        if overflows and (trial.checks_gradients or not can_check_overflow(trial.result_format.numbers)):
            raise NotApplicable
        # Compiled references, such as einsum, overflow without raising, and infinities that meet then leave a NaN.
        if trial.case.name == "large values" and np.isnan(result.value).any():
            raise NotApplicable
        return replace(trial, planned=call, values=values, overflows=overflows)

    def _applicable(self, kind: str) -> Iterator[Trial]:
        for call in self.family.plan.calls(kind, self.format.numbers):
            with suppress(NotApplicable):
                yield self._trial(kind, call)

    def trials(self, kind: str) -> list[Trial]:
        compiles = ADAPTERS[next(iter(self.seeds.values())).framework].compiles_each_shape
        return list(islice(self._applicable(kind), _MOST_IF_COMPILED.get(kind) if compiles else None))


def _kinds(own: Sequence[Trial]) -> list[str]:
    """A record that lists edge values of its own knows the op's domain better than the plan does."""
    names = {each.case.name for each in own}
    left_out = {*names, *own[0].op.without, *_ONLY_FOR_ENTRIES}
    if not names.isdisjoint(edges.KINDS):
        left_out.update(edges.KINDS)
    if "real sizes" in own[0].op.without:
        left_out.update(LONG_KINDS)
    return [kind for kind in BY_MODE[own[0].mode] if kind not in left_out]


def varied_trials(own: Sequence[Trial], working: Sequence[Trial]) -> dict[str, list[Trial]]:
    """By kind. `own` are the cell's cases, and only those of them that are `working` are varied."""
    # Under autocast, the cases whose operands are all in the dtype go by the names that the plan has.
    names = (each.case.name.removeprefix(f"{IN_THE_DTYPE}: ") for each in working)
    seeds = {name: _without_upstream(each) for name, each in zip(names, working, strict=True) if _is_a_seed(each.case)}
    if not seeds:
        return {}
    first = own[0]
    # What an op should do with packed pairs is not defined.
    if first.format.packed:
        return {}
    try:
        family = _family(first.op, first.framework, first.mode, first.format.kind)
    except Exception:
        # A user's record need not have cases in the dtype that plans are made in.
        return {}
    variations = Variations(family, seeds, first.format)
    by_kind = {kind: variations.trials(kind) for kind in _kinds(own)}
    return {kind: trials for kind, trials in by_kind.items() if trials}


def _without_upstream(trial: Trial) -> Trial:
    if not trial.checks_gradients:
        return trial
    args = {name: each for name, each in trial.case.args.items() if name != "grad"}
    return replace(trial, case=replace(trial.case, args=args))
