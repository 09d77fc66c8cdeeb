"""The `dtypematrix.local` entry point: this interpreter's devices, and single probes of them, for a test run."""

import atexit
import sys
import threading
from collections.abc import Sequence

from dtypematrix.errors import Unavailable
from dtypematrix.report import Result
from dtypematrix.testing.machine import LocalDevice
from dtypematrix_worker import catalogue
from dtypematrix_worker.agent.station import Outdated, Station
from dtypematrix_worker.cells import cell_of
from dtypematrix_worker.ops import CORE
from dtypematrix_worker.selection import Selection
from dtypematrix_worker.sweep import Limits
from dtypematrix_worker.targets import Target, accelerators_of

# The runner stays for the next question, but not so long that tests miss its GPU memory.
_IDLE_SECONDS = 15


class LocalProber:
    def __init__(self) -> None:
        self._stations: dict[Target, Station] = {}
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        atexit.register(self._close)

    def _close(self) -> None:
        with self._lock:
            for station in self._stations.values():
                station.close()

    def _close_soon(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = threading.Timer(_IDLE_SECONDS, self._close)
        self._timer.daemon = True
        self._timer.start()

    def _station(self, target: Target) -> Station:
        if target not in self._stations:
            self._stations[target] = Station(target, Selection(), Limits())
        self._close_soon()
        return self._stations[target]

    def devices(self, framework: str) -> Sequence[LocalDevice]:
        with self._lock:
            found, by_model = [], {}
            for device, index in [*accelerators_of(sys.executable, framework), (None, 0)]:
                if device not in by_model:
                    station = self._station(
                        Target(sys.executable, framework, device.backend if device else "cpu", index)
                    )
                    by_model[device] = station.environment
                found.append(LocalDevice(environment=by_model[device], index=index))
            return found

    def revision(self, op: str) -> str:
        return cell_of(CORE[op], "", "forward").probe if op in CORE else catalogue.REVISION

    def probe(self, device: LocalDevice, op: str, dtype: str, mode: str) -> Result:
        where = device.environment
        with self._lock:
            station = self._station(Target(sys.executable, where.framework, where.backend, device.index))
            try:
                task = station.task_for(op, dtype, mode)
                return station.probe(task, task.cells[0])
            except Outdated:
                raise Unavailable(f"{where.framework} or its driver changed during the run.") from None
            finally:
                self._close_soon()
