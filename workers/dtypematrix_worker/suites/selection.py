"""Which cells a run covers."""

import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from dtypematrix.errors import BadInput, BadName
from dtypematrix.names.dtypes import resolve_dtype
from dtypematrix.names.frameworks import DEFAULT_FRAMEWORK, has_catalogue, resolve_framework
from dtypematrix.names.modes import DEFAULT_MODE, Mode, resolve_mode
from dtypematrix.names.ops import catalogue_names, find_op, framework_of_op, resolve_ops
from dtypematrix.reports.format import Result
from dtypematrix.reports.samples import ADDED_CASE, samples_of
from dtypematrix_worker.execution.attempts import CaseTrier
from dtypematrix_worker.execution.supervisor import Runner
from dtypematrix_worker.ops import CORE, RECORDS, SLOW_IMPORTS
from dtypematrix_worker.records.modes import MODE_RULES
from dtypematrix_worker.records.number_formats import FORMATS
from dtypematrix_worker.records.op import Op
from dtypematrix_worker.records.user_ops import load_probes
from dtypematrix_worker.results.verdict import Cell
from dtypematrix_worker.runner.frameworks import ADAPTERS
from dtypematrix_worker.sources import catalogue
from dtypematrix_worker.sources.lacking import lack_of, probe_lacking
from dtypematrix_worker.sources.probing import absent_dtype, probe
from dtypematrix_worker.sources.records import RecordSource, revision_of
from dtypematrix_worker.sources.source import Source


@dataclass(frozen=True)
class Task:
    """Cells of one op, which one runner probes in turn."""

    cells: Sequence[Cell]
    probe: Callable[[CaseTrier, Cell], Result]
    # The cells share samples that take time to generate, so they are best kept together.
    shares_samples: bool = False
    # The catalogue adds cases to a record's, which a sweep of the core suite leaves out under the same revision.
    adds_to_a_record: bool = False

    def would_add_to(self, result: Result) -> bool:
        """Whether an earlier result lacks cases that this task has. A refused op gets none from the catalogue."""
        if not self.adds_to_a_record or result.status == "unsupported":
            return False
        return not samples_of(result)


@dataclass(frozen=True)
class Selection:
    ops: Sequence[str] = ()
    dtypes: Sequence[str] = tuple(FORMATS)
    modes: Sequence[Mode] = (DEFAULT_MODE,)
    full: bool = False
    # This shard, counted from 1, and how many there are.
    shard: tuple[int, int] = (1, 1)
    custom: Mapping[str, Op] = field(default_factory=dict)
    # Folders from which the runner may import the custom ops' kernels.
    paths: Sequence[str] = ()

    @cached_property
    def records(self) -> dict[str, Op]:
        """Every record that can be asked for by name."""
        return {**RECORDS, **self.custom}

    def has_record(self, op: str, framework: str) -> bool:
        """Whether a record probes the op in this framework. If not, the framework's catalogue may."""
        return op in self.records and self.records[op].probes(framework)

    def needs_catalogue(self, framework: str) -> bool:
        """Whether the framework's catalogue must be loaded, for the suite or for an op that was asked for."""
        if not has_catalogue(framework):
            return False
        # A compiled call gets its variations from its entry.
        if any(MODE_RULES[mode].compiles for mode in self.modes):
            return True
        return self.full or any(map(self.is_left_to_a_catalogue, chosen_ops(self, known_entries())))

    def is_left_to_a_catalogue(self, op: str) -> bool:
        return op not in self.records or self.records[op].is_in_catalogue

    def framework(self, asked: str | None) -> str:
        """The one asked for, or else the first that an op's prefix names, or else the default."""
        named_by_ops = filter(None, map(framework_of_op, self.ops))
        name = resolve_framework(asked or next(named_by_ops, DEFAULT_FRAMEWORK))
        if name not in ADAPTERS:
            raise BadName(f"{name} cannot be probed. Choose one of: {', '.join(ADAPTERS)}.", ADAPTERS)
        return name

    def narrowed(self, op: str, dtype: str, mode: str, *, full: bool) -> "Selection":
        return replace(self, ops=[op], dtypes=[resolve_dtype(dtype)], modes=[resolve_mode(mode)], full=full)

    def dtypes_in(self, mode: Mode) -> list[str]:
        return [each for each in self.dtypes if each in (MODE_RULES[mode].dtypes or self.dtypes)]

    def is_in_shard(self, op: str) -> bool:
        number, count = self.shard
        # By name, so that hosts agree on it whatever else they have selected.
        return zlib.crc32(op.encode()) % count + 1 == number


