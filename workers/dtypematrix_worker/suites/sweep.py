"""Probing a selection of cells on one device, with as many runners as suit it."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from dtypematrix.errors import BadInput
from dtypematrix.names.modes import Mode
from dtypematrix.reports.format import Report
from dtypematrix_worker.execution.attempts import CaseTrier
from dtypematrix_worker.execution.cores import usable_cores
from dtypematrix_worker.execution.supervisor import ImportFailed, Runner
from dtypematrix_worker.execution.targets import Target, beside, environment_in, environment_of, opened
from dtypematrix_worker.records.modes import MODE_RULES
from dtypematrix_worker.results.error_messages import tidy
from dtypematrix_worker.results.verdict import Cell
from dtypematrix_worker.runner.protocol import Preload
from dtypematrix_worker.sources import catalogue
from dtypematrix_worker.suites import order
from dtypematrix_worker.suites.hazards import Hazards
from dtypematrix_worker.suites.recording import Recording, new_report
from dtypematrix_worker.suites.schedule import Schedule
from dtypematrix_worker.suites.selection import (
    Selection,
    Task,
    chosen_ops,
    known_entries,
    lacking_tasks,
    preloaded_modules,
    tasks_of,
)

# Judging happens in this process, which cannot keep more runners busy than this.
_MOST_ON_A_CPU = 4
# These spend most of their time waiting for the device or a compiler. Each also takes about 2 GB of the host's memory.
_MOST_ON_AN_ACCELERATOR = 8
# For its context, its libraries' workspaces and our largest calls.
_DEVICE_BYTES_FOR_A_RUNNER = 3 * 2**30
# Fewer cells take less time than a runner needs to start on an accelerator.
_CELLS_WORTH_A_RUNNER = 100


@dataclass(frozen=True)
class Limits:
    runners: int | None = None
    case_seconds: float | None = None
    # For the whole run. Whoever starts the sweep enforces it.
    run_seconds: float | None = None

    def seconds_for(self, mode: Mode) -> float:
        return self.case_seconds or MODE_RULES[mode].case_seconds


def tasks_for(selection: Selection, runner: Runner) -> list[Task]:
    framework = runner.host.framework
    needs_catalogue = selection.needs_catalogue(framework)
    entries = catalogue.entries(runner) if needs_catalogue else {}
    names = chosen_ops(selection, [*entries, *known_entries()])
    tasks = tasks_of(selection, names, framework, entries)
    if needs_catalogue:
        tasks += lacking_tasks(selection, [name for name in names if name not in entries], runner)
    if not tasks and selection.shard[1] == 1:
        ops = ", ".join(selection.ops) or "any op"
        raise BadInput(f"There is no {' or '.join(selection.modes)} probe of {ops} for {framework}.")
    return tasks


def default_runners(target: Target, free_bytes: int, cells: int) -> int:
    cores = usable_cores()
    if not target.is_accelerator:
        return min(cores, _MOST_ON_A_CPU)
    fitting = free_bytes // _DEVICE_BYTES_FOR_A_RUNNER
    worthwhile = math.ceil(cells / _CELLS_WORTH_A_RUNNER)
    return max(1, min(cores, _MOST_ON_AN_ACCELERATOR, fitting, worthwhile))


def _in_order(tasks: Sequence[Task], target: Target, limits: Limits) -> list[Task]:
    may_be_cut_off = target.is_accelerator or limits.run_seconds is not None
    mixed = order.mixed(tasks)
    return order.most_wanted_first(mixed) if may_be_cut_off else mixed


def sweep(target: Target, selection: Selection, limits: Limits, recording: Recording | None = None) -> Report:
    """Pass a recording to follow the sweep's progress, to resume, or to keep the results if it is interrupted."""
    recording = recording or Recording()
    framework = target.framework
    if target.dry_run and any(MODE_RULES[mode].compiles for mode in selection.modes):
        raise BadInput("A dry run has no compile mode, since the compiler needs a real card.")
    preload = catalogue.preload() if selection.needs_catalogue(framework) else Preload()
    preload = replace(preload, modules=preloaded_modules(selection, framework))

    with ExitStack() as stack:
        first = stack.enter_context(opened(target, selection.paths, preload))
        tasks = tasks_for(selection, first)
        recording.begin(environment_in(first), tasks)
        tasks = [task for task in _in_order(tasks, target, limits) if any(map(recording.awaits, task.cells))]

        wanted = limits.runners or default_runners(target, first.opened.free_bytes, recording.cells_left)
        count = min(wanted, len(tasks))
        others = [stack.enter_context(beside(first)) for _ in range(count - 1)]
        hazards = stack.enter_context(closing(Hazards(target, selection.paths, preload)))

        def trier_for(runner: Runner, cell: Cell) -> CaseTrier:
            return hazards.trier(runner, cell, limits.seconds_for(cell.mode))

        Schedule(tasks, recording, trier_for).run([first, *others])
    return recording.report()


def report_of_a_broken_install(error: ImportFailed, framework: str, selection: Selection) -> Report:
    """Every cell is unknown, with the import's error as the reason."""
    failure = error.failure
    assert failure.version is not None
    assert failure.cpu is not None
    tasks = tasks_of(selection, chosen_ops(selection, known_entries()), framework, {})
    reason = tidy(f"{framework} cannot be imported: {failure.error}")
    results = [cell.result("unknown", reason) for task in tasks for cell in task.cells]
    return new_report(environment_of(framework, failure.version, failure.cpu), results)
