"""The usual `/support` question, about a whole cell with a known result, answered from memory.

The shared answer rules make both of an answer's parts: the fields that follow from statuses alone, and the details of
its results. Here the two are only looked up and joined. Any other question is left to the route, which is the
definition. A property test holds the two to the same bytes.
"""

import asyncio
import time
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from urllib.parse import parse_qsl

from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from dtypematrix.answering.answers import command_to_measure
from dtypematrix.answering.declarations import Declaration, declarations_for
from dtypematrix.answering.hints import Hint, note_hints
from dtypematrix.answering.measurements import reason_of
from dtypematrix.answering.questions import Question, Scope, understand, understand_scope
from dtypematrix.errors import BadName
from dtypematrix.names.modes import DEFAULT_MODE
from dtypematrix.reports.corrections import may_be_corrected
from dtypematrix_server.storage.overview import Overview, OverviewCache
from dtypematrix_server.storage.timeline import Series
from dtypematrix_server.support.details import Details, DetailsCache
from dtypematrix_server.support.index import Index
from dtypematrix_server.support.service import series_in
from dtypematrix_server.support.status_fields import StatusFields, StatusFieldsCache

# What another process has stored shows here within this time.
_FRESH_SECONDS = 0.5


@dataclass(frozen=True)
class _Selection:
    """The series that bear on the answers in a scope."""

    scope: Scope
    asked_about: list[Series]
    # Those of the other models with the same architecture, which give hints.
    siblings: dict[str, list[Series]]

    @cached_property
    def every_series(self) -> set[Series]:
        return set(chain(self.asked_about, *self.siblings.values()))


@lru_cache(maxsize=4096)
def _decoded(parameter: str) -> tuple[tuple[str, str], ...]:
    return tuple(parse_qsl(parameter, keep_blank_values=True))


def _parameters(query: str) -> dict[str, str]:
    """Whole queries seldom repeat, but each of their parameters does."""
    return {name: value for parameter in query.split("&") for name, value in _decoded(parameter)}


class _Questions:
    """Understands typed names by one overview's vocabulary, each only once."""

    def __init__(self, overview: Overview) -> None:
        self.overview = overview
        self.cell = lru_cache(maxsize=65536)(self._cell)
        self.selection = lru_cache(maxsize=4096)(self._selection)

    def _cell(self, op: str | None, dtype: str, framework: str | None) -> Question:
        return understand(self.overview.vocabulary, op=op, dtype=dtype, framework=framework)

    def _selection(
        self, framework: str, version: str | None, device: str | None, mode: str | None
    ) -> _Selection | None:
        overview = self.overview
        scope = understand_scope(overview.vocabulary, framework=framework, version=version, device=device, mode=mode)
        asked_about = series_in(overview, scope)
        asked_models = {series.model for series in asked_about}
        sibling_models = set()
        for series in overview.series_of(scope.framework):
            other = series.device
            if series.runs[0].origin.is_on(scope.device):
                continue
            if asked_models.intersection(other.selectors) and not other.is_a_dry_run:
                return None  # A model's name reaches outside the scope, and so would its history. That is rare.
            if overview.vocabulary.devices.is_arch_of(other.arch, scope.device):
                sibling_models.add(other.model)
        every = overview.series_of(scope.framework)
        siblings = {model: [each for each in every if each.model == model] for model in sorted(sibling_models)}
        if any(len({each.device for each in its_series}) > 1 for its_series in siblings.values()):
            return None  # One model has several architectures. That is rare too.
        return _Selection(scope, asked_about, siblings)


@dataclass(frozen=True)
class _Check:
    """One look at the database. The requests that come soon after it share its outcome."""

    began_at: float
    # How many transactions this process had committed by then.
    commits: int
    questions: asyncio.Task[_Questions]


def _joined(
    question: Question,
    fields: StatusFields,
    details: Details,
    related: list[Hint],
    declared: list[Declaration],
    site: str,
) -> bytes:
    """Return the answer's JSON."""
    before = {"op": question.op, "dtype": question.dtype, **fields.verdict}
    before["reason"] = fields.disagreement or reason_of([each.run.origin for each in fields.deciders], details.said)
    after = {
        "measured_on": fields.measured_on,
        "evidence": [of_run | of_result for of_run, of_result in zip(fields.evidence, details.evidence, strict=True)],
        "related": related,
        "declared": declared,
        "variants": [],
        "command": command_to_measure(question, site) if fields.verdict["status"] == "unknown" else None,
        "url": f"{site}/ui/cell?{question.query_string()}",
    }
    # Three objects become one when the braces between them go.
    return b",".join([to_json(before)[:-1], details.json[1:-1], to_json(after)[1:]])


class QuickAnswers:
    """Its caches have no locks, because only the event loop's thread touches them."""

    def __init__(self, overviews: OverviewCache) -> None:
        self._overviews = overviews
        self.index = Index(overviews)
        self._status_fields = StatusFieldsCache()
        self._details = DetailsCache(overviews)
        self._questions_for = lru_cache(maxsize=1)(_Questions)
        self._last_check: _Check | None = None

    def _read_questions(self) -> _Questions:
        with self._overviews.read() as (_, overview):
            return self._questions_for(overview)

    async def _fresh_questions(self) -> _Questions:
        now = time.monotonic()
        commits = self._overviews.database.commits
        check = self._last_check
        if check is None or check.commits != commits or now - check.began_at > _FRESH_SECONDS:
            check = _Check(now, commits, asyncio.create_task(run_in_threadpool(self._read_questions)))
            self._last_check = check
        return await asyncio.shield(check.questions)

    async def answer(self, query: str, site: str) -> bytes | None:
        """Return the answer's JSON. None leaves the question to the route."""
        asked = _parameters(query)
        if asked.get("case"):
            return None
        questions = await self._fresh_questions()
        try:
            cell = questions.cell(asked.get("op"), asked.get("dtype", ""), asked.get("framework"))
            framework = cell.scope.framework
            selection = questions.selection(framework, asked.get("version"), asked.get("device"), asked.get("mode"))
        except BadName:
            return None
        if may_be_corrected(framework, cell.op, cell.dtype):
            return None  # Its stored statuses are not those of its answers.
        is_named_with_a_mode = cell.scope.mode != DEFAULT_MODE
        if selection is None or cell.variants or cell.name or is_named_with_a_mode:
            return None
        return await self._answer(Question(cell.op, cell.dtype, selection.scope), selection, questions.overview, site)

    async def _answer(self, question: Question, selection: _Selection, overview: Overview, site: str) -> bytes | None:
        cell_id = overview.cell_ids.get((question.op, question.dtype, question.scope.mode))
        index_of = await self.index.of(selection.every_series)
        if cell_id is None or index_of is None:
            return None
        indexes = [index_of[series] for series in selection.asked_about]
        fields = self._status_fields.of(question.scope, indexes, cell_id)
        if not fields.deciders:
            return None

        devices = overview.vocabulary.devices
        related = list(fields.own_hints)
        for model, its_series in selection.siblings.items():
            of_model = [index_of[series] for series in its_series]
            if hint := self._status_fields.hint_about(model, fields.answering_scope, of_model, cell_id):
                related.append(hint)
        related += note_hints(question, devices, overview.notes)

        result_ids = [indexes[each.index_number].result_id(cell_id, each.transition) for each in fields.deciders]
        details = await self._details.of(overview.lineage, question.scope.framework, tuple(result_ids))
        if details is None:
            return None
        as_answered = Question(question.op, question.dtype, fields.answering_scope)
        declared = declarations_for(as_answered, devices, fields.measured_backends)
        return _joined(question, fields, details, related, declared, site)
