"""The usual `/support` question, about a whole cell with a known result, answered from memory.

Only the search for the deciding results differs from the route's. Both hand those to `assemble_answer`, and a
property test holds the two to the same bytes. Any other question is left to the route.
"""

import asyncio
import time
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import parse_qsl

from cachetools import LRUCache
from starlette.concurrency import run_in_threadpool

from dtypematrix.answers import Answer, assemble_answer, note_hints
from dtypematrix.errors import BadName
from dtypematrix.measurements import Measurement
from dtypematrix.questions import Question, Scope, understand, understand_scope
from dtypematrix.report import Result
from dtypematrix_server.storage.overview import Lineage, Overview, OverviewCache
from dtypematrix_server.storage.timeline import Series, bodies_of
from dtypematrix_server.support.index import Index
from dtypematrix_server.support.outlines import Outlines

# What another process has stored shows here within this time.
_FRESH_SECONDS = 0.5
# Results that arrived together tend to be asked for together, so they are fetched in blocks of neighbouring ids.
_RESULTS_PER_BLOCK = 32
# Counted as JSON. Parsed, they take about eight times as much.
_MOST_RESULT_BYTES = 25_000_000


@dataclass(frozen=True)
class _Block:
    results: dict[int, Result]
    json_bytes: int


@dataclass(frozen=True)
class _Selection:
    """The series that bear on the answers in a scope."""

    scope: Scope
    asked_about: list[Series]
    # Those of the other models with the same architecture, which give hints.
    siblings: dict[str, list[Series]]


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
        asked_about = overview.series_of(scope.framework, scope.device)
        asked_models = {series.model for series in asked_about}
        sibling_models = set()
        for series in overview.series_of(scope.framework):
            other = series.runs[0].origin.device
            if scope.covers_device(other):
                continue
            if asked_models.intersection(other.selectors):
                return None  # A model's name reaches outside the scope, and so would its history. That is rare.
            if overview.vocabulary.devices.is_arch_of(other.arch, scope.device):
                sibling_models.add(other.model)
        siblings = {model: overview.series_of(scope.framework, model) for model in sorted(sibling_models)}
        return _Selection(scope, asked_about, siblings)


@dataclass(frozen=True)
class _Check:
    """One look at the database. The requests that come soon after it share its outcome."""

    began_at: float
    # How many transactions this process had committed by then.
    commits: int
    questions: asyncio.Task[_Questions]


class QuickAnswers:
    """Its caches have no locks, because only the event loop's thread touches them."""

    def __init__(self, overviews: OverviewCache) -> None:
        self._overviews = overviews
        self.index = Index(overviews)
        self._outlines = Outlines()
        self._blocks = LRUCache[tuple[Lineage, int], _Block](_MOST_RESULT_BYTES, lambda block: block.json_bytes)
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

    def _read_block(self, lineage: Lineage, number: int) -> _Block:
        first_id = number * _RESULTS_PER_BLOCK
        with self._overviews.read() as (connection, overview):
            if overview.lineage is not lineage:
                return _Block({}, 1)  # The database has been replaced, and these ids mean other results now.
            bodies = bodies_of(connection, range(first_id, first_id + _RESULTS_PER_BLOCK))
        results = {result_id: Result.from_stored(body) for result_id, body in bodies.items()}
        return _Block(results, sum(map(len, bodies.values())))

    async def _result(self, lineage: Lineage, result_id: int) -> Result | None:
        number = result_id // _RESULTS_PER_BLOCK
        block = self._blocks.get((lineage, number))
        if block is None or result_id not in block.results:
            block = await run_in_threadpool(self._read_block, lineage, number)
            if block.json_bytes <= _MOST_RESULT_BYTES:
                self._blocks[lineage, number] = block
        return block.results.get(result_id)

    async def answer(self, query: str, site: str) -> Answer | None:
        """None leaves the question to the route."""
        asked = dict(parse_qsl(query, keep_blank_values=True))
        if asked.get("case"):
            return None
        questions = await self._fresh_questions()
        try:
            cell = questions.cell(asked.get("op"), asked.get("dtype", ""), asked.get("framework"))
            framework = cell.scope.framework
            selection = questions.selection(framework, asked.get("version"), asked.get("device"), asked.get("mode"))
        except BadName:
            return None
        if selection is None:
            return None
        return await self._answer(Question(cell.op, cell.dtype, selection.scope), selection, questions.overview, site)

    async def _answer(self, question: Question, selection: _Selection, overview: Overview, site: str) -> Answer | None:
        cell_id = overview.cell_ids.get((question.op, question.dtype, question.scope.mode))
        indexes = self.index.of(selection.asked_about)
        sibling_indexes = {model: self.index.of(series) for model, series in selection.siblings.items()}
        if cell_id is None or indexes is None:
            return None
        outline = self._outlines.outline(question.scope, indexes, cell_id)
        if not outline.deciders:
            return None

        devices = overview.vocabulary.devices
        related = list(outline.version_hints)
        for model, of_model in sibling_indexes.items():
            if of_model is None:
                return None
            related += self._outlines.hints_about(model, outline.answering_scope, of_model, cell_id, devices)
        related += note_hints(question, devices, overview.notes)

        deciding = []
        for decider in outline.deciders:
            result_id = indexes[decider.index_number].result_id(cell_id, decider.transition)
            result = await self._result(overview.lineage, result_id)
            if result is None:
                return None
            deciding.append(Measurement(decider.origin, result))
        return assemble_answer(question, deciding, outline.since, related, site)
