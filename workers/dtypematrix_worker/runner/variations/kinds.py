"""The kinds of variation. Each is the name of an edge case."""

from . import contexts, edges, magnitudes

MAGNITUDE_KINDS = tuple(magnitudes.BY_KIND)
# Their calls are large enough to be split between threads.
LONG_KINDS = ("real sizes", "real sizes, channels last", "terms that cancel")
OTHER_THREADS = "other threads"
FLOAT32_OPERANDS = "float32 operands"
ANOTHER_DTYPE = "another dtype"
# An op need not take these. If it does, its gradient must work, and its compiled result must have the same dtype.
MIXED_KINDS = (FLOAT32_OPERANDS, ANOTHER_DTYPE)
SCALARS_THAT_ROUND = "scalars that round"
# A refusal of these is news. An op need not have an in-place form for each dtype, or take mixed dtypes.
KINDS_THAT_SHOULD_RUN = (
    "real sizes",
    "real sizes, channels last",
    "other layouts",
    "other ranks",
    "optional arguments",
)
# The names of the edge cases. History compares cases by name, so these stay as they are.
EAGER_KINDS = (
    *edges.KINDS,
    *MAGNITUDE_KINDS,
    *LONG_KINDS,
    "other layouts",
    "other ranks",
    "in place",
    "out argument",
    "one tensor twice",
    *MIXED_KINDS,
    "large integers",
    "scalars out of range",
    "integers that wrap",
    "optional arguments",
    "boundary scalars",
    SCALARS_THAT_ROUND,
    OTHER_THREADS,
)
COMPILED_KINDS = (*contexts.BY_KIND, contexts.CONSTANTS, SCALARS_THAT_ROUND, *MIXED_KINDS, *edges.KINDS)
# Autocast changes neither layouts nor forms of call, but it does choose which kernel meets these values.
AUTOCAST_KINDS = (*edges.KINDS, *MAGNITUDE_KINDS, *LONG_KINDS)
BY_MODE = {"forward": EAGER_KINDS, "backward": EAGER_KINDS, "autocast": AUTOCAST_KINDS, "compile": COMPILED_KINDS}
KINDS = {*EAGER_KINDS, *COMPILED_KINDS}
