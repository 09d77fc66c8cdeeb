"""One more call for a function of one float32 or float64, whose worst input a few thousand values would often miss.

It is measured and not judged, so it adds no case and costs little.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from dtypematrix_worker.execution import case_source
from dtypematrix_worker.execution.attempts import CaseTrier
from dtypematrix_worker.records.inputs import tensor
from dtypematrix_worker.records.modes import MODE_RULES
from dtypematrix_worker.records.number_formats import Array, Format
from dtypematrix_worker.records.op import Tensor
from dtypematrix_worker.records.trial import Trial
from dtypematrix_worker.references import precise
from dtypematrix_worker.runner.judge.findings import Finding
from dtypematrix_worker.runner.protocol import Outputs
from dtypematrix_worker.runner.variations import edges
from dtypematrix_worker.sources.trials import decoded

_EVERYDAY = 20_480
_CLUSTERED = 8_192
# Inverse functions end at 1, logarithms cross zero there, and logit and lgamma do so at 0.5 and 2.
_CENTRES = (0.5, 1.0, 1.0, 2.0)


@cache
def _sample(fmt: Format) -> Tensor:
    """It has all the values that were judged, so the figure never hides a caveat."""
    random = np.random.RandomState(0)

    def between(low: int, high: int, count: int) -> Array:
        sizes = np.ldexp(random.uniform(1, 2, count), random.randint(low, high, count))
        return np.asarray(sizes * random.choice([-1, 1], count))

    centres = random.choice(_CENTRES, _CLUSTERED) * random.choice([-1, 1], _CLUSTERED)
    clustered = centres * (1 + between(-fmt.precision, -1, _CLUSTERED))
    return tensor(fmt, np.concatenate([edges.many_values(fmt.numbers, 0), between(-8, 8, _EVERYDAY), clustered]))


def with_a_wide_sample(trier: CaseTrier, trial: Trial, finding: Finding) -> Finding:
    accuracy = finding.accuracy
    if accuracy is None or accuracy["is_exhaustive"] or not accuracy["ulps"] or len(trial.case.tensors) != 1:
        return finding
    if MODE_RULES[trial.mode].compiles:
        return finding  # Another shape would take seconds.
    (name,) = trial.case.tensors
    wide = trial.with_argument(name, _sample(trial.format))
    reply = trier.once(case_source.job(wide))
    if not isinstance(reply, Outputs):
        return finding
    return replace(finding, accuracy=precise.accuracy_in(wide, map(decoded, reply.tensors)) or accuracy)
