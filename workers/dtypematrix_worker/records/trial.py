"""A record's case, as it is called in one cell."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dtypematrix.names.modes import Mode
from dtypematrix_worker.records.modes import MODE_RULES
from dtypematrix_worker.records.number_formats import FORMATS, Format
from dtypematrix_worker.records.op import Accuracy, Case, Op, Tensor
from dtypematrix_worker.runner.frameworks import ADAPTERS
from dtypematrix_worker.runner.judge import defaults
from dtypematrix_worker.runner.judge.calls import Call, Context, Operand
from dtypematrix_worker.runner.judge.expected import Expected


@dataclass(frozen=True, eq=False)
class Trial:
    op: Op
    case: Case
    format: Format
    framework: str
    mode: Mode
    # The names of those that are on for the device.
    loose_defaults: Sequence[str] = ()
    # For a variation whose sums are no longer exact: the call as it was planned, and the reference's bare values.
    planned: Call | None = None
    values: Sequence[Expected] = ()
    # Some of those are beyond the dtype's range.
    overflows: bool = False

    @cached_property
    def call(self) -> Call:
        tensors = self.case.tensors.values()
        fractions = tuple(each for each in self.case.args.values() if type(each) is float)
        if shape := self.case.shape_of_repeating_rows:
            rows = (Operand(each.values[:, :1], repeats=(1, shape[1]), numbers=each.format.numbers) for each in tensors)
            return Call(self.case.name, tuple(rows), fractions=fractions, is_elementwise=True)
        operands = tuple(Operand(each.values, repeats=each.repeats, numbers=each.format.numbers) for each in tensors)
        if self.planned:
            return replace(self.planned, operands=operands)
        is_a_sweep = self.case.rowwise and {each.values.ndim for each in tensors} == {1}
        return Call(self.case.name, operands, fractions=fractions, is_elementwise=is_a_sweep)

    @property
    def promised_eps(self) -> float | None:
        is_long = self.planned is not None and self.planned.terms > 0
        return defaults.promised_eps(self.op.name, self.format.name, self.loose_defaults, is_long)

    @property
    def may_cut_inputs(self) -> bool:
        default = defaults.loose_default_for(self.op.name, self.format.name, self.loose_defaults)
        return default is not None and not default.only_in_long_sums

    @property
    def needs_the_switch(self) -> bool:
        """Whether it is about a dtype that the framework has only on request. Indices may be narrowed."""
        narrowed = ADAPTERS[self.framework].narrowed_by_default
        if not narrowed or self.format.name in narrowed:
            return bool(narrowed)
        indices = {name for name, each in self.case.tensors.items() if each.constant and each.format.is_integral}
        data = replace(self.case, args={name: each for name, each in self.case.args.items() if name not in indices})
        return not data.dtypes.isdisjoint(narrowed)

    @property
    def checks_gradients(self) -> bool:
        return MODE_RULES[self.mode].checks_gradients

    @property
    def may_come_wider(self) -> bool:
        """Whether its setting may leave the result in a wider dtype than the plain call gives."""
        return MODE_RULES[self.mode].autocasts or self.call.context is Context.CAST_AFTER

    @property
    def expression(self) -> str:
        return (self.case.calls or self.op.calls)[self.framework]

    @property
    def accuracy(self) -> Accuracy:
        return "stepwise" if self.promised_eps else self.case.accuracy or self.op.accuracy

    @property
    def differentiated(self) -> list[str]:
        return [name for name, each in self.case.tensors.items() if not each.constant and name != "grad"]

    @cached_property
    def result_dtypes(self) -> Collection[str]:
        dtypes = (self.case.result or self.op.result)(self.format, self.framework)
        narrowed = {} if self.needs_the_switch else ADAPTERS[self.framework].narrowed_by_default
        return tuple(dict.fromkeys(narrowed.get(each, each) for each in dtypes))

    @property
    def output_dtypes(self) -> list[Collection[str]]:
        if self.checks_gradients:
            return [(self.case.args[name].format.name,) for name in self.differentiated]
        return [self.result_dtypes]

    @property
    def result_format(self) -> Format:
        """The likeliest."""
        return FORMATS[next(iter(self.result_dtypes))]

    @property
    def forward(self) -> "Trial":
        return replace(self, mode="forward") if self.checks_gradients else self

    def with_argument(self, name: str, argument: Tensor) -> "Trial":
        return replace(self, case=replace(self.case, args={**self.case.args, name: argument}))

    def rows(self, chosen: slice) -> "Trial":
        return replace(self, case=self.case.rows(chosen))
