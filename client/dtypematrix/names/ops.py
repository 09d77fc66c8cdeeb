"""From any name of an op to ours."""

import re
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from dtypematrix.names.backends import BACKENDS
from dtypematrix.names.frameworks import FRAMEWORKS, LIKE_NUMPY, has_catalogue, split_prefix
from dtypematrix.names.modes import DEFAULT_MODE
from dtypematrix.names.op_lists import CORE_OPS, FULL_SUITE_RECORDS, OP_FAMILIES
from dtypematrix.names.recorded import recorded_ops
from dtypematrix.names.spelling import ambiguous, among, clean, fold, new_name, spelling_table
from dtypematrix.names.torch_names import MODULE_PREFIX, OpMeaning, is_unprobed, meaning_in_torch

_POSITIONS = {op: position for position, op in enumerate(CORE_OPS)}
_SPELLINGS = spelling_table({k: v for members in OP_FAMILIES.values() for k, v in members.items()})
_FULL_SUITE_SPELLINGS = spelling_table(FULL_SUITE_RECORDS)
# Where a library uses one of PyTorch's names for something else.
_NUMPY_MEANINGS = {"equal": "eq", "take": "index_select", "linalg.norm": "norm", "amax": "max", "amin": "min"}
_LAX_MEANINGS = {
    "max": "maximum",
    "min": "minimum",
    "rem": "fmod",
    "select": "where",
    "dot_general": "matmul",
    "conv": "conv2d",
    "conv_general_dilated": "conv2d",
}
_MODULES = re.compile(r"^((ops|aten|nn|functional|f|tensor|numpy|lax|_c_ops|incubate|native|scipy)(\.|::))+")
_OVERLOAD = re.compile(r"\.(default|self|dim|dim_intlist|out|dtype|(tensor|scalar)(_tensor|_scalar)?)$")
_BACKEND_SUFFIXES = "|".join(each.kernel_suffix for each in BACKENDS.values() if each.kernel_suffix)
_KERNEL_SUFFIX = re.compile(rf"(_?({_BACKEND_SUFFIXES}|kernel|impl|stub)|_(out|vml|reduced_float))_?$")
_ATEN = re.compile(r"(torch\.)?(ops\.)?aten(\.|::)(?P<overload>(?P<kernel>\w+)(\.\w+)?)")
_MODULE = re.compile(r"((torch|paddle)\.)?nn\.(modules\.\w+\.|layer\.\w+\.)?(?P<name>\w+)(\(.*\))?")
# What people write in code, where an op has no function to name: x[i] = v, and optim.AdamW(model, fused=True).
_ASSIGNMENT = re.compile(r"[\w.]*\[.*\] ?=([^=].*)?")
_OPTIMISER_CALL = re.compile(r"(?P<optimiser>[\w.]+?)(\((?P<arguments>.*)\))?(\.step)?")
_OPTIMISER_FORM = re.compile(r"\b(fused|foreach) ?= ?true\b")


def _bare(text: str) -> tuple[str | None, str]:
    """The library whose meaning applies, and the name without its modules and overload."""
    whole = clean(text).removesuffix("()")
    library, name = split_prefix(whole)
    if whole.startswith(("lax.", "jax.lax.")):
        library = "lax"
    # torch has two ops called unfold; this one's kernel is im2col.
    name = re.sub(r"^(nn\.functional|f)\.unfold$", "im2col", name)
    return library, _OVERLOAD.sub("", _MODULES.sub("", name))


def _meaning_in(library: str | None, name: str) -> str | None:
    if library == "lax":
        return _LAX_MEANINGS.get(name)
    if library in FRAMEWORKS and name in FRAMEWORKS[library].op_meanings:
        return FRAMEWORKS[library].op_meanings[name]
    if library in LIKE_NUMPY:
        return _NUMPY_MEANINGS.get(name)
    return None


def _builtin(library: str | None, name: str) -> str | None:
    if meaning := _meaning_in(library, name):
        return meaning
    while fold(name) not in _SPELLINGS:
        name, suffixes = _KERNEL_SUFFIX.subn("", name)
        if not suffixes:
            return None
    return _SPELLINGS[fold(name)]


def _full_suite_record(name: str) -> str | None:
    if _ASSIGNMENT.fullmatch(name):
        return "__setitem__"
    if call := _OPTIMISER_CALL.fullmatch(name):
        form = _OPTIMISER_FORM.search(call["arguments"] or "")
        name = f"{call['optimiser']}.{form[1]}" if form else call["optimiser"]
    return _FULL_SUITE_SPELLINGS.get(fold(name))


@cache
def _ops_by_function(framework: str) -> dict[str, list[str]]:
    """By the function's bare name. Several ops may call one function, as the modes of padding do."""
    found: dict[str, list[str]] = {}
    for op, recorded in recorded_ops(framework).items():
        if recorded.function:
            found.setdefault(_bare(recorded.function)[1], []).append(op)
    return found


def _by_the_frameworks_name(library: str | None, name: str) -> OpMeaning | None:
    """jnp.arcsin is asin, and paddle.transpose is permute. A catalogue's ops go by their framework's names already."""
    framework = "jax" if library == "lax" else library
    if framework not in FRAMEWORKS or has_catalogue(framework):
        return None
    ops = _ops_by_function(framework).get(name, [])
    if len(ops) > 1:
        return OpMeaning(name, tuple(sorted(ops)))
    if ops:
        return OpMeaning(ops[0])
    return OpMeaning(name) if name in recorded_ops(framework) else None


