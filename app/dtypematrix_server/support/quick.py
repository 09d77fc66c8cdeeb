"""The usual `/support` question, answered from memory and from pieces of JSON that are written once.

It takes only questions with a known answer on which the deciding environments agree entirely. TheOverview else goes to
the route, and so to `dtypematrix.answers`, which is the definition: a property test holds the two to the same bytes.
"""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, quote_plus, urlencode

from packaging.version import Version
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from dtypematrix.answers import Hint, evidence_of, note_hints, what_results_say
from dtypematrix.errors import BadName
from dtypematrix.measurements import Measurement, Origin
from dtypematrix.names.dtypes import resolve_dtype
from dtypematrix.names.ops import framework_of_op, resolve_op
from dtypematrix.names.versions import preference, public_version, version_matches
from dtypematrix.questions import Question, Scope, understand_scope
from dtypematrix.report import Result
from dtypematrix.statuses import MEANINGS
from dtypematrix_server.storage.database import Database
from dtypematrix_server.storage.overview import Overview, OverviewCache
from dtypematrix_server.storage.timeline import bodies_of
from dtypematrix_server.support.index import STATUSES, Column, Index

# What another process has stored shows here within this time.
_FRESH_SECONDS = 0.5
_VARIES = STATUSES.index("varies")
_RESULTS_PER_FETCH = 32
_MOST_CACHED_BYTES = 200_000_000
_MOST_PLANS = 4096


def _fields(values: dict[str, object]) -> bytes:
    return to_json(values)[1:-1]


class _Pieces(NamedTuple):
    """What an answer takes from its result."""

    verdict: bytes
    details: bytes
    evidence: bytes
    probe: bytes

    @classmethod
    def of(cls, result: Result) -> "_Pieces":
        meaning = MEANINGS[result.status]
        return cls(
            _fields({"status": result.status, "supported": meaning.supported, "action": meaning.action}),
            _fields({"reason": result.reason, **what_results_say([result])}),
            _fields({"status": result.status, "reason": result.reason}),
            _fields({"probe": result.probe}),
        )


_ANY_RESULT = Result(op="mul", dtype="bool", mode="forward", probe="-", status="unknown")


@dataclass(eq=False)
class _Step:
    """The environments of some device models in one version."""

    version: Version
    columns: list[Column]

    def __post_init__(self) -> None:
        self.text = to_json(str(self.version))

    def status(self, cell: int) -> int:
        found = 0
        for column in self.columns:
            if (status := column.statuses[cell]) and status != found:
                found = _VARIES if found else status
        return found


def _ladder(columns: Iterable[Column]) -> list[_Step]:
    by_version: dict[Version, list[Column]] = {}
    for column in columns:
        by_version.setdefault(public_version(column.origins[0].version), []).append(column)
    return [_Step(*each) for each in sorted(by_version.items(), key=lambda each: each[0])]


def _model(column: Column) -> str:
    return column.origins[0].device.model


@lru_cache(maxsize=65536)
def _hint(kind: str, model: str, version: bytes, status: int) -> bytes:
    hint = Hint.model_validate({"kind": kind, "device": model, "version": version[1:-1], "status": STATUSES[status]})
    return to_json(hint)


