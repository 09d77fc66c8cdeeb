"""Record torch's other names for its ops, from each interpreter's torch. Nobody edits them.

    .venv/bin/python scripts/record-names.py .venv/bin/python .envs/torch-*/bin/python

Run it after index-shipped.py, which lists the ops that the names may stand for.
"""

import argparse
import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from other_torch import read_in

from dtypematrix.names.op_lists import CORE_OPS
from dtypematrix.names.ops import canonical_op, catalogue_names, resolve_listed_op
from dtypematrix.names.spelling import fold
from dtypematrix.names.torch_names import (
    LIST,
    MODULE_PREFIX,
    NAMESPACES,
    PLUMBING,
    SHORT,
    UNPROBED,
    OpMeaning,
)
from dtypematrix.workload import operators

Tables = dict[str, Any]

_OPS = {*CORE_OPS, *catalogue_names()}
_OPS_BY_FOLDED_NAME = {fold(op): op for op in _OPS}
# Kernels that ops call beside their real one, to make room for a result or to copy an input.
_HOUSEKEEPING = re.compile(r"(new_)?(empty|zeros|ones)(_like|_strided)?|_?(to_)?copy_?|clone|_unsafe_view|zero_")
# Private functions may skip the checks of their arguments, and a few public ones only share an op's name.
_UNSAFE = re.compile(
    r"\._(?!_|foreach_|fused_|scaled_mm|int_mm|grouped_mm|scaled_grouped_mm)|unsafe|resize|native_|mkldnn|\.index$"
    # A replay must write no file, and cannot make up scales and zero points that fit.
    r"|\.save$|numpy$|dlpack|quantize"
)
# The catalogue names no operator for these.
_OPERATORS = {"__floordiv__": "floor_divide", "__ifloordiv__": "floor_divide", "__rfloordiv__": "floor_divide"}
_OPERATORS |= {"__rtruediv__": "__rdiv__", "__pos__": "positive"}
_BACKWARD = re.compile(r"_backward(_data|_overrideable)?$")


def _plain_names(kernel: str) -> list[str]:
    """What a kernel's name is without the marks of being internal, plainest first."""
    public = kernel.strip("_")
    plain = re.sub(r"^(native|unsafe|safe)_|_forward$", "", public)
    return [plain, public, plain.removesuffix("_loss"), _OPS_BY_FOLDED_NAME.get(fold(plain), plain)]


