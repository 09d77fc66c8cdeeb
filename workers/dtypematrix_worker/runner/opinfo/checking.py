"""What an entry's call should give, by the best evidence there is, put before the judge."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..judge.calls import Call, Context, Form
from ..judge.disturbance import Disturbance
from ..judge.expected import Expected, Output
from ..judge.extremes import as_an_overflow, can_check_overflow, guards_zeros
from ..judge.findings import Finding, Reference
from ..judge.judging import UNCHECKED, is_right, judge, wrong_form
from ..judge.ranges import Array, NumberRange
from ..judge.severity import is_ordinary
from ..judge.tolerance import Tolerance
from ..variations import autocast, contexts
from .arguments import as_held, build, plain
from .evaluation import Subject
from .evidence import Memory, ReferenceRun, as_evidence, from_outside, in_a_wide_dtype, witnesses
from .kernels import BetweenKernels, RangeWatch, disturbed
from .quirks import Quirk
from .survey import Facts
from .tensors import as_array, as_output, complex_of, is_inexact, mapped, name_of, range_of, real_of

# An op that has to round its integers, as resizing an image does, may do so twice.
_INTEGER_ROUNDINGS = 2
# A float64 result below this share of its terms is what is left when they cancel.
_RESIDUE = 2.0**-44
# In an exponential, a sum and a logarithm, and one to spare.
_ROUNDINGS_OF_ONE = 4


@dataclass
class EntryCheck:
    subject: Subject
    call: Call
    facts: Facts
    dtype: Any
    tensors: list[Any]
    memory: Memory
    # Whether the outputs came from the CPU's eager kernels, as the evidence does.
    is_eager_cpu: bool = True
    # Whether to seek evidence outside torch. Finite differences are too costly for every call.
    looks_outside: bool = True
    # What a default of the device promises, if that is less than the dtype does.
    promised_eps: float | None = None
    # For a compiled call, what it gives without the compiler.
    plain_outputs: Sequence[Any] = ()
    autocasts: bool = False

    @cached_property
    def _plain(self) -> Call:
        """The call for the evidence."""
        call = plain(self.call, keeps_aliases=self.subject.backward)
        if call.readings:
            call = replace(call, fractions=call.readings[0], readings=())
        if call.has_repeating_rows:
            return call.changed(range(len(call.operands)), lambda each: replace(each, repeats=(1, 2)))
        return call

    @cached_property
    def _held(self) -> Call:
        return as_held(self.call, self.dtype)

    @cached_property
    def _numbers(self) -> NumberRange:
        return range_of(self.dtype)

    def _in_a_wide_dtype(self, subject: Subject, gives_floats: bool = True) -> ReferenceRun | None:
        return in_a_wide_dtype(subject, self._plain, self.dtype, gives_floats, self.memory)

    @cached_property
    def _wide(self) -> ReferenceRun | None:
        asks_for_no_order = self.call.seed.kwargs.get("sorted") is False
        if asks_for_no_order or (self.subject.backward and Quirk.GRADIENT_UNCHECKED in self.subject.quirks):
            return None
        return self._in_a_wide_dtype(self.subject, any(is_inexact(each.dtype) for each in self.tensors))

    @cached_property
    def outputs(self) -> list[Output]:
        outputs = [*map(as_output, self.tensors)]
        if self.call.context is Context.CAST_AFTER:
            outputs = [outputs[0].narrowed_to(range_of(self.plain_outputs[0].dtype))]
        for position, values in enumerate(self._wide.values[: len(outputs)] if self._wide else ()):
            # What a kernel saves for its gradient is its own affair: in eval mode, the CPU's batch norm saves nothing.
            if position > 0 and values.shape == (0,) and not self.subject.backward and not self.is_eager_cpu:
                outputs[position] = replace(outputs[position], values=values)
        if self.subject.is_unique:
            return outputs
        return [Output(self.subject.comparable(each.values), each.numbers, each.shape) for each in outputs]

    @cached_property
    def _best(self) -> ReferenceRun | None:
        wide = self._wide
        if wide is None or self.call.known_outputs is not None:
            return wide and replace(wide, values=self.call.known_outputs or [])
        if Quirk.ONLY_SHAPE_CHECKED in self.subject.quirks:
            return replace(wide, reference=Reference("shape"))
        return (self.looks_outside and from_outside(self.subject, self._plain, self.dtype, wide, self.memory)) or wide

    def expected(self) -> list[Expected]:
        return [] if self._best is None or self.facts.is_random else self._expected_by(self._best)

    def _traits(self) -> dict[str, str]:
        floats = [self.call.operands[position] for position in self.call.positions_in_the_dtype]
        if self.autocasts and self.outputs and floats and all(each.in_float32 for each in floats):
            return {autocast.RESULT_TRAIT: self.outputs[0].numbers.name}
        if self.call.context is Context.CAST_AFTER and not self.outputs[0].numbers.is_integral:
            was_rounded = self.tensors[0].to(self.plain_outputs[0].dtype).float().equal(self.tensors[0])
            return {} if was_rounded or self.tensors[0].isnan().any() else contexts.UNROUNDED
        return {}

    def finding(self) -> Finding:
        finding = self._finding()
        traits = self._traits()
        return replace(finding, traits=traits) if traits else finding

    def _finding(self) -> Finding:
        best = self._best
        if best is None:
            return UNCHECKED
        if self.call.readings and [each.dtype for each in self.plain_outputs] == [torch.bool]:
            # A compiler may compute with the unrounded scalar, but a comparison with it must fall the same way.
            eagerly = Expected(as_array(self.plain_outputs[0]), Reference("torch", self._numbers.name))
            return judge(self._held, self.outputs, [eagerly])
        is_the_same_run = best is self._wide and best.dtype == self.dtype and self.is_eager_cpu
        if not is_the_same_run or self._plain is not self.call:
            finding = self._against(best)
        else:
            finding = self._by_witnesses() if self.call.terms or not self.call.is_varied else UNCHECKED
        # One seed need not give the same draws in two dtypes.
        is_about_draws = self.facts.is_random and finding.difference is not None
        is_another_dtype = bool(self.plain_outputs and finding.difference and finding.difference.kind == "dtype")
        return UNCHECKED if is_about_draws and not is_another_dtype else finding

    def _by_witnesses(self) -> Finding:
        """For a dtype that has no wider one. A witness may be the one at fault, so it takes two to convict."""
        against: list[Finding] = []
        for witness in witnesses(self.subject, self._plain, self.dtype):
            finding = self._against(witness, is_a_witness=True)
            if finding.is_a_fault:
                against.append(finding)
            elif finding.reference:
                return finding
            if len(against) == 2:
                return against[0]
        return replace(against[0], status="unknown") if against else UNCHECKED

    def _against(self, evidence: ReferenceRun, is_a_witness: bool = False) -> Finding:
        expected = self._expected_by(evidence, checks_the_dtype=not is_a_witness)
        if is_right(self.call, self.outputs, expected):
            return Finding("supported", reference=evidence.reference)
        if len(self.call.readings) > 1 and not wrong_form(self.outputs, expected):
            # Disturbing the inputs would part the scalar from the element, and so excuse two results in one row.
            return judge(self._held, self.outputs, self._in_any_reading(expected))
        if difference := wrong_form(self.outputs, expected):
            # The length of an `arange`, say, hangs on how its step is rounded. A call in place cannot broadcast.
            may_differ = self.call.seed.has_a_fraction or self.call.form is Form.IN_PLACE
            is_excused = is_a_witness or (may_differ and difference.kind != "dtype")
            return UNCHECKED if is_excused else judge(self.call, self.outputs, expected)
        narrow = evidence.dtype if is_a_witness else self.dtype
        fits = self._gives_what_it_can_hold()
        if not fits and not self.subject.backward and not is_a_witness:
            numbers = [each.numbers for each in self.outputs]
            return judge(self._held, self.outputs, [*map(as_an_overflow, expected, numbers)])
        if not fits or self._overflows_on_the_way(narrow, evidence):
            return judge(self._held, self.outputs, [replace(each, is_free=True) for each in expected])
        if self._centres is None and self._numbers.is_integral:
            return judge(self._held, self.outputs, expected)
        if self._centres:
            expected = [
                replace(each[0], spread=self._lost_in_cancelling(*each)) for each in zip(expected, self._centres)
            ]
        return judge(self._held, self.outputs, expected, self._rerun)

    def _in_any_reading(self, expected: list[Expected]) -> list[Expected]:
        readings = [replace(self.call, readings=(each,)) for each in self.call.readings[1:]]
        others = [each for each in (replace(self, call=call).expected() for call in readings) if each]
        return [
            replace(own, alternatives=[(np.ones(own.value.shape, bool), each[position]) for each in others])
            for position, own in enumerate(expected)
        ]

    def _expected_by(self, evidence: ReferenceRun, checks_the_dtype: bool = True) -> list[Expected]:
        expected = [self._one_expected(evidence, position) for position in range(len(evidence.values))]
        # Of the first output alone, since statistics beside a result are often kept wider.
        if checks_the_dtype and expected and self.tensors:
            expected[0] = replace(expected[0], dtypes=self._dtypes(evidence.output_dtypes[0]))
        return expected

    def _dtypes(self, in_wide: Any) -> tuple[str, ...]:
        """An op may give one dtype whatever it is given. A Python number has none."""
        sample = self.call.seed
        if self.plain_outputs:
            return (name_of(self.plain_outputs[0].dtype),)
        if self.autocasts:
            # Autocast may narrow an op or keep it wide, but may not choose the other 16-bit dtype.
            return (name_of(self.dtype), "float32", "float64") if in_wide == torch.float64 else ()
        if sample.has_our_option and sample.kwargs.get("dtype") is in_wide and not self.subject.backward:
            return (name_of(sample.dtype_argument(in_wide, self.dtype)),) if sample.is_mixed else ()
        if sample.is_mixed or self.call.is_varied or not is_inexact(self.dtype) or not self.tensors[0].ndim:
            return ()
        narrowed = complex_of(real_of(self.dtype)) if in_wide.is_complex else real_of(self.dtype)
        return tuple(dict.fromkeys(map(name_of, [narrowed, in_wide] if is_inexact(in_wide) else [in_wide])))

    def _one_expected(self, evidence: ReferenceRun, position: int) -> Expected:
        value = evidence.values[position]
        shape = (len(value), self.call.operands[0].shape[1]) if self.call.has_repeating_rows else value.shape
        value = self.subject.comparable(value)
        output = self.outputs[position].numbers if position < len(self.outputs) else self._numbers
        # The least precise dtype that had a part in the two results.
        involved = (self._numbers, output, range_of(evidence.dtype), range_of(evidence.output_dtypes[position]))
        precision = max(involved, key=lambda each: each.eps)
        if any(each.is_of_another_dtype for each in self.call.operands):
            precision = max(precision, range_of(torch.float32), key=lambda each: each.eps)
        if self.promised_eps:
            precision = replace(precision, eps=max(precision.eps, self.promised_eps))
        is_as_precise = precision.eps == self._numbers.eps == output.eps and evidence.reference.kind == "torch"
        is_exact = self.facts.moves_values and self._plain is self.call.seed.call and is_as_precise
        has_fractions = output.is_integral and value.dtype.kind != "i" and (value != np.round(value)).any()
        return Expected(
            np.round(value) if has_fractions else value,
            evidence.reference,
            error=np.full(value.shape, _INTEGER_ROUNDINGS) if has_fractions else None,
            tolerance=None if is_exact else Tolerance(precision, output, self.call.is_elementwise, self.call.terms),
            is_free=evidence.reference.kind == "shape"
            or self._hangs_on_ties(position)
            or self._undefined(value, output),
            checks_overflow=self._overflows_one_way(output),
            guards_zeros=not self.subject.backward and guards_zeros(self.call, self._numbers, output),
            checks_non_finite=self.call.is_varied,
            is_sorted=not self.subject.is_unique,
            whole_shape=tuple(shape),
        )

    def _overflows_one_way(self, output: NumberRange) -> bool:
        if output.is_integral:
            return self.call.wraps
        if self.subject.backward or output.kind != "float":
            return False
        return output.bits >= 16 if self.call.is_elementwise else self.call.is_varied and can_check_overflow(output)

    def _hangs_on_ties(self, position: int) -> bool:
        """Whether an output holds indices that another device may rightly choose otherwise."""
        if (
            self.is_eager_cpu
            or self.subject.backward
            or position == 0
            or Quirk.TIES_UNCHECKED not in self.subject.quirks
        ):
            return False
        return len(np.unique(self._held.operands[0].values)) < self.call.operands[0].size

    def _undefined(self, value: Array, output: NumberRange) -> Array | bool:
        if self.subject.backward:
            if not np.isnan(value).any():
                return False
            # There is no gradient there, unless the NaN is the input's.
            data = [is_ordinary(each.values, each.numbers) for each in self._held.operands if each.numbers]
            by_element = np.logical_and.reduce(data) if self.call.is_elementwise else all(each.all() for each in data)
            return np.asarray(np.isnan(value) & by_element)
        if output.kind == "int" and not self._numbers.is_integral:
            return np.asarray(value == output.lowest)  # It is what x86 makes of a NaN.
        if self.call.is_elementwise and self._numbers.is_integral and not output.is_integral:
            # An integer becomes a float32 first, and a large one is then another number.
            data = [each.values for each in self._held.operands if each.numbers]
            return np.asarray(np.any([each != each.astype(np.float32) for each in data], axis=0))
        return False

    def _gives_what_it_can_hold(self) -> bool:
        """Otherwise values that we made up for a compound op show nothing."""
        if not self.call.is_varied or self.call.is_elementwise or self._numbers.is_integral:
            return True
        wide = self._in_a_wide_dtype(self.subject)
        forward = self._in_a_wide_dtype(self.subject.forward) if self.subject.backward else None
        results = [*zip(wide.values if wide else (), (each.numbers for each in self.outputs))]
        results += [(values, self._numbers) for values in forward.values] if forward else []
        has_a_nan = any(np.isnan(each.values).any() for each in self.call.operands)
        floats = [(values, numbers) for values, numbers in results if values.dtype.kind != "i"]
        return all((numbers.holds(values) | (has_a_nan & np.isnan(values))).all() for values, numbers in floats)

    def _overflows_on_the_way(self, narrow: Any, evidence: ReferenceRun) -> bool:
        """Integers wrap by design. A float that overflows on the way to a result that it can hold is at fault."""
        is_excused = not self.call.is_varied or range_of(narrow).is_integral or narrow != self.dtype
        if not is_excused or range_of(narrow).bits == 64 or self.call.is_out_of_range or self.call.wraps:
            return False
        if self._numbers.is_integral and evidence.reference.kind == "catalogue":
            return False  # Where the result is an integer, NumPy wrapped too.
        if self._numbers.is_integral and all(is_inexact(each.dtype) for each in self.tensors):
            wide = torch.int64
        else:
            wide = evidence.dtype if narrow == self.dtype else self.dtype
        with RangeWatch(narrow) as watch:
            try:
                self.subject.run(self._plain, wide, via=self.dtype)
            except Exception:
                return False
        return bool(watch.left_the_range)

    @cached_property
    def _centres(self) -> list[Array] | None:
        """The results in float64, from which disturbed ones move away."""
        wide = self._in_a_wide_dtype(self.subject)
        if wide is None or real_of(wide.dtype) != torch.float64 or len(wide.values) != len(self.outputs):
            return None
        return [*map(self.subject.comparable, wide.values)]

    def _lost_in_cancelling(self, expected: Expected, centre: Array) -> Array | float:
        """No disturbance moves a result that is zero by cancellation."""
        tolerance = expected.tolerance
        if tolerance is None or self.call.is_elementwise or centre.shape != expected.value.shape:
            return 0.0
        if Quirk.CANCELS_AT_ONE in self.subject.quirks and self._numbers.bits >= 32 and not self.call.terms:
            return _ROUNDINGS_OF_ONE * tolerance.precision.eps / tolerance.slack
        sizes = np.abs(centre)
        if self.subject.backward:
            # What float64 leaves of a gradient shows what is lost.
            return float(sizes[sizes < _RESIDUE].max(initial=0) * tolerance.precision.eps / np.finfo(float).eps)
        if not self.call.keeps_ties or tolerance.output.is_integral:
            return 0.0
        # Equal terms, as in a Fourier transform, may leave one ulp. The tolerance multiplies a spread by its slack.
        term = np.abs(self.call.operands[self.call.data_positions[0]].values).max(initial=0)
        return np.where(sizes < _RESIDUE * term, term * tolerance.precision.working_eps / tolerance.slack, 0.0)

    def _may_move(self, output: NumberRange, moved: Array) -> bool:
        if not output.is_integral:
            return True
        if self._numbers.is_integral:
            # An output that stays an integer when the input is a float is an index, and a tie leaves it open.
            return moved.dtype.kind == "i" and output.kind != "bool"
        # Comparing two tensors involves no rounding. Comparing with a Python number or a tolerance does.
        return not self.call.is_elementwise or self.call.seed.has_a_fraction or "close" in self.subject.info.name

    def _rerun(self, disturbance: Disturbance) -> list[Array] | None:
        if self._centres is None or not disturbance.share:
            return self._centres
        backward = self.subject.backward
        # A gradient at equal values is a difference of large terms, which each round in their own way.
        disturbance = replace(disturbance, keeps_ties=disturbance.keeps_ties and not backward)
        floor = self._numbers.smallest / 2 if self.call.terms or backward else 0.0
        torch.default_generator.manual_seed(0)
        try:
            arguments = build(self._plain, torch.complex128 if self.dtype.is_complex else torch.float64, via=self.dtype)
            arguments = mapped(arguments, lambda each: disturbed(each, disturbance))
            with BetweenKernels(disturbance, backward, floor):
                tensors = self.subject.on(self._plain, arguments)
        except Exception:
            return self._centres if self._numbers.is_integral else None
        moved = [self.subject.comparable(each) for each in as_evidence(self.subject, arguments, tensors)]
        triples = zip(self.outputs, moved, self._centres)
        return [each if self._may_move(output.numbers, each) else centre for output, each, centre in triples]
