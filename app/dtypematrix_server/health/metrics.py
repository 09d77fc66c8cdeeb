"""Prometheus metrics."""

import os
from collections import Counter
from functools import lru_cache

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from dtypematrix_server.probes.service import Dispatcher

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS = (0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 30)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        labels = ["method", "route", "status"]
        seconds = Histogram(
            "dtypematrix_request_seconds", "Requests.", labels, registry=self._registry, buckets=_BUCKETS
        )
        self._series = lru_cache(maxsize=None)(seconds.labels)

        def gauge(name: str, help: str, *labels: str) -> Gauge:
            return Gauge(f"dtypematrix_{name}", help, labels, registry=self._registry, multiprocess_mode="mostrecent")

        self._runs = gauge("runs", "Runs that are stored and not retracted.")
        self._probes = gauge("probes", "Live probes that are pending.", "state")
        self._workers = gauge("workers", "Registered workers.", "state")
        ProcessCollector(registry=self._registry)

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        self._series(method, route, status).observe(seconds)

    def count_the_fleet(self, dispatcher: Dispatcher) -> None:
        with dispatcher.reading() as queue:
            self._runs.set(sum(each.runs for each in dispatcher.catalogue.as_seen_by(queue.connection).environments))
            states = Counter([job.state for job in queue.pending()] + [each.state for each in queue.fleet().workers])
        for state in ("queued", "running"):
            self._probes.labels(state).set(states[state])
        for state in ("idle", "sweeping", "probing", "offline"):
            self._workers.labels(state).set(states[state])

    def exposition(self) -> bytes:
        if SHARED_FOLDER_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        MultiProcessCollector(of_all_processes := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(of_all_processes)
