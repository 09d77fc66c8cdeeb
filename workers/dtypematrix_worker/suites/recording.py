"""The results of a sweep so far. They make a valid report whenever the sweep is stopped."""

import threading
import time
import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from dtypematrix.reports.format import FORMAT, Environment, Report, Result
from dtypematrix_worker.results.verdict import Cell
from dtypematrix_worker.suites.selection import Task

# Called with the number of cells done, and of all cells.
Progress = Callable[[int, int], None]
# Returns the results of an earlier sweep of this environment, from which to go on.
Earlier = Callable[[Environment], Sequence[Result]]

# Is given the report so far from time to time, so that even SIGKILL loses little.
Save = Callable[[Report], None]

SECONDS_BETWEEN_SAVES = 10.0
# A large report is saved less often, so that saving takes no more than this share of a sweep.
_SHARE_FOR_SAVING = 0.02

_Key = tuple[str, str, str]


def new_report(environment: Environment, results: list[Result]) -> Report:
    return Report(
        format=FORMAT,
        id=uuid.uuid4(),
        finished_at=datetime.now(UTC),
        environment=environment,
        results=results,
    )


def _key(each: Cell | Result) -> _Key:
    return each.op, each.dtype, each.mode


class Recording:
    def __init__(
        self, progress: Progress = lambda *_: None, earlier: Earlier = lambda _: (), save: Save | None = None
    ) -> None:
        self._progress = progress
        self._save = save
        self._next_save = time.monotonic() + SECONDS_BETWEEN_SAVES
        self._earlier = earlier
        self._lock = threading.Lock()
        self._environment: Environment | None = None
        self._planned: list[_Key] = []
        self._waiting: set[_Key] = set()
        self._results: dict[_Key, Result] = {}
        self._is_closed = False

    def begin(self, environment: Environment, tasks: Sequence[Task]) -> None:
        self._results = {_key(each): each for each in self._earlier(environment)}
        self._planned = [_key(cell) for task in tasks for cell in task.cells]
        self._waiting = {_key(cell) for task in tasks for cell in task.cells if not self._is_settled(task, cell)}
        self._environment = environment
        self._show_progress()

    def _is_settled(self, task: Task, cell: Cell) -> bool:
        """An unknown cell is tried again, since its cause may have passed."""
        result = self._results.get(_key(cell))
        if result is None or result.probe != cell.probe:
            return False
        return result.verdict != "unknown" and not task.would_add_to(result)

    def _show_progress(self) -> None:
        self._progress(len(self._planned) - len(self._waiting), len(self._planned))

    def awaits(self, cell: Cell) -> bool:
        return _key(cell) in self._waiting and not self._is_closed

    @property
    def cells_left(self) -> int:
        return len(self._waiting)

    @property
    def has_results(self) -> bool:
        return self._environment is not None and bool(self._results)

    def add(self, result: Result) -> None:
        with self._lock:
            if not self._is_closed:
                self._results[_key(result)] = result
                self._waiting.discard(_key(result))
                self._show_progress()
                self._save_if_it_is_time()

    def _save_if_it_is_time(self) -> None:
        start = time.monotonic()
        if self._save is not None and start >= self._next_save:
            self._save(self.report())
            self._next_save = start + max(SECONDS_BETWEEN_SAVES, (time.monotonic() - start) / _SHARE_FOR_SAVING)

    def close(self) -> None:
        """Call this before the runners are killed, or their deaths would be recorded as results."""
        with self._lock:
            self._is_closed = True

    def report(self) -> Report:
        """The results come in the suite's order, whichever runner was first."""
        assert self._environment is not None, "the sweep has not begun"
        keys = dict.fromkeys([*self._planned, *self._results])
        return new_report(self._environment, [self._results[key] for key in keys if key in self._results])
