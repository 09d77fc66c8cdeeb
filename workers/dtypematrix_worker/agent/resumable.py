"""A worker's sweep: it can be put down after any cell, and comes back to the cells that the host kept it from."""

import time
from collections import Counter, deque

from rich.progress import TaskID

from dtypematrix.reports.format import Report
from dtypematrix_worker.agent.disk import Journal
from dtypematrix_worker.output.delivery import progress_bar
from dtypematrix_worker.results.verdict import Cell
from dtypematrix_worker.suites.order import most_wanted_first
from dtypematrix_worker.suites.recording import Recording
from dtypematrix_worker.suites.selection import Task
from dtypematrix_worker.suites.warm_target import WarmTarget

# The pause doubles each time, since some troubles, such as a missing compiler, last until somebody mends them.
FIRST_PAUSE_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 6 * 3600
# A machine may be taken away at any time, so a long sweep sends what it has this often.
REPORT_EVERY_SECONDS = 600

_Cells = deque[tuple[Task, Cell]]


class ResumableSweep:
    """It goes over the cells in rounds. The first has all that are not settled, and each later one those put off."""

    def __init__(self, warm: WarmTarget, journal: Journal) -> None:
        self.warm = warm
        self.journal = journal
        self._bar = progress_bar()
        self._line = TaskID(0)
        self._recording = Recording(self._show_progress, lambda _: journal.earlier_results)
        self._left: _Cells | None = None
        self._put_off: _Cells = deque()
        self._has_news = True
        self._reported_at = time.monotonic()
        self._paused_until = time.monotonic()
        self._pause_seconds = FIRST_PAUSE_SECONDS

    def _show_progress(self, done: int, total: int) -> None:
        self._bar.update(self._line, completed=done, total=total)

    def _begin(self) -> _Cells:
        tasks = self.warm.sweep_tasks()
        target = self.warm.target
        verb = "Resuming" if self.journal.earlier_results else "Probing"
        self._line = self._bar.add_task(f"{verb} {target.framework} on {target.backend}")
        self._recording.begin(self.warm.environment, tasks)
        self._bar.start()
        in_order = [(task, cell) for task in most_wanted_first(tasks) for cell in task.cells]
        return deque((task, cell) for task, cell in in_order if self._recording.awaits(cell))

    @property
    def is_paused(self) -> bool:
        return time.monotonic() < self._paused_until

    @property
    def is_complete(self) -> bool:
        return self._left is not None and not self._left

    def pause(self) -> int:
        """Let go of the device for a while. Returns for how many seconds."""
        seconds = self._pause_seconds
        self._paused_until = time.monotonic() + seconds
        self._pause_seconds = min(2 * seconds, _LONGEST_PAUSE_SECONDS)
        self._bar.stop()
        self.warm.close()
        return seconds

    def _probe(self, task: Task, cell: Cell) -> None:
        result = self.warm.probe(task, cell)
        if result.status == "unknown" and self.warm.met_passing_trouble:
            self._put_off.append((task, cell))
        else:
            self._has_news = True
        self.journal.add(result)
        self._recording.add(result)

    def advance(self, seconds: float) -> Report | None:
        """Probe for about so long. Returns a report when there is one to send."""
        if self._left is None:
            self._left = self._begin()
        deadline = time.monotonic() + seconds
        while self._left and time.monotonic() < deadline:
            self._probe(*self._left[0])
            self._left.popleft()
        if self._left:
            is_time = time.monotonic() - self._reported_at > REPORT_EVERY_SECONDS
            return self._report() if is_time else None
        if self._put_off:
            self._left = self._put_off
            self._put_off = deque()
            self.pause()
        return self._report()

    def _report(self) -> Report | None:
        if not self._has_news:
            return None
        self._has_news = False
        self._reported_at = time.monotonic()
        report = self._recording.report()
        if not self.is_complete:
            return report
        # By this the server knows that the environment needs no more sweeping.
        details = report.environment.details | {"sweep": self.warm.offer.sweep}
        return report.model_copy(update={"environment": report.environment.model_copy(update={"details": details})})

    @property
    def cells_left(self) -> int:
        return len(self._left or ())

    def close(self) -> None:
        self._bar.stop()
        self.journal.close()


def summary(report: Report) -> str:
    counts = Counter(each.status for each in report.results)
    return ", ".join(f"{count} {status}" for status, count in counts.most_common())
