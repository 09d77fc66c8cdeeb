"""How each mode is probed."""

from dataclasses import dataclass

from dtypematrix.names.modes import Mode


@dataclass(frozen=True)
class ModeRules:
    # Whether the outputs are the gradients of the inputs, and not the op's result.
    checks_gradients: bool = False
    # Whether the call goes through the framework's compiler.
    compiles: bool = False
    # Whether the cell's dtype is autocast's, and operands arrive in float32 too.
    autocasts: bool = False
    # The only dtypes that it has cells in. Empty if it has all.
    dtypes: tuple[str, ...] = ()
    # Whether the ops of torch's catalogue can be probed in it.
    in_full_suite: bool = True
    # After so long without a reply, a case counts as hung.
    case_seconds: float = 30


MODE_RULES: dict[Mode, ModeRules] = {
    "forward": ModeRules(),
    "backward": ModeRules(checks_gradients=True),
    "autocast": ModeRules(autocasts=True, dtypes=("float16", "bfloat16")),
    "compile": ModeRules(compiles=True, in_full_suite=False, case_seconds=300),
}

ALL_MODES = tuple(MODE_RULES)
ONLY_BACKWARD = tuple(mode for mode, rules in MODE_RULES.items() if rules.checks_gradients)
NOT_AUTOCAST = tuple(mode for mode, rules in MODE_RULES.items() if not rules.autocasts)
NOT_BACKWARD = tuple(mode for mode in ALL_MODES if mode not in ONLY_BACKWARD)
