"""What one installed torch shows of the names that stand for our ops."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from name_checks import COMPARED_DTYPES, Checks, meanings_of
from other_torch import read_in

from dtypematrix.names.dtypes import DTYPES
from dtypematrix.names.op_lists import FULL_SUITE_RECORDS
from dtypematrix.names.ops import canonical_op
from dtypematrix.names.recorded import recorded_ops
from dtypematrix.names.torch_names import OpMeaning
from dtypematrix_worker.ops import RECORDS
from dtypematrix_worker.records.number_formats import FORMATS

# A parameter needs a gradient, so a module that has one cannot be made in these.
_WITHOUT_GRADIENTS = [dtype for dtype, family in DTYPES.items() if family in ("int", "uint", "bool")]
# The records of the cast and of the fused optimisers are calls of these kernels, which the catalogue lacks.
_KERNELS_OF_RECORDS = re.compile(r"(aten|torch|torch\.Tensor)\.(copy_|_fused_\w+_)(\.default)?")
# It has kernels of its own for several processes, and calls batch_norm only for one.
_MODULES_WITH_OWN_KERNELS = ("torch.nn.SyncBatchNorm",)


def _kernel(overload: str) -> str:
    return overload.rpartition(".")[0]


def _groups(meanings: dict[str, OpMeaning], entries: Iterable[str]) -> list[tuple[str, str, list[str]]]:
    """An op that is no entry, as `div` is not, goes by the entries that are its variants."""
    entries_by_op = defaultdict(list)
    for entry in entries:
        entries_by_op[canonical_op(entry)].append(entry)
    names = defaultdict(list)
    for name, meaning in meanings.items():
        for op in meaning.ops:
            for entry in entries_by_op.get(op) or _plainest_variants(op, entries_by_op):
                names[entry, meaning.mode or "forward"].append(name)
    return [(entry, mode, its_names) for (entry, mode), its_names in names.items()]


def _plainest_variants(op: str, entries_by_op: dict[str, list[str]]) -> list[str]:
    variants = (f"{op}.no_rounding_mode", f"{op}.reduction_no_dim")
    return [entry for variant in variants for entry in entries_by_op.get(variant, ())]


def _is_what_the_probe_calls(name: str, meaning: OpMeaning, signatures: dict[str, list[str]]) -> bool:
    """Such a name needs no comparison. An overload is one only if its operator has no other."""
    if _KERNELS_OF_RECORDS.fullmatch(name):
        return True
    if name in signatures:
        prefix = f"{_kernel(name)}."
        others = (its for each, its in signatures.items() if each.startswith(prefix))
        return _is_what_the_probe_calls(_kernel(name), meaning, {}) and all(its == signatures[name] for its in others)
    record = recorded_ops("torch").get(meaning.name)
    called = record.function.rpartition(".")[2] if record and record.function else meaning.name
    word = re.sub(r"^(aten|torch(\.Tensor|\.nn\.functional)?)\.", "", name)
    return not meaning.mode and word.replace(".", "_") == called.replace(".", "_")


def _dtypes_without_a_call(name: str, meaning: OpMeaning) -> list[str] | None:
    """Those in which no ordinary case of its record calls it. None if none ever does."""
    if meaning.name not in FULL_SUITE_RECORDS or meaning.mode:
        return None
    op = RECORDS[meaning.name]
    function = re.compile(rf"torch[\w.]*\.{re.escape(name.rpartition('.')[2])}\b")

    def is_called_in(dtype: str) -> bool:
        sources = ((case.calls or op.calls)["torch"] for case in op.cases(FORMATS[dtype]) if not case.edge)
        return any(map(function.search, sources))

    without = [dtype for dtype in COMPARED_DTYPES if not is_called_in(dtype)]
    return None if without == COMPARED_DTYPES else without


def _add_forms_with_out(differing: dict[str, list[str]], signatures: dict[str, list[str]]) -> None:
    """An overload with `out` is the same kernel as the one that has its other arguments."""
    by_signature = {(_kernel(name), *signatures[name]): differing[name] for name in differing if name in signatures}
    for name, signature in signatures.items():
        if (same := by_signature.get((_kernel(name), *signature))) is not None:
            differing.setdefault(name, same)


def check_torch(python: str, ops: Collection[str] = (), *, makes_calls: bool = True) -> Checks:
    version, found = read_in(python, "name_calls", "existing_names")
    signatures: dict[str, list[str]] = found["signatures"]
    kernels = set(map(_kernel, signatures))
    callables = meanings_of([*found["functions"], *signatures, *sorted(kernels)], ops)
    modules = meanings_of(found["modules"], ops)
    differing: dict[str, list[str]] = {}
    if makes_calls:
        groups = _groups(callables, read_in(python, "name_calls", "entry_names")[1])
        _, differing = read_in(python, "name_calls", "differing_dtypes", groups, COMPARED_DTYPES)
    _add_forms_with_out(differing, signatures)
    for name, meaning in callables.items():
        if name not in differing and _is_what_the_probe_calls(name, meaning, signatures):
            differing[name] = []
        elif name not in differing and (without := _dtypes_without_a_call(name, meaning)) is not None:
            differing[name] = without
    for name in modules.keys() - _MODULES_WITH_OWN_KERNELS:
        differing[name] = _WITHOUT_GRADIENTS if found["modules"][name] else []
    without_cuda = set(found["without_cuda"])
    without_cuda |= kernels - {_kernel(each) for each in signatures.keys() - without_cuda}
    of_every_name = {name: differing.get(name) for name in [*callables, *modules]}
    return Checks("torch", version, of_every_name, without_cuda, makes_calls)
