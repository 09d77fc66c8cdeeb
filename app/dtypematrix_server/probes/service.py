"""Live probes as those who ask for them, and the workers, see them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from uuid import UUID

from dtypematrix.errors import BadName
from dtypematrix.fleet import Job, Probe, ProbeRequest
from dtypematrix.names.devices import DeviceNames
from dtypematrix.names.versions import public_version
from dtypematrix.questions import understand
from dtypematrix_server.catalogue.service import Catalogue
from dtypematrix_server.database import Database
from dtypematrix_server.probes.queue import Queue, as_probe, question_of
from dtypematrix_server.probes.waiting import Bell
from dtypematrix_server.probes.workers import require_registered
from dtypematrix_server.runs.service import get_run
from dtypematrix_server.settings import ServerSettings
from dtypematrix_server.support.service import ask


@dataclass(frozen=True)
class Dispatcher:
    database: Database
    catalogue: Catalogue
    settings: ServerSettings
    bell: Bell

    @contextmanager
    def writing(self) -> Iterator[Queue]:
        with self.database.write() as connection:
            queue = Queue(connection, self.settings)
            queue.settle_overdue()
            yield queue
        self.bell.ring()

    @contextmanager
    def reading(self) -> Iterator[Queue]:
        """Deadlines are enforced by whoever looks next, so no process has to keep watch."""
        with self.database.read() as connection:
            has_overdue = Queue(connection, self.settings).has_overdue()
        if has_overdue:
            with self.writing():
                pass
        with self.database.read() as connection:
            yield Queue(connection, self.settings)

    def request(self, asked: ProbeRequest, token_id: int) -> Probe:
        with self.reading() as queue:
            known, fleet = self.catalogue.as_seen_by(queue.connection), queue.fleet()
        # A worker's device can be asked for before its first report has come.
        names = replace(
            known.vocabulary, devices=DeviceNames(sorted(known.vocabulary.devices.reported | fleet.devices))
        )
        question = understand(names, **asked.model_dump())
        with self.writing() as queue:
            return as_probe(queue.add(question, token_id), fleet)

    def look_up(self, job_id: UUID, site: str) -> Probe:
        with self.reading() as queue:
            job = queue.get(str(job_id))
            probe = as_probe(job, queue.fleet())
            if job.run is not None:
                question, run = question_of(job), get_run(queue.connection, job.run)
                where = replace(question.scope, device=run.device, version=str(public_version(run.environment.version)))
                known = self.catalogue.as_seen_by(queue.connection)
                # If the cell turns out to have no such case, the answer for the whole cell lists those that it has.
                probe.answer = ask(queue.connection, known, replace(question, scope=where, case=None), site)
                with suppress(BadName):
                    probe.answer = ask(queue.connection, known, replace(question, scope=where), site)
            return probe

    def claim(self, worker_id: str) -> Job | None:
        with self.reading() as queue:
            if queue.next_for(worker_id) is None:
                return None
        with self.writing() as queue:
            return queue.lease(worker_id)

    def check_worker(self, worker_id: str, token_id: int) -> None:
        with self.database.read() as connection:
            require_registered(connection, worker_id, token_id)
