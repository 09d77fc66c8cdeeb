"""After which step a run is stopped."""

from __future__ import annotations

import time

# How far the first run looks beyond the steps that were asked for.
_MOST_STEPS_AHEAD = 200
_MOST_SECONDS_AHEAD = 10


class StoppingPoint:
    """A program may evaluate its model before it trains it, or call a decoder only after its sampling loop.

    So the first run of one that has not trained yet goes on for a while, and the others go as far as it found anything.
    """

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._has_trained = False
        self._deadline: float | None = None
        self.last_step = steps

    def note_a_new_model(self, step: int) -> None:
        self.last_step = max(self.last_step, step)

    def note_training(self, step: int) -> None:
        if not self._has_trained:
            self.last_step = max(self.last_step, step + self._steps - 1)
        self._has_trained = True

    def is_reached_after(self, step: int, *, may_look_ahead: bool) -> bool:
        if step < self.last_step:
            return False
        if self._has_trained or not may_look_ahead:
            return True
        self._deadline = self._deadline or time.monotonic() + _MOST_SECONDS_AHEAD
        return step >= self._steps + _MOST_STEPS_AHEAD or time.monotonic() > self._deadline
