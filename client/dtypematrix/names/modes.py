"""Modes: one record each, of all that the client and the server know about it."""

from dataclasses import dataclass

from dtypematrix.names.spelling import among, clean, fold, spelling_table

# A key of MODES in whatever this release writes. A later release's answers and snapshots may have others.
Mode = str
DEFAULT_MODE = "forward"


@dataclass(frozen=True)
class ModeRecord:
    name: Mode
    # Its other names in questions, separated by spaces.
    nicknames: str
    # How a sentence speaks of an op in this mode.
    phrase: str


_RECORDS = [
    ModeRecord("forward", nicknames="fwd eager", phrase="{op}"),
    ModeRecord("backward", nicknames="bwd grad", phrase="the gradient of {op}"),
    ModeRecord("autocast", nicknames="amp torch.autocast", phrase="{op} under autocast"),
    ModeRecord("compile", nicknames="compiled jit torch.compile", phrase="compiled {op}"),
]
MODES = {record.name: record for record in _RECORDS}

_SPELLINGS = spelling_table({name: record.nicknames for name, record in MODES.items()})


def resolve_mode(text: str) -> Mode:
    name = clean(text)
    return _SPELLINGS.get(fold(name)) or among("mode", text, name, (), _SPELLINGS)