class _Plan:
    """Everything about a scope that does not depend on the cell."""

    def __init__(self, scope: Scope, here: Sequence[Column], siblings: Sequence[Column]) -> None:
        self.scope, self._here, self._siblings = scope, here, siblings
        steps = (step for step in _ladder(here) if version_matches(step.version, scope.version))
        self.steps = sorted(steps, key=lambda step: preference(step.version), reverse=True)
        self.in_version = lru_cache(maxsize=None)(self._in_version)
        self.earlier = lru_cache(maxsize=1024)(self._earlier)

    def _earlier(self, step: _Step, models: tuple[str, ...]) -> tuple[bytes, list[_Step]]:
        ladder = _ladder(column for column in self._here if _model(column) in models)
        return to_json(models), [each for each in reversed(ladder) if each.version < step.version]

    def _in_version(self, step: _Step) -> tuple[bytes, bytes, list[tuple[str, str, list[_Step]]]]:
        """The answer's scope as JSON and in its address; and for each hint, the steps that could give it, in order."""
        hints = []
        for model in sorted(set(map(_model, self._here))):
            ladder = [
                each for each in _ladder(c for c in self._here if _model(c) == model) if each.version != step.version
            ]
            position = bisect_left(ladder, step.version, key=lambda each: each.version)
            hints += [("version", model, ladder[:position][::-1]), ("version", model, ladder[position:])]
        for model in sorted(set(map(_model, self._siblings))):
            ladder = _ladder(column for column in self._siblings if _model(column) == model)
            ladder.sort(key=lambda each: (each.version == step.version, preference(each.version)), reverse=True)
            hints.append(("device", model, ladder))
        scope = self.scope
        fields = {
            "device": scope.device,
            "framework": scope.framework,
            "version": str(step.version),
            "mode": scope.mode,
        }
        address = urlencode({name: value for name, value in vars(scope).items() if value is not None})
        return _fields({**fields, "case": None}), address.encode(), hints


class _Revision:
    """What holds for one revision of the database."""

    def __init__(self, known: Overview, index: Index) -> None:
        self.known, self._index = known, index
        self._plans: dict[tuple[str | None, ...], _Plan] = {}
        self.noted_ops = None if any(not note.ops for note in known.notes) else {o for n in known.notes for o in n.ops}
        self.op = _remembering(lambda typed: resolve_op(typed, known.vocabulary.ops), framework_of_op)
        self.dtype = _remembering(lambda typed: resolve_dtype(typed, known.vocabulary.dtypes), lambda _: None)
        self._origins: dict[str, tuple[bytes, bytes]] = {}

    def plan(self, *typed: str | None) -> _Plan | None:
        if (plan := self._plans.get(typed)) is None:
            known, names = self.known, self.known.vocabulary
            scope = understand_scope(names, **dict(zip(("framework", "version", "device", "mode"), typed, strict=True)))
            groups: dict[bool, list[Column]] = {True: [], False: []}
            is_ready = True
            for series in known.series_of(scope.framework):
                origin = series.runs[0].origin
                if origin.is_on(scope.device) or names.devices.is_arch_of(origin.device.arch, scope.device):
                    columns = self._index.columns_of(known, series)
                    is_ready &= columns is not None
                    groups[origin.is_on(scope.device)] += columns or []
            if not is_ready or set(map(_model, groups[True])) & set(map(_model, groups[False])):
                return None
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[typed] = _Plan(scope, groups[True], groups[False])
        return plan

    def evidence(self, origin: Origin, pieces: _Pieces) -> bytes:
        if origin.run not in self._origins:
            fields = evidence_of(Measurement(origin, _ANY_RESULT)).model_dump(exclude={"status", "reason", "probe"})
            self._origins[origin.run] = _fields({"run": fields.pop("run")}), _fields(fields)
        run, place = self._origins[origin.run]
        return b"{%b,%b,%b,%b}" % (run, pieces.evidence, place, pieces.probe)


class _Name(NamedTuple):
    name: str
    json: bytes
    in_an_address: bytes
    framework: str | None


def _remembering(resolve: Callable[[str], str], framework: Callable[[str], str | None]) -> Callable[[str], _Name]:
    @lru_cache(maxsize=8192)
    def understood(typed: str) -> _Name:
        name = resolve(typed)
        return _Name(name, to_json(name), quote_plus(name).encode(), framework(typed))

    return understood


def _parameters(query: str) -> dict[str, str]:
    if "%" in query or "+" in query:
        return dict(parse_qsl(query, keep_blank_values=True))
    return dict(pair.partition("=")[::2] for pair in query.split("&"))