def core_op(text: str) -> str | None:
    """The core op that a name or a kernel's name stands for."""
    return _builtin(*_bare(text))


@cache
def catalogue_names() -> frozenset[str]:
    """The full suite's ops in the shipped reports, by which a typo is told from a real name without asking."""
    return frozenset(Path(__file__).with_name("catalogue_ops.txt").read_text("utf-8").split())


@cache
def listed_ops() -> frozenset[str]:
    """Every op that this release can probe in some framework."""
    recorded = {op for framework in FRAMEWORKS for op in recorded_ops(framework)}
    return catalogue_names() | recorded | {*CORE_OPS, *FULL_SUITE_RECORDS}


def lacks_a_probe(op: str, framework: str, mode: str) -> bool:
    """Whether we know that a worker could not measure it. A user's own op may well have a probe."""
    if framework not in FRAMEWORKS:
        return True
    if recorded := recorded_ops(framework).get(op):
        return mode not in recorded.modes
    if op in FULL_SUITE_RECORDS:
        return True
    if op in catalogue_names():
        return not has_catalogue(framework)
    return op in CORE_OPS or is_unprobed(op) or framework_of_op(op) is not None


def canonical_op(text: str) -> str:
    library, name = _bare(text)
    return _builtin(library, name) or new_name("op", name)


def resolve_listed_op(text: str, reported: Collection[str]) -> str | None:
    """The op that has this spelling in our lists or in a report."""
    library, name = _bare(text)
    if known := _builtin(library, name):
        return known
    if name in reported:
        return name
    record = _full_suite_record(name)
    framework = "jax" if library == "lax" else library
    if record != name and framework in FRAMEWORKS and record not in recorded_ops(framework):
        return None  # lax.broadcast is no collective.
    # A report may have an op of its own under one of a record's other names, and then that op is meant.
    if record and (record == name or fold(name) not in map(fold, reported)):
        return record
    return None


def _of_a_module_or_overload(text: str) -> OpMeaning | None:
    """These say more than the bare name does."""
    whole = clean(text)
    if module := _MODULE.fullmatch(whole):
        return meaning_in_torch(MODULE_PREFIX + module["name"])
    aten = _ATEN.fullmatch(whole)
    if aten and aten["overload"] != aten["kernel"]:
        return meaning_in_torch(aten["overload"])
    return None


def _in_torchs_tables(library: str | None, name: str) -> OpMeaning | None:
    if library not in (None, "torch") or name in catalogue_names():
        return None
    return meaning_in_torch(name, has_a_prefix=library is not None) or meaning_in_torch(MODULE_PREFIX + name)


def find_op(text: str, reported: Collection[str] = ()) -> OpMeaning | None:
    """The nearest op to a name that is spelled exactly. `checked.py` says where the name may take its answer.

    An op that a report invented never takes a spelling from a listed op that has been measured.
    It does keep its very own name, or nobody could ask about it. A later torch may bring such an op.
    """
    meaning = _meaning_of(text, reported)
    if meaning and (meaning.name in listed_ops() or meaning.name == clean(text)):
        return meaning
    measured = listed_ops().intersection(reported)
    listed = _meaning_of(text, measured)
    return listed if listed and measured.intersection(listed.ops) else meaning


def _meaning_of(text: str, reported: Collection[str]) -> OpMeaning | None:
    if text in CORE_OPS:
        return OpMeaning(text)
    if meaning := _of_a_module_or_overload(text):
        return meaning
    if aten := _ATEN.fullmatch(clean(text)):
        text = f"torch.{aten['overload']}" if resolve_listed_op(text, reported) else f"torch.{aten['kernel']}"
    library, name = _bare(text)
    if not _builtin(library, name) and (meaning := _by_the_frameworks_name(library, name)):
        return meaning
    if op := resolve_listed_op(text, reported):
        return OpMeaning(op)
    return _in_torchs_tables(library, name)


def understand_op(text: str, reported: Collection[str] = ()) -> OpMeaning:
    """As `find_op`, but it overlooks separators, and suggests names if it finds none."""
    if meaning := find_op(text, reported):
        return meaning
    spellings = _FULL_SUITE_SPELLINGS | _SPELLINGS
    return OpMeaning(among("op", text, _bare(text)[1], reported, spellings, listed=listed_ops()))


def resolve_op(text: str, reported: Collection[str] = ()) -> str:
    """For where only one op will do."""
    meaning = understand_op(text, reported)
    if meaning.variants:
        raise ambiguous("op", text, meaning.variants)
    return meaning.name


def resolve_ops(texts: Iterable[str], reported: Collection[str] = ()) -> frozenset[str]:
    """A function with variants gives them all."""
    return frozenset(op for text in texts if text.strip() for op in understand_op(text, reported).ops)


def variants_in(framework: str, meaning: OpMeaning) -> tuple[str, ...]:
    """Those that the framework has, since another's would only make its answer vary."""
    its_own = tuple(op for op in meaning.variants if not lacks_a_probe(op, framework, DEFAULT_MODE))
    return its_own or meaning.variants


def framework_of_op(text: str) -> str | None:
    """The framework that an op's prefix names."""
    library, _ = split_prefix(clean(text))
    return None if library == "numpy" else library


def op_order(op: str) -> tuple[int, str]:
    """Sorts the core ops first, by family."""
    return _POSITIONS.get(op, len(_POSITIONS)), op
