"""The built-in records, a file per family. Add an op by adding a record to a family's OPS."""

from dataclasses import replace
from types import ModuleType

from dtypematrix_worker.ops import (
    assignment,
    attention,
    cast,
    categorical,
    collectives,
    comparison,
    elementwise,
    exporting,
    foreach,
    grouped_mm,
    int_mm,
    jax_products,
    layout,
    matrix,
    mkldnn,
    neural,
    optimisers,
    quantised_products,
    quantising,
    recurrent,
    reduction,
    scaled_mm,
    scaled_mm_recipes,
    shared,
    training_step,
)
from dtypematrix_worker.records.modes import NOT_AUTOCAST
from dtypematrix_worker.records.op import Op

# A program chooses the dtypes of these ops' operands itself, so autocast does not mix them.
_APART_FROM_AUTOCAST = (cast, mkldnn, scaled_mm, scaled_mm_recipes, int_mm, quantised_products, optimisers, foreach)


def _in_its_modes(op: Op, family: ModuleType) -> Op:
    if family not in _APART_FROM_AUTOCAST:
        return op
    return replace(op, modes=[mode for mode in op.modes if mode in NOT_AUTOCAST])


def _records_of(*families: ModuleType) -> dict[str, Op]:
    return {op.name: _in_its_modes(op, family) for family in families for op in family.OPS}


# Every run probes these, so they must stay few and quick.
CORE = _records_of(cast, mkldnn, layout, elementwise, comparison, reduction, matrix, scaled_mm, neural)
# These are probed in the full suite, or when they are asked for by name.
BEYOND_CORE = _records_of(
    *(assignment, grouped_mm, int_mm, optimisers, recurrent, scaled_mm_recipes),
    *(quantised_products, quantising, attention, foreach, training_step, collectives, exporting),
    *(jax_products, categorical, shared),
)

RECORDS = CORE | BEYOND_CORE

# The module that an op takes seconds to import. A sweep imports it once, and not each time it replaces a runner.
SLOW_IMPORTS = {op.name: "torch._dynamo" for op in (*optimisers.OPS, attention.FLEX)}
