"""The queue of live probes. It lives in the database, and writers take turns, so no job is leased twice."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select, update

from dtypematrix.fleet import Job, Probe
from dtypematrix.questions import Question, Scope
from dtypematrix_server.probes.workers import Fleet, Worker, load_fleet
from dtypematrix_server.settings import ServerSettings
from dtypematrix_server.storage.database import insert
from dtypematrix_server.storage.tables import jobs
from dtypematrix_server.storage.uploads import Upload
from dtypematrix_server.web.problems import NotFound, TooMany

MAX_ATTEMPTS = 3
MAX_PENDING_PER_TOKEN = 1000

_NOBODY = "No online worker can serve this. It will be served if one turns up, and otherwise expires."


def question_of(job: Row[Any]) -> Question:
    return Question(job.op, job.dtype, Scope(job.framework, job.version, job.device, job.mode), job.case_name)


def _ended(state: str, note: str | None = None) -> dict[str, Any]:
    """Return the values that end a job. It loses its key, so that an equal request starts a new one."""
    return {"state": state, "note": note, "pending_key": None, "worker_id": None, "deadline": None}


def _able_workers(job: Row[Any], fleet: Fleet) -> list[Worker]:
    return [each for each in fleet.online_for(question_of(job).scope) if each.id not in job.declined_by]


def as_probe(job: Row[Any], fleet: Fleet) -> Probe:
    note = _NOBODY if job.state == "queued" and not _able_workers(job, fleet) else job.note
    return Probe.model_validate({**job._mapping, "note": note})


@dataclass(frozen=True)
class Queue:
    connection: Connection
    settings: ServerSettings

    def _from_now(self, seconds: float) -> datetime:
        return datetime.now(UTC) + timedelta(seconds=seconds)

    def _update(self, *which: ColumnElement[bool], **values: Any) -> None:
        self.connection.execute(update(jobs).where(*which).values(values))

    def _requeued(self) -> dict[str, Any]:
        return {"state": "queued", "worker_id": None, "deadline": self._from_now(self.settings.probe_expiry_seconds)}

    def fleet(self, worker_id: str | None = None) -> Fleet:
        return load_fleet(self.connection, self.settings.lease_seconds, worker_id)

    def get(self, job_id: str) -> Row[Any]:
        if (job := self.connection.execute(select(jobs).filter_by(id=job_id)).first()) is None:
            raise NotFound(f"There is no probe {job_id}.")
        return job

    def pending(self, limit: int | None = None) -> list[Row[Any]]:
        query = select(jobs).where(jobs.c.deadline.is_not(None)).order_by(jobs.c.created_at, jobs.c.id)
        return list(self.connection.execute(query.limit(limit)))

    def add(self, question: Question, token_id: int) -> Row[Any]:
        key = question.query_string()
        statement = insert(self.connection, jobs).values(
            id=str(uuid.uuid4()),
            op=question.op,
            dtype=question.dtype,
            case_name=question.case,
            pending_key=key,
            token_id=token_id,
            created_at=datetime.now(UTC),
            attempts=0,
            declined_by=[],
            **vars(question.scope),
            **self._requeued(),
        )
        if self.connection.scalar(statement.on_conflict_do_nothing().returning(jobs.c.id)):
            waiting = select(func.count()).where(jobs.c.token_id == token_id, jobs.c.deadline.is_not(None))
            if self.connection.execute(waiting).scalar_one() > MAX_PENDING_PER_TOKEN:
                raise TooMany(f"A token may have at most {MAX_PENDING_PER_TOKEN} probes pending.")
        return self.connection.execute(select(jobs).filter_by(pending_key=key)).one()

    def has_overdue(self) -> bool:
        return self.connection.scalar(select(jobs.c.id).where(jobs.c.deadline < datetime.now(UTC)).limit(1)) is not None

    def settle_overdue(self) -> None:
        overdue = jobs.c.deadline < datetime.now(UTC)
        running = jobs.c.state == "running"
        self._update(overdue, ~running, **_ended("expired", "No worker served it in time."))
        lost = f"{MAX_ATTEMPTS} workers in turn fell silent while they ran it."
        self._update(overdue, running, jobs.c.attempts >= MAX_ATTEMPTS, **_ended("failed", lost))
        self._update(overdue, running, **self._requeued())

    def next_for(self, worker_id: str) -> Job | None:
        for worker in self.fleet(worker_id).workers:
            for job in self.pending():
                if job.state == "queued" and worker_id not in job.declined_by:
                    offer = worker.offer_for(question_of(job).scope)
                    if offer is not None:
                        return Job(id=job.id, offer=offer, op=job.op, dtype=job.dtype, mode=job.mode)
        return None

    def lease(self, worker_id: str) -> Job | None:
        if job := self.next_for(worker_id):
            lease = {"worker_id": worker_id, "deadline": self._from_now(self.settings.lease_seconds)}
            self._update(jobs.c.id == job.id, state="running", attempts=jobs.c.attempts + 1, **lease)
        return job

    def renew(self, job_id: str, worker_id: str) -> None:
        self._update(
            jobs.c.id == job_id, jobs.c.worker_id == worker_id, deadline=self._from_now(self.settings.lease_seconds)
        )

    def release(self, worker_id: str) -> None:
        """Queue a worker's job again. The worker gave it back, so this does not count as an attempt."""
        self._update(jobs.c.worker_id == worker_id, attempts=jobs.c.attempts - 1, **self._requeued())

    def decline(self, job_id: str, worker_id: str, reason: str) -> None:
        """Take back a job that the worker has no probe for. It fails only if no other worker is left to try it."""
        job = self.get(job_id)
        if job.worker_id == worker_id:
            self.release(worker_id)
            self._update(jobs.c.id == job_id, declined_by=[*job.declined_by, worker_id])
            if not _able_workers(self.get(job_id), self.fleet()):
                self._update(jobs.c.id == job_id, **_ended("failed", reason.replace("\x00", "")))

    def complete(self, job_id: str, upload: Upload) -> None:
        """End the job if it is pending and the report answers it. Otherwise the report is just another run."""
        job = self.connection.execute(select(jobs).where(jobs.c.id == job_id, jobs.c.deadline.is_not(None))).first()
        if job is None or not question_of(job).scope.covers(upload.header.environment):
            return
        if (job.op, job.dtype, job.mode) in {result.cell for result in upload.results}:
            self._update(jobs.c.id == job_id, run=str(upload.header.id), **_ended("done"))
