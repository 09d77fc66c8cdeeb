"""Runs every sample of torch's catalogue, and lists the cells of a full forward report that they contradict.

A `supported` cell must refuse no valid ordinary call, and an `unsupported` one must accept none that reaches a kernel.
This shares no code with the worker, so that a mistake in the worker's choice of samples cannot hide here too.
Run it in the torch version that the report measured, on a CPU.
"""

import argparse
import gc
import multiprocessing
import os
import signal
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from itertools import product
from pathlib import Path
from typing import Any

import torch
from cachetools import LRUCache, cached
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_unflatten

from dtypematrix.cli.upload import read_report
from dtypematrix.errors import BadInput
from dtypematrix.names.ops import canonical_op, resolve_op
from dtypematrix.names.versions import public_version
from dtypematrix.report import Report, Result
from dtypematrix.statuses import Status

FORK = multiprocessing.get_context("fork")
SECONDS_FOR_A_CELL = 120
# A fork costs as much as ten cells.
CELLS_IN_A_FORK = 500
LONGEST_ERROR = 120
INDEX_AND_MASK_DTYPES = (torch.int64, torch.int32, torch.bool)
# Samples hold numbers from -9 to 9, so one of these is unlike any of them.
OTHER_DATA = (0.0, 96.0)
# Nothing converts to or from these, so they are viewed as bytes.
PACKED_DTYPES = {getattr(torch, name, None) for name in ("float4_e2m1fn_x2", "int4", "uint4")}
# The names under which reports hold the entries that differ from others only in case.
RENAMED = {"T": "numpy_t", "H": "matrix_h"}
# These allocate, fill or copy, whatever op asked for it.
PLUMBING = {
    *("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "resize_", "scalar_tensor"),
    *("zeros", "zeros_like", "new_zeros", "zero_", "ones", "ones_like", "new_ones", "full", "full_like", "fill_"),
    *("clone", "copy_", "_to_copy", "_unsafe_view", "_local_scalar_dense"),
}


class Verdict(Enum):
    REFUSES = "supported, but a valid ordinary call is refused"
    ACCEPTS = "unsupported, but an ordinary call is accepted and reaches a kernel"
    LOST = "not audited, as its process crashed, hung or failed"
    SHORTCUT = "unsupported, and only shortcuts or views are accepted"
    UNTRIED = "not audited, as no valid ordinary call could be made"
    AGREES = "borne out"


FAILURES = (Verdict.REFUSES, Verdict.ACCEPTS, Verdict.LOST)


@dataclass(frozen=True)
class Claim:
    """What the report says of a catalogue entry in a dtype."""

    # The entry's position in the catalogue.
    index: int
    op: str
    dtype: str
    status: Status


@dataclass(frozen=True)
class Finding:
    claim: Claim
    verdict: Verdict
    call: str = ""


@dataclass(frozen=True)
class Call:
    """A sample's arguments as a flat list, and the structure that they came from."""

    leaves: Sequence[Any]
    structure: Any

    def make(self, entry: Any) -> Any:
        args, kwargs = tree_unflatten(self.leaves, self.structure)
        return entry(*args, **kwargs)

    @property
    def options(self) -> dict[str, Any]:
        _, kwargs = tree_unflatten(self.leaves, self.structure)
        return dict(kwargs)

    @property
    def tensors(self) -> list[Any]:
        return [leaf for leaf in self.leaves if torch.is_tensor(leaf)]

    def places_of(self, dtype: Any) -> list[int]:
        """Where it has a tensor of the dtype, or the dtype itself."""
        dtypes = [leaf.dtype if torch.is_tensor(leaf) else leaf for leaf in self.leaves]
        return [place for place, each in enumerate(dtypes) if each is dtype]

    def converted(self, places: Sequence[int], dtype: Any) -> "Call":
        leaves = list(self.leaves)
        for place in places:
            leaves[place] = in_dtype(leaves[place], dtype) if torch.is_tensor(leaves[place]) else dtype
        return replace(self, leaves=leaves)

    def __str__(self) -> str:
        args, kwargs = tree_unflatten([described(leaf) for leaf in self.leaves], self.structure)
        arguments = [*map(str, args), *(f"{name}={value}" for name, value in kwargs.items())]
        return f"({', '.join(arguments)})".replace("'", "")


def in_dtype(tensor: Any, dtype: Any) -> Any:
    if tensor.dtype in PACKED_DTYPES:
        tensor = tensor.view(torch.uint8)
    if dtype in PACKED_DTYPES:
        return tensor.to(torch.uint8).view(dtype)
    return tensor.to(dtype)


def described(leaf: Any) -> Any:
    if torch.is_tensor(leaf):
        return f"{str(leaf.dtype).removeprefix('torch.')}{list(leaf.shape)}"
    return leaf


def wide_dtypes(dtype: Any) -> tuple[Any, Any]:
    """The widest dtype of its kind, and the next."""
    if dtype.is_complex:
        return torch.complex128, torch.complex64
    if dtype.is_floating_point:
        return torch.float64, torch.float32
    return torch.int64, torch.int32


def generated(entry: Any, dtype: Any) -> tuple[list[Call], bool]:
    """The entry's samples in the dtype, and whether its generator got to the end."""
    torch.manual_seed(0)
    calls = []
    try:
        for sample in entry.sample_inputs_func(entry, "cpu", dtype, False):
            arguments = ((sample.input, *sample.args), dict(sample.kwargs))
            calls.append(Call(*tree_flatten(arguments)))
    except Exception:
        return calls, False
    return calls, True


@cached(LRUCache(8), key=lambda entry, dtype: (id(entry), dtype))
def samples_to_convert(entry: Any, dtype: Any) -> list[Call]:
    calls, _ = generated(entry, dtype)
    return calls


def converted_calls(entry: Any, dtype: Any, widest: Any, second: Any) -> Iterator[Call]:
    """An index or a fixed `dtype=` is the same in the samples of a second dtype, and so is left as it is."""
    calls = samples_to_convert(entry, widest)
    twins = samples_to_convert(entry, second)
    for number, call in enumerate(calls):
        places = call.places_of(widest)
        if len(twins) == len(calls) and twins[number].structure == call.structure:
            fixed = twins[number].places_of(widest)
            places = [place for place in places if place not in fixed]
        try:
            converted = call.converted(places, dtype)
        except RuntimeError:
            continue  # A sparse tensor cannot be viewed as a packed dtype.
        yield converted


def all_calls(entry: Any, dtype: Any) -> Iterator[Call]:
    native, is_complete = generated(entry, dtype)
    yield from native
    if native and is_complete:
        return
    converted = list(converted_calls(entry, dtype, *wide_dtypes(dtype)))
    # Some generators make only real floats.
    yield from converted or converted_calls(entry, dtype, torch.float64, torch.float32)


def values_of(tensor: Any) -> Any:
    widest, _ = wide_dtypes(tensor.dtype)
    return in_dtype(tensor, widest).to_dense().flatten()


def is_ordinary(call: Call, dtype: Any) -> bool:
    """Its data are all of the dtype and finite, and each data tensor has several elements."""
    if not call.places_of(dtype):
        return False
    for tensor in call.tensors:
        if tensor.dtype is dtype:
            if tensor.numel() <= 1 or not has_finite_values(tensor):
                return False
        elif tensor.dtype not in INDEX_AND_MASK_DTYPES or tensor.numel() == 0:
            return False
    return True


def has_finite_values(tensor: Any) -> bool:
    try:
        return bool(values_of(tensor).isfinite().all())
    except RuntimeError:
        return False  # Some sparse layouts cannot be read in some dtypes.


def tensors_in(output: Any) -> list[Any]:
    leaves, _ = tree_flatten(output)
    return [leaf for leaf in leaves if torch.is_tensor(leaf)]


def is_valid(entry: Any, call: Call, dtype: Any) -> bool:
    """The same values work in a wide dtype, and give no NaN there. For a complex call, its real parts will do."""
    places = call.places_of(dtype)
    # Where the dtype is also that of an index or a mask, only the first tensor may be data.
    choices = [places, places[:1]] if dtype in INDEX_AND_MASK_DTYPES else [places]
    widest, _ = wide_dtypes(dtype)
    for wide in dict.fromkeys([widest, torch.float64, torch.float32]):
        if wide is dtype:
            continue
        for chosen in choices:
            with suppress(Exception):
                outputs = tensors_in(call.converted(chosen, wide).make(entry))
                return not any(values_of(each).isnan().any() for each in outputs)
    return False


class KernelWatch(TorchDispatchMode):  # type: ignore[misc]
    saw_a_kernel = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not func.is_view and func.overloadpacket.__name__ not in PLUMBING:
            self.saw_a_kernel = True
        return func(*args, **(kwargs or {}))


def has_no_new_values(output: Any, call: Call) -> bool:
    """It is empty, or one of the inputs again."""
    values = values_of(output)
    if len(values) == 0:
        return True
    if len(values) == 1:
        # A factory may write a single value without its kernel. Its 0-dim tensors stand for numbers.
        return all(each.ndim == 0 for each in call.tensors)
    inputs = [values_of(each) for each in call.tensors if each.numel() == len(values)]
    return any((each == values).all() for each in inputs)


def is_constant(output: Any) -> bool:
    """It holds one value throughout, or only zeros and ones, as an identity matrix does."""
    values = values_of(output)
    # float8_e8m0fnu has no zero, and its smallest value stands in.
    is_zero = (values == 0) | (values == 2.0**-127)
    return bool((values == values[:1]).all() or (is_zero | (values == 1)).all())


def asks_for_no_work(call: Call) -> bool:
    """An option such as `p` or `rtol` is zero, or the op works along axes of length one."""
    options = call.options
    axes = options.pop("dim", None)
    if any(type(value) in (int, float) and value == 0 for value in options.values()):
        return True
    if isinstance(axes, int):
        axes = [axes]
    if not axes or not call.tensors:
        return False
    with suppress(IndexError):
        return all(call.tensors[0].shape[axis] == 1 for axis in axes)
    return False


def comparable(output: Any) -> list[Any]:
    leaves, _ = tree_flatten(output)
    return [values_of(leaf).nan_to_num().tolist() if torch.is_tensor(leaf) else leaf for leaf in leaves]


def ignores_its_data(entry: Any, call: Call, output: Any, dtype: Any) -> bool:
    """It makes only constants in the dtype, and other data give the same output, as in rand_like(x, dtype=float64)."""
    if any(each.dtype is dtype and not is_constant(each) for each in tensors_in(output)):
        return False
    data_places = [place for place in call.places_of(dtype) if torch.is_tensor(call.leaves[place])]
    for place, value in product(data_places, OTHER_DATA):
        leaves = list(call.leaves)
        leaves[place] = in_dtype(torch.full(leaves[place].shape, value), dtype)
        try:
            other_output = replace(call, leaves=leaves).make(entry)
        except Exception:
            return False
        if comparable(other_output) != comparable(output):
            return False
    return True


def reaches_a_kernel(entry: Any, call: Call, output: Any, dtype: Any) -> bool:
    """The dispatcher shows the shortcuts that are taken before a kernel, and the output those taken inside one."""
    if asks_for_no_work(call):
        return False
    outputs = tensors_in(output)
    if outputs and all(has_no_new_values(each, call) for each in outputs):
        return False
    with suppress(Exception), KernelWatch() as watch:
        call.make(entry)
    return watch.saw_a_kernel and not ignores_its_data(entry, call, output, dtype)


def has_a_number_beyond(call: Call, dtype: Any) -> bool:
    """Such as a negative fill value for a dtype without a sign."""
    for number in call.leaves:
        if isinstance(number, float):
            try:
                torch.full((2,), number, dtype=dtype)
            except RuntimeError as error:
                if "without overflow" in str(error):
                    return True
    return False


def judge_call(entry: Any, call: Call, dtype: Any, status: Status) -> tuple[Verdict, str]:
    try:
        output = call.make(entry)
    except Exception as error:
        if status == "unsupported":
            return Verdict.AGREES, ""
        message = " ".join(str(error).split())
        is_beyond_the_dtype = "without overflow" in message and has_a_number_beyond(call, dtype)
        if is_beyond_the_dtype or not is_valid(entry, call, dtype):
            return Verdict.UNTRIED, ""
        return Verdict.REFUSES, f"{call}: {message[:LONGEST_ERROR]}"
    if status == "supported":
        return Verdict.AGREES, ""
    if reaches_a_kernel(entry, call, output, dtype):
        return Verdict.ACCEPTS, str(call)
    return Verdict.SHORTCUT, str(call)


def op_of(entry: Any) -> str:
    name = RENAMED.get(entry.name, entry.name)
    return canonical_op(".".join(filter(None, [name, entry.variant_test_name])))


def audit_claim(claim: Claim) -> Finding:
    """The first call that contradicts the claim, or else the first shortcut."""
    signal.alarm(SECONDS_FOR_A_CELL)
    entry = op_db[claim.index]
    dtype = getattr(torch, claim.dtype)
    finding = Finding(claim, Verdict.UNTRIED)
    for call in all_calls(entry, dtype):
        if not is_ordinary(call, dtype):
            continue
        verdict, text = judge_call(entry, call, dtype, claim.status)
        if verdict in FAILURES:
            return Finding(claim, verdict, text)
        if verdict is not Verdict.UNTRIED and finding.verdict is not Verdict.SHORTCUT:
            finding = Finding(claim, verdict, text)
    return finding


def audit_quietly(claims: Sequence[Claim]) -> list[Finding]:
    # Kernels and LAPACK print complaints of their own.
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
        os.dup2(nowhere.fileno(), sys.stderr.fileno())
    return [audit_claim(claim) for claim in claims]


def audit_in_a_fork(claims: Sequence[Claim]) -> list[Finding]:
    """If the fork is lost, each half of the claims gets another, until the one at fault is alone."""
    try:
        with ProcessPoolExecutor(1, FORK) as fork:
            return fork.submit(audit_quietly, claims).result()
    except Exception as error:
        if len(claims) == 1:
            return [Finding(claims[0], Verdict.LOST, repr(error))]
    half = len(claims) // 2
    return audit_in_a_fork(claims[:half]) + audit_in_a_fork(claims[half:])


def claims_of(report: Report, asked: Sequence[str]) -> list[Claim]:
    environment = report.environment
    measured = (environment.framework, public_version(environment.version), environment.backend)
    if measured != ("torch", public_version(torch.__version__), "cpu"):
        raise BadInput(
            f"The report is of {environment.framework} {environment.version} on {environment.backend}, "
            f"and this is torch {torch.__version__} on cpu."
        )
    ops = [op_of(entry) for entry in op_db]
    wanted = {resolve_op(name, ops) for names in asked for name in names.split(",")} or set(ops)
    by_op: dict[str, list[Result]] = {}
    for result in report.results:
        is_a_claim = result.mode == "forward" and result.status in ("supported", "unsupported")
        if is_a_claim and result.op in wanted and hasattr(torch, result.dtype):
            by_op.setdefault(result.op, []).append(result)
    if not by_op:
        raise BadInput("The report has no supported or unsupported forward cell of those catalogue entries.")
    return [Claim(index, op, each.dtype, each.status) for index, op in enumerate(ops) for each in by_op.get(op, ())]


def print_cells(verdict: Verdict, findings: Sequence[Finding]) -> None:
    """A line for each op, with the call of its first dtype."""
    by_op: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.verdict is verdict:
            by_op.setdefault(finding.claim.op, []).append(finding)
    if by_op:
        print(f"{verdict.value}:")
    for op, of_op in sorted(by_op.items()):
        print(f"  {op}: {' '.join(each.claim.dtype for each in of_op)}")
        if of_op[0].call:
            print(f"      {of_op[0].call}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="from dtypematrix probe --suite full --out FILE")
    parser.add_argument("--op", action="append", default=[], help="only these; repeat it, or use commas")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes work at once")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    try:
        claims = claims_of(read_report(options.report), options.op)
    except BadInput as error:
        parser.error(str(error))

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    # Seeding the accelerators too would take a third of the time.
    torch.manual_seed = torch.default_generator.manual_seed
    # Each fork would otherwise repeat the imports of a first dispatch, and copy every page that a collection visits.
    with KernelWatch():
        torch.ones(1).neg()
    gc.freeze()
    batches = [claims[start : start + CELLS_IN_A_FORK] for start in range(0, len(claims), CELLS_IN_A_FORK)]
    with ProcessPoolExecutor(options.jobs, FORK) as pool:
        findings = [each for of_batch in pool.map(audit_in_a_fork, batches) for each in of_batch]

    for verdict in (Verdict.UNTRIED, Verdict.SHORTCUT, *FAILURES):
        print_cells(verdict, findings)
    counts = Counter(each.verdict for each in findings)
    print(f"Of {len(findings):,} cells of {len({claim.index for claim in claims}):,} entries:")
    for verdict in Verdict:
        print(f"{counts[verdict]:>8,} {verdict.value}")
    return 1 if any(counts[verdict] for verdict in FAILURES) else 0


if __name__ == "__main__":
    sys.exit(main())