def known_entries() -> list[str]:
    """The catalogue's ops in every version of torch that we have measured."""
    return sorted(catalogue_names())


def _split_at_commas(text: str) -> list[str]:
    """A comma inside brackets belongs to a name, as in x[i, j] = v."""
    names: list[str] = []
    for piece in text.split(","):
        last = names[-1] if names else ""
        is_inside_brackets = last.count("(") + last.count("[") > last.count(")") + last.count("]")
        if is_inside_brackets:
            names[-1] += f",{piece}"
        else:
            names.append(piece)
    return names


def _listed(values: Sequence[str]) -> list[str]:
    return [each for value in values for each in _split_at_commas(value) if each.strip()]


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise BadInput(f"--shard {text!r} should be I/N with I from 1 to N, such as 1/4.")
    return int(found[1]), int(found[2])


def _modes_named_by(ops: Sequence[str]) -> list[Mode]:
    """A backward kernel's name says its mode."""
    meanings = [find_op(op) for op in ops]
    modes = [meaning.mode if meaning and meaning.mode else DEFAULT_MODE for meaning in meanings]
    return list(dict.fromkeys(modes)) or [DEFAULT_MODE]


def select(
    ops: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    modes: Sequence[str] = (),
    *,
    full: bool = False,
    shard: str = "1/1",
    probes: Sequence[Path] = (),
) -> Selection:
    """Understand what was typed, as far as that can be done without the framework."""
    selection = Selection(
        ops=_listed(ops),
        dtypes=list(dict.fromkeys(map(resolve_dtype, _listed(dtypes)))) or tuple(FORMATS),
        modes=list(dict.fromkeys(map(resolve_mode, _listed(modes)))) or _modes_named_by(_listed(ops)),
        full=full,
        shard=_shard(shard),
        custom=load_probes(probes),
        paths=[str(path.resolve().parent) for path in probes],
    )
    if not any(map(selection.dtypes_in, selection.modes)):
        mode = selection.modes[0]
        raise BadInput(f"In {mode} mode the dtype is {' or '.join(MODE_RULES[mode].dtypes)}.")
    if not full:
        chosen_ops(selection, known_entries())
    return selection


def chosen_ops(selection: Selection, entries: Sequence[str]) -> list[str]:
    """The ops that were asked for by name, or else those of the suite."""
    # Records that the catalogue has too come last, so that a report of torch keeps the catalogue's order.
    own = [name for name in selection.records if not selection.is_left_to_a_catalogue(name)]
    every = list(dict.fromkeys([*own, *entries, *selection.records]))
    try:
        asked = resolve_ops(selection.ops, every)
    except BadName as error:
        hint = "" if selection.full else " An op that is new in torch's catalogue needs --suite full."
        raise BadName(f"{error}{hint}", error.choices) from None
    suite = set(every) if selection.full else {*CORE, *selection.custom}
    return [name for name in every if name in (asked or suite) and selection.is_in_shard(name)]


def preloaded_modules(selection: Selection, framework: str) -> list[str]:
    names = selection.records if selection.full else chosen_ops(selection, known_entries())
    slow = [name for name in names if name in SLOW_IMPORTS and selection.has_record(name, framework)]
    compiles = any(MODE_RULES[mode].compiles for mode in selection.modes)
    return sorted({*(SLOW_IMPORTS[name] for name in slow), *(ADAPTERS[framework].compiler_modules if compiles else ())})


