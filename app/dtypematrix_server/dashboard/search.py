"""The search box: words in any order, such as `mul fp8 h100`."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from dtypematrix.errors import BadName
from dtypematrix.names.dtypes import DTYPES, resolve_dtype
from dtypematrix.names.frameworks import resolve_framework, resolve_mode
from dtypematrix.names.ops import CORE_OPS, framework_of_op, op_order, resolve_op
from dtypematrix.names.spelling import Ambiguous
from dtypematrix.names.versions import resolve_version
from dtypematrix.questions import Vocabulary

MAX_WORDS = 12
# "NVIDIA H100 80GB HBM3" is one name.
_LONGEST_PHRASE = 4
_FILLER = {"on", "in", "with", "for", "does", "is", "work", "works", "support", "supported", "x"}
_SUGGESTIONS = 8


@dataclass
class Search:
    # For each of op, dtype, device, framework, version and mode: the names meant, several if it was ambiguous.
    found: dict[str, list[str]] = field(default_factory=dict)
    # The words that were not understood, each with what may have been meant.
    puzzles: dict[str, list[str]] = field(default_factory=dict)

    def one(self, kind: str) -> str | None:
        return next(iter(self.found.get(kind, ())), None)


def _version(text: str) -> str:
    if not re.fullmatch(r"v?\d+\.\S+", text):
        raise BadName(text)
    return resolve_version(text)


def _resolvers(names: Vocabulary) -> dict[str, Callable[[str], str]]:
    # Dtypes before ops, of which some have a dtype's name; devices last, since theirs are read most loosely.
    return {
        "dtype": lambda text: resolve_dtype(text, names.dtypes),
        "framework": lambda text: resolve_framework(text, names.frameworks),
        "mode": resolve_mode,
        "version": _version,
        "op": lambda text: resolve_op(text, names.ops),
        "device": names.devices.resolve,
    }


def _meaning(phrase: str, names: Vocabulary) -> tuple[str | None, list[str]]:
    """Its kind and the names meant; or no kind, and the closest names."""
    close: list[str] = []
    for kind, resolve in _resolvers(names).items():
        try:
            return kind, [resolve(phrase)]
        except Ambiguous as error:
            return kind, error.choices
        except BadName as error:
            close += error.choices[:2] if len(error.choices) <= 5 and kind in ("op", "dtype", "device") else []
    return None, close


def parse(text: str, names: Vocabulary) -> Search:
    words = [word for word in re.split(r"[\s,?]+", text.replace("@", " ")) if word and word.lower() not in _FILLER]
    search, words = Search(), words[:MAX_WORDS]
    while words:
        for length in range(min(len(words), _LONGEST_PHRASE), 0, -1):
            kind, meant = _meaning(phrase := " ".join(words[:length]), names)
            if kind:
                search.found[kind] = list(dict.fromkeys([*search.found.get(kind, ()), *meant]))
                if kind == "op" and (framework := framework_of_op(phrase)):
                    search.found.setdefault("framework", [framework])
                break
        else:
            search.puzzles[phrase] = meant
        words = words[length:]
    return search


def suggestions(text: str, names: Vocabulary) -> list[str]:
    """The text with its last word completed."""
    start, _, last = text.lower().rpartition(" ")
    if not last:
        return []
    every = [*sorted({*CORE_OPS, *names.ops}, key=op_order), *DTYPES, *sorted(names.dtypes)]
    every += [
        *sorted(each.model for each, _ in names.devices.reported),
        *(each.model for each in names.devices.devices),
    ]
    every += ["cpu", "cuda", "rocm", "torch", "jax", "paddle", "backward", "compile"]
    matching = sorted((name for name in every if last in name), key=lambda name: not name.startswith(last))
    with suppress(BadName):
        kind, meant = _meaning(last, names)
        matching = meant + matching if kind else matching
    return [f"{start} {name}".strip() for name in dict.fromkeys(matching)][:_SUGGESTIONS]
