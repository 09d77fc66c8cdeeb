"""A case as source code. The runner executes it, and a repro script prints the very same lines."""

from dataclasses import replace
from typing import Any

import numpy as np

from dtypematrix_worker.records.modes import MODE_RULES
from dtypematrix_worker.records.number_formats import Format
from dtypematrix_worker.records.op import Tensor
from dtypematrix_worker.records.trial import Trial
from dtypematrix_worker.runner import scripts
from dtypematrix_worker.runner.frameworks import ADAPTERS
from dtypematrix_worker.runner.graphs import FunctionWriter, source_of
from dtypematrix_worker.runner.protocol import RunCase, ToCompile


def literal(value: Any, framework: str) -> str:
    if isinstance(value, Format):
        return ADAPTERS[framework].dtype_source.format(value.name)
    if isinstance(value, list):
        return f"[{', '.join(literal(each, framework) for each in value)}]"
    return scripts.literal(value)


def settings(trial: Trial) -> str:
    return ADAPTERS[trial.framework].switch_source.format(trial.needs_the_switch)


def preparation(trial: Trial) -> str:
    constants = {name: arg for name, arg in trial.case.args.items() if not isinstance(arg, Tensor)}
    lines = [f"{name} = {literal(arg, trial.framework)}" for name, arg in constants.items()]
    return "\n".join([*lines, trial.case.prepare]).strip()


def _to_compile(trial: Trial) -> ToCompile | None:
    if not MODE_RULES[trial.mode].compiles:
        return None
    call = trial.planned or trial.call
    numbers = (trial.format.numbers, trial.result_format.numbers)
    writer = FunctionWriter(ADAPTERS[trial.framework], call, [*trial.case.tensors], call.fraction_names, *numbers)
    return writer.written(trial.expression)


def call(trial: Trial) -> str:
    adapter = ADAPTERS[trial.framework]
    if written := _to_compile(trial):
        return source_of(written, adapter.compile_source)
    names = ", ".join(trial.differentiated if trial.checks_gradients else trial.case.tensors)
    dtype = literal(trial.format, trial.framework)
    return adapter.mode_sources[trial.mode].format(call=trial.expression, names=names, dtype=dtype)


def job(trial: Trial) -> RunCase:
    return RunCase(
        setup=trial.op.setup,
        tensors={name: each.wire for name, each in trial.case.tensors.items()},
        prepare=preparation(trial),
        call=call(trial),
        to_compile=_to_compile(trial),
        # Under autocast they would speak of the operands as they were before it cast them.
        traits="" if MODE_RULES[trial.mode].autocasts else trial.case.traits.get(trial.framework, ""),
        settings=settings(trial),
    )


def _assignment(name: str, tensor: Tensor, framework: str) -> str:
    adapter = ADAPTERS[framework]
    fmt = tensor.format
    if not adapter.has_strides(fmt.name):
        tensor = replace(tensor, order=None, padded=False, spaced=False)
    wire = tensor.wire
    is_plain = fmt.name in adapter.plain_dtypes
    stored = (
        fmt.decode(wire.data) if is_plain else np.frombuffer(wire.data, "uint8" if fmt.bits <= 8 else f"int{fmt.bits}")
    )
    source = scripts.tensor_source(adapter, fmt.name, stored.reshape(wire.shape), wire.repeats)
    if wire.spaced or wire.padded:
        source += "[..., ::2]" if wire.spaced else "[..., :-1]"
    elif wire.permute:
        source = adapter.permuted.format(tensor=source, axes=list(wire.permute))
    comment = f"  # {fmt.decode(wire.data).tolist()}" if not is_plain and stored.size <= 4 else ""
    return scripts.wrapped(f"{name} = {source}") + comment


def script_lines(trial: Trial) -> list[str]:
    lines = [trial.op.setup, settings(trial) if trial.needs_the_switch else ""]
    lines += [_assignment(name, each, trial.framework) for name, each in trial.case.tensors.items()]
    return [*filter(None, [*lines, preparation(trial), call(trial)])]
