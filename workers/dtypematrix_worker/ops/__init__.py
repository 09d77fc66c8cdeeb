"""The core ops, a file per family. Add an op by adding a record to a family's OPS."""

from dtypematrix_worker.ops import (
    cast,
    comparison,
    elementwise,
    layout,
    matrix,
    mkldnn,
    neural,
    reduction,
    scaled_mm,
)
from dtypematrix_worker.records.op import Op

CORE: dict[str, Op] = {
    op.name: op
    for family in (cast, mkldnn, layout, elementwise, comparison, reduction, matrix, scaled_mm, neural)
    for op in family.OPS
}
