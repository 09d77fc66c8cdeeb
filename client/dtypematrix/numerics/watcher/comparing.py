"""Measuring a run's outputs, loss, gradients, weights and updates against the original's."""

from __future__ import annotations

import math
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .containers import named_tensors
from .plan import RunPlan
from .stored import Writer, read_all
from .summaries import MANY_BUCKETS, Summary, has_numbers, ratio, summarise

Tensors = Sequence["tuple[str, Any]"]
# Each of these is judged alone. The others are judged as one long vector.
_ONE_BY_ONE = ("outputs", "probabilities", "loss")
# A row as long as this is taken for logits, whatever its name.
_SMALLEST_VOCABULARY = 20_000


class RunComparison(NamedTuple):
    what: str
    step: int
    # The tensor that is furthest out, or the smallest that has a NaN or an infinity, which is the quickest to trace.
    name: str
    position: int
    # None once the two runs have taken different paths.
    error: float | None
    limit: float | None
    # How many values are NaN or infinite where the original's are not, and of how many.
    nonfinite: int
    size: int

    @property
    def is_broken(self) -> bool:
        return self.nonfinite > 0 or (self.error or 0) > (math.inf if self.limit is None else self.limit)


def _fingerprint(tensor: Any) -> int:
    return zlib.crc32(repr(tensor.reshape(-1)[:100_000].tolist()).encode())


def holds_logits(name: str, output: Any) -> bool:
    """They may all be near 1,000, as Pythia's are. Then a model of no use has outputs that are only 0.2% out."""
    is_dense = has_numbers(output) and output.is_floating_point() and output.layout == torch.strided and output.dim()
    return bool(is_dense and output.shape[-1] >= (2 if "logits" in name else _SMALLEST_VOCABULARY))


def _change(now: Summary, before: Summary) -> Summary:
    return now._replace(sketch=[after - first for after, first in zip(now.sketch, before.sketch)])


class Comparer:
    def __init__(self, plan: RunPlan) -> None:
        self._plan = plan
        self._writer = Writer(plan.values) if plan.is_the_first else None
        self._originals = {} if plan.is_the_first else read_all(plan.values)
        self._counts: Counter[object] = Counter()
        self._first_weights: dict[int, list[Summary]] = {}
        self.has_updated = False
        # How the two runs came to differ in more than their rounding.
        self.parting: str | None = None
        self.has_nonfinite_originals = False

    def _original(self, step: int, what: str, value: Any) -> Any:
        """The first run keeps the value. Another gets the one that was kept at the same point."""
        self._counts[step, what] += 1
        key = (step, what, self._counts[step, what])
        if self._writer:
            self._writer.add(key, value)
            return value
        return self._originals.get(key)

    def _part(self, how: str) -> None:
        self.parting = self.parting or how

    def note_a_call(self, step: int, name: str, arguments: Any) -> None:
        """A token that is chosen by argmax may differ in a healthy model, and all that follows from it then does."""
        whole = [each for _, each in named_tensors(arguments) if not (each.is_floating_point() or each.is_complex())]
        inputs = (name, [_fingerprint(each) for each in whole if each.layout == torch.strided and not each.is_nested])
        if self._original(step, "inputs", inputs) != inputs:
            self._part(f"In step {step} the model was given other tokens, labels or indices than in the original")
        draws = _fingerprint(torch.get_rng_state())
        if self._original(step, "draws", draws) != draws:
            self._part(f"In step {step} the program made other random draws than the original")

    def _compare(self, step: int, what: str, names: Sequence[str], summaries: list[Summary]) -> RunComparison | None:
        originals = self._original(step, what, summaries)
        if not summaries:
            return None
        self.has_nonfinite_originals |= any(each.nans for each in originals or ())
        if originals is None or [each.size for each in originals] != [each.size for each in summaries]:
            self._part(f"In step {step} the {what} had other shapes than in the original")
            # With nothing to compare, an infinity may be meant, and NaN is not.
            originals = [each._replace(nans=each.nans * self.has_nonfinite_originals) for each in summaries]
        pairs = list(zip(summaries, originals))
        nonfinite = [each.nonfinite_beyond(original) for each, original in pairs]
        if what in _ONE_BY_ONE:
            shares = [each.error_from(original) for each, original in pairs]
            error = max(shares)
        else:
            shares = [each.distance_from(original) for each, original in pairs]
            error = ratio(math.hypot(*shares), math.hypot(*(each.norm for each in originals)))
        spoilt = [number for number, count in enumerate(nonfinite) if count]
        worst = min(spoilt, key=lambda number: summaries[number].size, default=shares.index(max(shares)))
        limit = (self._plan.later_limits if self.has_updated else self._plan.limits).get(what)
        size = sum(each.size for each in summaries)
        known_error = None if self.parting else error
        return RunComparison(what, step, names[worst], worst, known_error, limit, sum(nonfinite), size)

    def compare(self, step: int, what: str, tensors: Tensors) -> RunComparison | None:
        values = (
            each.softmax(-1, dtype=torch.float32).nan_to_num_() if what == "probabilities" else each
            for _, each in tensors
        )
        summaries = [summarise(each, MANY_BUCKETS) for each in values]
        return self._compare(step, what, [name for name, _ in tensors], summaries)

    def note_the_first_weights(self, optimiser: Any, weights: Tensors) -> None:
        if id(optimiser) not in self._first_weights:
            self._first_weights[id(optimiser)] = [summarise(each, MANY_BUCKETS) for _, each in weights]

    def compare_weights(self, step: int, optimiser: Any, weights: Tensors, buffers: Tensors) -> list[RunComparison]:
        """The updates are all that the weights have moved since the start. Updates by hand have no optimiser."""
        held = [*weights, *buffers]
        names = [name for name, _ in held]
        summaries = [summarise(each, MANY_BUCKETS) for _, each in held]
        changes = [_change(*each) for each in zip(summaries, self._first_weights[id(optimiser)])]
        has_moved = any(each.norm for each in changes)
        if optimiser is None and not self._original(step, "has moved", has_moved):
            return []
        self.has_updated = True
        found = [self._compare(step, "weights", names, summaries), self._compare(step, "updates", names, changes)]
        return [each for each in found if each]