class QuickAnswers:
    def __init__(self, database: Database, catalogue: OverviewCache) -> None:
        self._database, self._catalogue = database, catalogue
        self.index = Index(database)
        self._revision: _Revision | None = None
        self._checked_at, self._writes_seen = 0.0, -1
        self._pieces: dict[int, _Pieces] = {}
        self._cached_bytes = 0

    def _refresh(self) -> _Revision:
        started, writes = time.monotonic(), self._database.writes
        with self._database.read() as connection:
            known = self._catalogue.as_seen_by(connection)
        revision = self._revision
        if revision is not None and revision.known.generation != known.generation:
            self._pieces = {}  # An import has given the ids to other results.
        if revision is None or revision.known.revision != known.revision:
            revision = _Revision(known, self.index)
        if self._revision is None or known.revision >= self._revision.known.revision:
            self._revision, self._checked_at, self._writes_seen = revision, started, writes
        return revision

    def _fetch_pieces(self, result_id: int) -> _Pieces:
        """Results that arrived together are asked for together, so its neighbours come along."""
        first = result_id - result_id % _RESULTS_PER_FETCH
        with self._database.read() as connection:
            bodies = bodies_of(connection, range(first, first + _RESULTS_PER_FETCH))
        fetched = {id: _Pieces.of(Result.from_stored(body)) for id, body in bodies.items()}
        self._cached_bytes += sum(400 + sum(map(len, each)) for each in fetched.values())
        if self._cached_bytes > _MOST_CACHED_BYTES:
            self._pieces, self._cached_bytes = {}, 0
        self._pieces.update(fetched)
        return fetched[result_id]

    async def answer(self, query: str, site: bytes) -> bytes | None:
        """`site` is the server's address as the inside of a JSON string. None leaves the question to the route."""
        revision = self._revision
        if (
            revision is None
            or self._writes_seen != self._database.writes
            or time.monotonic() - self._checked_at > _FRESH_SECONDS
        ):
            revision = await run_in_threadpool(self._refresh)
        asked = _parameters(query).get
        if asked("case"):
            return None
        try:
            op, dtype = revision.op(asked("op") or "cast"), revision.dtype(asked("dtype") or "")
            plan = revision.plan(
                (asked("framework") or "").strip() or op.framework, asked("version"), asked("device"), asked("mode")
            )
        except BadName:
            return None
        if plan is None or (cell := revision.known.cell_ids.get((op.name, dtype.name, plan.scope.mode))) is None:
            return None
        for step in plan.steps:
            if chosen := [column for column in step.columns if column.statuses[cell]]:
                break
        else:
            return None
        result_id, status = chosen[0].result_ids[cell], chosen[0].statuses[cell]
        origins = [column.origins[column.runs[cell]] for column in chosen]
        if len(chosen) > 1:
            if any(column.result_ids[cell] != result_id for column in chosen):
                return None
            origins.sort(key=lambda origin: origin.order, reverse=True)
        pieces = self._pieces.get(result_id) or await run_in_threadpool(self._fetch_pieces, result_id)

        models, earlier = plan.earlier(step, tuple(sorted({origin.device.model for origin in origins})))
        since = step
        for each in earlier:
            if (then := each.status(cell)) == status:
                since = each
            elif then:
                break
        scope, address, candidates = plan.in_version(step)
        hints = []
        for kind, model, steps in candidates:
            for each in steps:
                if then := each.status(cell):
                    hints.append(_hint(kind, model, each.text, then))
                    break
        if revision.noted_ops is None or op.name in revision.noted_ops:
            question = Question(op.name, dtype.name, plan.scope)
            hints += map(to_json, note_hints(question, revision.known.vocabulary.devices, revision.known.notes))

        evidence = b",".join([revision.evidence(origin, pieces) for origin in origins])
        return (
            b'{"op":%b,"dtype":%b,%b,%b,"since":%b,%b,"measured_on":%b,"evidence":[%b],"related":[%b],"command":null,'
            b'"url":"%b/ui/cell?op=%b&dtype=%b&%b"}'
        ) % (
            *(op.json, dtype.json, scope, pieces.verdict, since.text, pieces.details, models, evidence),
            *(b",".join(hints), site, op.in_an_address, dtype.in_an_address, address),
        )
