"""Probing a selection of cells on one device, with as many runners as suit it."""

import itertools
import os
import queue
import random
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from dtypematrix.errors import BadInput, Unavailable
from dtypematrix.names.modes import Mode
from dtypematrix.report import FORMAT, Environment, Report, Result
from dtypematrix_worker.execution.attempts import CaseTrier
from dtypematrix_worker.execution.supervisor import ImportFailed, Runner
from dtypematrix_worker.execution.targets import Target, environment_in, environment_of, opened
from dtypematrix_worker.judging.error_messages import tidy
from dtypematrix_worker.judging.verdict import Cell
from dtypematrix_worker.records.modes import MODE_RULES
from dtypematrix_worker.runner.protocol import Preload
from dtypematrix_worker.suites import catalogue
from dtypematrix_worker.suites.selection import (
    Selection,
    Task,
    catalogue_tasks,
    chosen_ops,
    goes_beyond_core,
    known_entries,
    lacking_tasks,
    preloaded_modules,
    record_tasks,
)

# Judging happens in this process, which cannot keep more runners busy than this.
_MOST_RUNNERS = 4

# Called with the number of cells done, and of all cells.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Limits:
    runners: int | None = None
    case_seconds: float | None = None

    def seconds_for(self, mode: Mode) -> float:
        return self.case_seconds or MODE_RULES[mode].case_seconds


def new_report(environment: Environment, results: list[Result]) -> Report:
    return Report(
        format=FORMAT,
        id=uuid.uuid4(),
        finished_at=datetime.now(UTC),
        environment=environment,
        results=results,
    )


def tasks_for(selection: Selection, runner: Runner) -> list[Task]:
    framework = runner.host.framework
    needs_catalogue = selection.needs_catalogue(framework)
    entries = catalogue.entries(runner) if needs_catalogue else {}
    names = chosen_ops(selection, [*entries, *known_entries()])
    tasks = record_tasks(selection, names, framework) + catalogue_tasks(selection, names, framework, entries)
    if needs_catalogue:
        tasks += lacking_tasks(selection, [name for name in names if name not in entries], runner)
    if not tasks and selection.shard[1] == 1:
        ops = ", ".join(selection.ops) or "any op"
        raise BadInput(f"There is no {' or '.join(selection.modes)} probe of {ops} for {framework}.")
    return tasks


def _run_all(tasks: Sequence[Task], runners: Sequence[Runner], limits: Limits, progress: Progress) -> list[Result]:
    idle: queue.SimpleQueue[Runner] = queue.SimpleQueue()
    for runner in runners:
        idle.put(runner)
    total = sum(len(task.cells) for task in tasks)
    done = itertools.count(1)
    failures: list[str] = []

    def probe(task: Task, cell: Cell, runner: Runner) -> Result:
        if not failures:
            try:
                return task.probe(CaseTrier(runner, limits.seconds_for(cell.mode)), cell)
            except Unavailable as error:
                # No new runner will start, so the device is gone. What was measured before still holds.
                failures.append(tidy(str(error)))
        return cell.result("unknown", failures[0])

    def run(task: Task) -> list[Result]:
        runner = idle.get()
        results = []
        try:
            for cell in task.cells:
                results.append(probe(task, cell, runner))
                progress(next(done), total)
            return results
        finally:
            idle.put(runner)

    with ThreadPoolExecutor(len(runners)) as pool:
        # Records keep this process busy and the catalogue its runners, so a mixture keeps every core busy.
        mixed = random.Random(0).sample(range(len(tasks)), len(tasks))
        futures = {position: pool.submit(run, tasks[position]) for position in mixed}
        try:
            for future in as_completed(futures.values()):
                future.result()
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            runners[0].host.close()
            raise
    return [result for position in sorted(futures) for result in futures[position].result()]


def sweep(target: Target, selection: Selection, limits: Limits, progress: Progress = lambda *_: None) -> Report:
    framework = target.framework
    if selection.full and not goes_beyond_core(framework):
        raise BadInput(f"--suite full has no more ops for {framework} than the core suite. Leave it out.")
    preload = catalogue.preload() if selection.needs_catalogue(framework) else Preload()
    preload = replace(preload, modules=preloaded_modules(selection, framework))
    with opened(target, selection.paths, preload) as first:
        environment = environment_in(first)
        tasks = tasks_for(selection, first)
        # Runners on one accelerator would compete for its memory, and one's crash could take the others down.
        wanted = limits.runners or min(os.cpu_count() or 1, _MOST_RUNNERS)
        count = min(wanted, len(tasks)) if first.host.forks else 1
        others = [target.runner(first.host, selection.paths) for _ in range(count - 1)]
        try:
            return new_report(environment, _run_all(tasks, [first, *others], limits, progress))
        finally:
            for runner in others:
                runner.stop()


def report_of_a_broken_install(error: ImportFailed, framework: str, selection: Selection) -> Report:
    """Every cell is unknown, with the import's error as the reason."""
    failure = error.failure
    assert failure.version is not None
    assert failure.cpu is not None
    tasks = record_tasks(selection, chosen_ops(selection, known_entries()), framework)
    reason = tidy(f"{framework} cannot be imported: {failure.error}")
    results = [cell.result("unknown", reason) for task in tasks for cell in task.cells]
    return new_report(environment_of(framework, failure.version, failure.cpu), results)