class Names:
    """The first meaning that a name is given holds, so the surest sources are read first."""

    def __init__(self, versions: Sequence[Tables]) -> None:
        self.rows: dict[str, tuple[str, OpMeaning]] = {}
        self._entries = [entry for tables in versions for entry in tables["entries"]]
        self._entries = [entry for entry in self._entries if canonical_op(entry["name"]) in _OPS]
        self._kernels = {name: plumbing for tables in versions for name, plumbing in tables["kernels"].items()}
        self._overloads = {name: arguments for tables in versions for name, arguments in tables["overloads"].items()}
        self._functional = {function for tables in versions for function in tables["functions"]}
        self._add_functions()
        documented = [pair for tables in versions for pair in tables["aliases"].items()]
        for alias, function in [*documented, *_OPERATORS.items()]:
            self._add("alias", alias, self.meaning(function))
        self._add_qualified_ops()
        self._add_forward_kernels()
        self._add_backward_kernels()
        self._add_overloads()
        for tables in versions:
            self._add_modules(tables["modules"])
        self._add_the_rest()

    def meaning(self, name: str) -> OpMeaning | None:
        if op := resolve_listed_op(name, _OPS):
            return OpMeaning(op)
        _, found = self.rows.get(name.lower(), (None, None))
        return found

    def _add(self, kind: str, name: str, meaning: OpMeaning | None) -> None:
        if meaning and not self.meaning(name):
            self.rows[name.lower()] = (kind, meaning)

    def _together(self, name: str, ops: Iterable[str]) -> OpMeaning | None:
        """An op stands for its own variants, as max_unpool2d does for max_unpool2d.grad."""
        ops = set(ops)
        apart = sorted(op for op in ops if op.rpartition(".")[0] not in ops)
        if len(apart) > 1:
            return OpMeaning(name, tuple(apart))
        return OpMeaning(apart[0]) if apart else None

    def _add_functions(self) -> None:
        variants = defaultdict(set)
        for entry in self._entries:
            variants[canonical_op(entry["function"])].add(canonical_op(entry["name"]))
        for function, ops in variants.items():
            # One variant, such as sparse.mm.reduce, does not speak for the plain call.
            if len(ops) > 1:
                self._add("function", function, self._together(function, ops))
        for entry in self._entries:
            for alias in entry["aliases"]:
                self._add("alias", canonical_op(alias), self.meaning(canonical_op(entry["function"])))

    def _add_qualified_ops(self) -> None:
        for name in sorted({*_OPS, *self.rows}):
            namespace, _, short = name.rpartition(".")
            if namespace in NAMESPACES:
                self._add("kernel", name.replace(".", "_"), self.meaning(name))
                self._add(SHORT, short, self.meaning(name))

    def _real_kernels(self, overloads: Iterable[str]) -> set[str]:
        kernels = {each.partition(".")[0] for each in overloads}
        return {each for each in kernels if not self._kernels.get(each, True) and not _HOUSEKEEPING.fullmatch(each)}

    def _ops_by_kernel(self, mode: str) -> dict[str, set[str]]:
        """By kernel and by overload. Only calls that are one kernel count, for any other is merely built on it."""
        found = defaultdict(set)
        for entry in self._entries:
            for trace in entry["traces"]:
                if len(self._real_kernels(trace["forward"])) != 1:
                    continue
                for overload in trace[mode]:
                    for kernel in self._real_kernels([overload]):
                        found[kernel].add(canonical_op(entry["name"]))
                        found[overload].add(canonical_op(entry["name"]))
        return found

    def _by_plain_name(self, kernel: str) -> OpMeaning | None:
        return next(filter(None, map(self.meaning, _plain_names(kernel))), None)

    def _add_forward_kernels(self) -> None:
        ops_by_kernel = self._ops_by_kernel("forward")
        # Sorted, so that a kernel comes before its in-place form.
        for kernel in sorted(each for each in self._kernels if not _BACKWARD.search(each)):
            by_use = self._together(kernel, ops_by_kernel.get(kernel, ()))
            is_in_place = kernel.endswith("_") and not kernel.endswith("__")
            if is_in_place:
                self._add("in place", kernel, self.meaning(kernel[:-1]) or by_use)
            else:
                self._add("kernel", kernel, self._by_plain_name(kernel) or by_use)

    def _add_backward_kernels(self) -> None:
        ops_by_kernel = self._ops_by_kernel("backward")
        for kernel in sorted(filter(_BACKWARD.search, self._kernels)):
            forward = _BACKWARD.sub("", kernel)
            by_name = self._by_plain_name(forward) or self.meaning(forward.removesuffix("_dense"))
            if meaning := by_name or self._together(forward, ops_by_kernel.get(kernel, ())):
                self._add("kernel", kernel, replace(meaning, mode="backward"))

    def _add_overloads(self) -> None:
        """Those that only some of a function's variants call, as div.Tensor_mode is."""
        for overload, ops in sorted(self._ops_by_kernel("forward").items()):
            kernel, dot, _ = overload.partition(".")
            whole = self.meaning(kernel)
            if dot and whole and whole.name not in ops:
                variants = {op for op in ops if op.startswith(f"{whole.name}.")}
                is_narrower = variants and variants != set(whole.variants) and not overload.endswith(".default")
                if is_narrower and (meaning := self._together(overload.lower(), variants)):
                    for each in self._with_the_same_arguments(overload):
                        self.rows.setdefault(each.lower(), ("overload", meaning))

    def _with_the_same_arguments(self, overload: str) -> list[str]:
        """Its forms for a scalar and with `out`, unless the plain call has those arguments too."""
        kernel = overload.partition(".")[0]
        arguments = self._overloads.get(overload)
        if arguments == self._overloads.get(kernel):
            return [overload]
        return [each for each, its in self._overloads.items() if each.startswith(f"{kernel}.") and its == arguments]

    def _of_a_module(self, module: dict[str, Any]) -> OpMeaning | None:
        """The op that it is named for, among those that it calls, or else the only one of those in `functional`."""
        functions = {call: canonical_op(re.sub(r"^(_VF|input)\.", "", call)) for call in module["calls"]}
        called = {call: meaning for call, function in functions.items() if (meaning := self.meaning(function))}
        name = module["name"].lower().removeprefix("lazy")
        named = [each for call, each in called.items() if call.partition(".")[2].replace("_", "") == name]
        if name in self._functional and (own := self.meaning(name)) and not named:
            return own  # ReLU6 calls hardtanh, which takes other dtypes with other bounds.
        functional = [each for call, each in called.items() if call.startswith("F.")]
        is_all_it_does = len(functional) == sum(call.startswith("F.") for call in module["calls"]) == 1
        if not named and (module["has_parts"] or not is_all_it_does):
            return None
        meaning = (named or functional)[0]
        chosen = [op for op in meaning.variants if op.rpartition(".")[2] in module["words"]]
        return OpMeaning(chosen[0]) if len(chosen) == 1 else meaning

    def _add_modules(self, modules: Iterable[dict[str, Any]]) -> None:
        functions = {canonical_op(each["name"]) for each in self._entries}
        for module in modules:
            # A few modules are probed themselves, under their own names.
            own = _OPS_BY_FOLDED_NAME.get(fold(module["name"].lower()))
            itself = OpMeaning(own) if own and own not in functions else None
            if meaning := self._of_a_module(module) or itself:
                self.rows.setdefault(MODULE_PREFIX + module["name"].lower(), ("module", meaning))

    def _add_the_rest(self) -> None:
        for name in [
            *self._kernels,
            *sorted(self._functional),
            *(canonical_op(each["function"]) for each in self._entries),
        ]:
            namespace, _, short = name.lower().partition("_")
            op = f"{namespace}.{short}" if namespace in NAMESPACES else name.lower()
            kind = PLUMBING if self._kernels.get(name) else UNPROBED
            if not self.meaning(name):
                self._add(kind, op, OpMeaning(op))
                self._add(kind, name, OpMeaning(op))


def write(names: Names) -> None:
    with LIST.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["name", "kind", "means", "mode", "variants"])
        for name, (kind, meaning) in sorted(names.rows.items()):
            writer.writerow([name, kind, meaning.name, meaning.mode, " ".join(meaning.variants)])


def write_operators(pythons: Iterable[str]) -> None:
    """The functions that a workload's replay may call."""
    functions = {name for python in pythons for name in read_in(python, "naming", "public_functions")[1]}
    listed = sorted(name for name in functions if operators.ops_of(name) and not _UNSAFE.search(name))
    operators.LIST.write_text("".join(f"{name}\n" for name in listed), "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pythons", nargs="+")
    pythons = parser.parse_args().pythons
    read = [read_in(python, "naming", "names_in_torch") for python in pythons]
    newest_first = sorted(read, key=lambda each: each[0], reverse=True)
    write(Names([tables for _, tables in newest_first]))
    write_operators(pythons)
    print(f"Wrote {LIST} and {operators.LIST}")