def revision_for(record: Op | None, framework: str) -> str:
    """Of a cell's probe. An entry adds only edge cases to an op of the core suite, and leaves its revision alone."""
    if record and record.probes(framework):
        return revision_of(record)
    return f"{catalogue.REVISION}+{revision_of(record)}" if record else catalogue.REVISION


def sources_of(
    record: Op | None, entry: catalogue.Entry | None, framework: str, trier: CaseTrier | None, cell: Cell
) -> list[Source]:
    """The union of an op's record and its entry. The first leads, and has the plainest call."""
    record = record if record and record.has(framework, cell.mode) else None
    if entry is None or trier is None:
        return [RecordSource(record, cell, framework, trier)] if record else []
    rules = MODE_RULES[cell.mode]
    if record and record.probes(framework):
        # Its status must not depend on whether the catalogue was loaded.
        others = [catalogue.EntrySource(entry, cell, trier, ADDED_CASE)]
        leading = RecordSource(record, cell, framework, trier, is_varied=not rules.compiles)
        return [leading, *others] if entry.has(cell.mode, is_asked_for=True) else [leading]
    own: list[Source] = [catalogue.EntrySource(entry, cell, trier)]
    if record is None or rules.compiles or rules.autocasts:
        return own
    # Such a gradient takes finite differences of each element, for minutes.
    is_slow = rules.checks_gradients and record.accuracy == "stepwise"
    return [*own, RecordSource(record, cell, framework, trier, "against NumPy: ", is_varied=not is_slow)]


def _probe(record: Op | None, entry: catalogue.Entry | None, trier: CaseTrier, cell: Cell) -> Result:
    runner = trier.runner
    sources = sources_of(record, entry, runner.host.framework, trier, cell)
    return absent_dtype(runner, cell) or probe(sources, cell, runner)


def _cells(selection: Selection, name: str, mode: Mode, framework: str) -> list[Cell]:
    revision = revision_for(selection.records.get(name), framework)
    return [Cell(name, dtype, mode, revision) for dtype in selection.dtypes_in(mode)]


def tasks_of(
    selection: Selection, names: Sequence[str], framework: str, entries: Mapping[str, catalogue.Entry]
) -> list[Task]:
    if taken := sorted(selection.custom.keys() & entries.keys()):
        raise BadInput(f"{taken[0]} is the name of an op in torch's catalogue. Try mylib.{taken[0]}.")

    def is_probed(name: str, mode: Mode) -> bool:
        if selection.has_record(name, framework):
            return selection.records[name].has(framework, mode)
        return name in entries and entries[name].has(mode, is_asked_for=bool(selection.ops))

    def adds_to_a_record(name: str, mode: Mode) -> bool:
        has_both = selection.has_record(name, framework) and name in entries
        # A compiled call always has its entry.
        return has_both and entries[name].has(mode, is_asked_for=True) and not MODE_RULES[mode].compiles

    pairs = [(name, mode) for mode in selection.modes for name in names if is_probed(name, mode)]
    return [
        Task(
            _cells(selection, name, mode, framework),
            partial(_probe, selection.records.get(name), entries.get(name)),
            shares_samples=name in entries,
            adds_to_a_record=adds_to_a_record(name, mode),
        )
        for name, mode in sorted(pairs, key=lambda pair: not selection.has_record(pair[0], framework))
    ]


def lacking_tasks(selection: Selection, names: Sequence[str], runner: Runner) -> list[Task]:
    """For those of these ops, which are not in the runner's catalogue, that its torch really lacks."""
    lacks = {name: lack_of(name, runner) for name in names if selection.is_left_to_a_catalogue(name)}
    return [
        # With the usual revision, the cell can be compared with that of a version which has the op.
        Task(_cells(selection, name, mode, runner.host.framework), partial(probe_lacking, lack), shares_samples=True)
        for mode in selection.modes
        for name, lack in lacks.items()
        if lack
    ]
