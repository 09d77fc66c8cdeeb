"""Calls under a compiler: each as a function with what surrounds it, and many such functions as one graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Callable

from .frameworks.adapter import Adapter
from .judge.calls import Call, Context, Operand, Role
from .judge.ranges import NumberRange
from .protocol import ToCompile
from .scripts import literal

# A compiler takes a Python float for a constant until it has seen a second value, and the third call uses that graph.
_EARLIER_SCALARS = ("{} / 2", "{} / 4")
_NO_COMPILER = "{}"


def suits(context: Context, given: NumberRange, result: NumberRange | None) -> bool:
    """`result` is None unless the call gives one tensor."""
    if context is Context.CAST_BEFORE:
        return given.bits <= 16 and given.kind != "complex"
    if context is Context.CAST_AFTER:
        return result is not None and result.bits <= 16 and result.kind != "complex"
    return result is not None or context is not Context.BETWEEN_OPS


@dataclass(frozen=True)
class FunctionWriter:
    adapter: type[Adapter]
    call: Call
    # The names that the call's expression has for its operands, and for the Python floats that it is passed.
    names: Sequence[str]
    scalars: Sequence[str]
    given: NumberRange
    result: NumberRange | None

    def _cast(self, name: str, dtype: str) -> str:
        return self.adapter.cast_source.format(name, self.adapter.dtype_source.format(dtype))

    def _widened(self, name: str, numbers: NumberRange) -> str:
        return self._cast(name, "int32" if numbers.is_integral else "float32")

    @staticmethod
    def _negated(name: str, numbers: NumberRange) -> str:
        return f"~{name}" if numbers.is_integral else f"-{name}"

    def _outside(self, name: str, operand: Operand) -> str:
        if operand.role is Role.DATA and self.call.context is Context.CAST_BEFORE:
            return self._widened(name, self.given)
        if operand.role is Role.DATA and self.call.context is Context.BETWEEN_OPS:
            return self._negated(name, self.given)
        return name

    def _inside(self, name: str, operand: Operand) -> str:
        if operand.is_made_inside:
            value = literal(operand.values.flat[0].item())
            dtype = self.adapter.dtype_source.format(self.given.name)
            return self.adapter.full_source.format(shape=list(operand.shape), value=value, dtype=dtype)
        if operand.role is Role.DATA and self.call.context is Context.CAST_BEFORE:
            return self._cast(name, self.given.name)
        return self._outside(name, operand)

    def _returned(self) -> str:
        if self.result and self.call.context is Context.CAST_AFTER:
            return self._widened("result", self.result)
        if self.result and self.call.context is Context.BETWEEN_OPS:
            return self._negated("result", self.result)
        return "result"

    def _earlier_arguments(self, passed: dict[str, Operand]) -> list[list[str]]:
        ones = f"{self.adapter.functions}.ones_like({{}})"
        tensors = [ones.format(name) if each.role is Role.DATA else name for name, each in passed.items()]
        return [[*tensors, *map(each.format, self.scalars)] for each in _EARLIER_SCALARS[: 2 if self.scalars else 1]]

    def written(self, expression: str) -> ToCompile:
        operands = dict(zip(self.names, self.call.operands))
        passed = {name: each for name, each in operands.items() if not each.is_made_inside}
        is_called_again = self.call.context is Context.CALLED_AGAIN
        scalars = self.scalars if is_called_again else ()
        steps = [f"{name} = {step}" for name, each in operands.items() if (step := self._inside(name, each)) != name]
        body = [*steps, f"result = {expression}", f"return {self._returned()}"]
        calls = self._earlier_arguments(passed) if is_called_again else []
        calls.append([*map(self._outside, passed, passed.values()), *scalars])
        return ToCompile(
            "\n    ".join([f"def function({', '.join([*passed, *scalars])}):", *body]),
            tuple(", ".join(each) for each in calls),
            f"result = {self._returned()}" if self.call.context is Context.BETWEEN_OPS else "",
            must_run_eagerly=self.call.is_varied,
        )


def source_of(written: ToCompile, compiler: str) -> str:
    """Statements that set `result`. `compiler` is a template for the function that is called."""
    *earlier, last = written.arguments
    calls = [*(f"compiled({each})" for each in earlier), f"result = compiled({last})"]
    lines = [written.definition, f"compiled = {compiler.format('function')}", *calls, written.afterwards]
    return "\n".join(lines).strip()


@dataclass(frozen=True)
class GraphPart:
    written: ToCompile
    # Gives a namespace with fresh tensors, since a call may overwrite its own.
    namespace: Callable[[], dict[str, Any]]


def _as_one_graph(adapter: Adapter, parts: Sequence[GraphPart]) -> list[dict[str, Any]]:
    homes = [each.namespace() for each in parts]
    for part, home in zip(parts, homes):
        exec(part.written.definition, home)
    functions = [each["function"] for each in homes]

    def together(arguments: list[list[Any]]) -> list[Any]:
        return [function(*each) for function, each in zip(functions, arguments)]

    adapter.forget_compiled()
    compiled = eval(adapter.compile_source.format("together"), {**adapter.namespace(), "together": together})
    for calls_left in range(max(len(each.written.arguments) for each in parts), 0, -1):
        namespaces = homes if calls_left == 1 else [each.namespace() for each in parts]
        sources = [each.written.arguments[-calls_left:][0] for each in parts]
        results = compiled([eval(f"[{source}]", namespace) for source, namespace in zip(sources, namespaces)])
    for part, home, result in zip(parts, homes, results):
        home["result"] = result
        exec(part.written.afterwards, home)
        adapter.finish(home)
    return homes


def _error_of(adapter: Adapter, run: Callable[[], object]) -> Exception | None:
    try:
        run()
    except Exception as error:
        if not adapter.is_alive():
            raise
        return error
    return None


def _run_alone(adapter: Adapter, part: GraphPart, compiler: str) -> dict[str, Any] | Exception:
    namespace = part.namespace()
    if compiler != _NO_COMPILER:
        adapter.forget_compiled()
    code = compile(source_of(part.written, compiler), "<case>", "exec")
    return _error_of(adapter, lambda: adapter.execute(code, namespace)) or namespace


def _in_few_graphs(adapter: Adapter, parts: Sequence[GraphPart]) -> list[dict[str, Any] | Exception]:
    """A graph that fails is halved, until the part to blame is alone."""
    if len(parts) <= 1:
        return [_run_alone(adapter, each, adapter.compile_source) for each in parts]
    found: list[dict[str, Any] | Exception] = []
    if _error_of(adapter, lambda: found.extend(_as_one_graph(adapter, parts))):
        middle = len(parts) // 2
        return _in_few_graphs(adapter, parts[:middle]) + _in_few_graphs(adapter, parts[middle:])
    return found


def run_compiled(adapter: Adapter, parts: Sequence[GraphPart]) -> list[dict[str, Any] | Exception]:
    """For each part, a namespace with its `result`, or what it raised."""
    found = [_run_alone(adapter, each, _NO_COMPILER) for each in parts]
    groups: dict[object, list[int]] = {}
    for position, (part, eagerly) in enumerate(zip(parts, found)):
        if not isinstance(eagerly, Exception):
            # New scalars make the whole of their graph compile again.
            groups.setdefault(len(part.written.arguments) > len(_EARLIER_SCALARS), []).append(position)
        elif not part.written.must_run_eagerly:
            # A compiler may have code where the framework has no kernel, but more often it fails as well.
            groups[f"only {position}"] = [position]
    for positions in groups.values():
        for position, outcome in zip(positions, _in_few_graphs(adapter, [parts[each] for each in positions])):
            found[position] = outcome
    return found
