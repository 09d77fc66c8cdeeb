"""An entry's call under autocast or a compiler. It is run from source, so a repro script has the very same lines."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from ..frameworks.torch_adapter import TorchAdapter
from ..graphs import FunctionWriter, source_of
from ..judge.calls import Call, Context
from ..judge.ranges import NumberRange
from ..protocol import ToCompile
from ..scripts import literal
from .arguments import Arguments, with_tensors
from .describing import Verbatim, argument_list
from .evaluation import Subject
from .tensors import mapped, range_of, tensors_in


@dataclass(frozen=True)
class CallSource:
    subject: Subject
    call: Call
    dtype: Any
    # The dtype of the plain call's result, if that is one tensor.
    result: NumberRange | None = None
    # How the op is written.
    function: str = "op"

    @property
    def names(self) -> list[str]:
        return [f"x{position}" for position in range(len(self.call.operands))]

    @property
    def scalars(self) -> dict[str, float]:
        """Those that are passed to the compiled function. Any other is written into it."""
        is_passed = self.call.context is Context.CALLED_AGAIN
        return {f"scalar{index}": each for index, each in enumerate(self.call.fractions) if is_passed}

    @property
    def arguments(self) -> str:
        fractions: Any = tuple(map(Verbatim, self.scalars)) or self.call.fractions
        names = [*map(Verbatim, self.names)]
        given = with_tensors(replace(self.call, fractions=fractions), names, self.dtype, Verbatim("device"))
        return argument_list(mapped(given, lambda each: Verbatim(literal(each))))

    @property
    def types(self) -> list[type[Any]]:
        """Those of its arguments that have to be imported."""
        kinds = dict.fromkeys(map(type, self.call.seed.others))
        return [each for each in kinds if each.__module__ not in ("builtins", "torch")]

    def to_compile(self) -> ToCompile:
        writer = FunctionWriter(TorchAdapter, self.call, self.names, [*self.scalars], range_of(self.dtype), self.result)
        return writer.written(f"{self.function}({self.arguments})")

    def statements(self) -> str:
        """They set `result`."""
        if self.subject.compiles:
            return source_of(self.to_compile(), TorchAdapter.compile_source)
        template = TorchAdapter.mode_sources["autocast" if self.subject.autocasts else "forward"]
        return template.format(call=f"{self.function}({self.arguments})", dtype=self.dtype)

    def variables(self, arguments: Arguments) -> dict[str, Any]:
        """What the statements need, besides torch and the device."""
        types = {each.__name__: each for each in self.types}
        return {**types, **self.scalars, **dict(zip(self.names, tensors_in(arguments))), "op": self.subject.info.op}
