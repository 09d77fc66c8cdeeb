"""What one run of the program is to do."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field


@dataclass(frozen=True)
class RunPlan:
    # The dtype that is asked about, whether or not this run is in it.
    dtype: str
    steps: int
    # A run may need more than these to reach the training, or another model.
    asked_steps: int
    # The file of the original's outputs, gradients and weights. The first run writes it, and the others read it.
    values: str = ""
    is_the_first: bool = False
    # The file of what each of the original's calls gave. A run as written writes it, and a converted run reads it.
    trace: str | None = None
    # If the optimiser is to update only one weight in the last step of a traced run, its name.
    traced_weight: str | None = None
    # The largest error that passes, by what is measured: before any weight has been updated, and afterwards.
    limits: dict[str, float] = field(default_factory=dict)
    later_limits: dict[str, float] = field(default_factory=dict)
    # As soon as its numbers break.
    stops_at_once: bool = False
    # No module with weights is ever called, so those without any are the model.
    has_no_weights: bool = False
    has_a_backward_pass: bool = False

    # The source that is run for each model, for each optimiser, and in place of `loss.backward()`.
    model_lines: str = ""
    optimiser_lines: str = ""
    backward_line: str = ""
    converts_inputs: bool = False
    uses_autocast: bool = False
    # A file of the program's, its new text, and the first line that differs.
    edit: tuple[str, str, int] | None = None
    # The refusals to go past in a wider dtype. None if calls are not to be watched, and empty for every refusal.
    passes_over: list[str] | None = None

    # This run's journals and shadows of files go here.
    folder: str = ""
    writable: list[str] = field(default_factory=list)

    @property
    def is_as_written(self) -> bool:
        return not (self.converts_inputs or self.uses_autocast)

    def write(self, path: str) -> None:
        with open(path, "w", encoding="utf-8") as file:
            json.dump(asdict(self), file)

    @classmethod
    def read(cls, path: str) -> RunPlan:
        with open(path, encoding="utf-8") as file:
            return cls(**json.load(file))
