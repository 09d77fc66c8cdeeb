"""Frameworks, backends and modes."""

from collections.abc import Collection
from typing import Literal, cast

from dtypematrix.names.spelling import among, clean, fold, new_name, spelling_table

Mode = Literal["forward", "backward", "compile"]
Backend = Literal["cpu", "cuda", "rocm", "xpu", "mps", "tpu"]

_FRAMEWORKS = spelling_table({"torch": "pytorch pt", "jax": "jnp", "paddle": "paddlepaddle"})
_MODES = spelling_table({"forward": "fwd eager", "backward": "bwd grad", "compile": "compiled jit torch.compile"})


def canonical_framework(text: str) -> str:
    name = clean(text)
    return _FRAMEWORKS.get(fold(name)) or new_name("framework", name)


def resolve_framework(text: str, known: Collection[str] = ()) -> str:
    name = clean(text)
    return _FRAMEWORKS.get(fold(name)) or among("framework", text, name, known, _FRAMEWORKS)


def resolve_mode(text: str) -> Mode:
    name = clean(text)
    return cast(Mode, _MODES.get(fold(name)) or among("mode", text, name, (), _MODES))
