"""How far a converted run may be from the original. `benchmarks/real_numbers.py` holds these to real models."""

from collections.abc import Iterable
from dataclasses import dataclass

from dtypematrix.names.dtype_layouts import FLOAT_LAYOUTS

_FOR_FLOAT16 = 0.02
_FOR_FEWER_DIGITS = 0.10
# A loss may be near zero, and after an update the two runs no longer have the same weights.
_LOOSER = 5
# The softmax of logits. Rounding alone puts a healthy language model's a quarter out.
_FOR_PROBABILITIES = 0.5
# Healthy gradients and updates are far out: a ReLU near 0 flips, and Adam's first updates are the gradients' signs.
# The outputs that follow those updates are as far out. An error of 1 is that of none at all.
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Tolerances:
    # These two hold before any update.
    outputs: float
    gradients: float | None
    later_outputs: float

    @classmethod
    def default_for(cls, dtypes: Iterable[str], *, has_updates: bool) -> "Tolerances":
        """The coarsest dtype of either run decides. Gradients are judged by the updates that they lead to, if any."""
        digits = min(FLOAT_LAYOUTS[each].precision for each in dtypes if each in FLOAT_LAYOUTS)
        outputs = _FOR_FLOAT16 if digits >= FLOAT_LAYOUTS["float16"].precision else _FOR_FEWER_DIGITS
        return cls(outputs, None if has_updates else _NEARLY_ALL, _NEARLY_ALL)

    @classmethod
    def given(cls, tolerance: float) -> "Tolerances":
        return cls(tolerance, _LOOSER * tolerance, _LOOSER * tolerance)

    @property
    def before_an_update(self) -> dict[str, float]:
        return {
            "outputs": self.outputs,
            "probabilities": max(_FOR_PROBABILITIES, self.outputs),
            "loss": _LOOSER * self.outputs,
            **({} if self.gradients is None else {"gradients": self.gradients}),
        }

    @property
    def after_an_update(self) -> dict[str, float]:
        loose = _LOOSER * self.outputs
        return {
            "outputs": self.later_outputs,
            "loss": loose,
            "weights": loose,
            "updates": max(_NEARLY_ALL, self.outputs),
        }
