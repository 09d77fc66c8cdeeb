"""The frameworks that can be probed."""

from __future__ import annotations

from .adapter import Adapter
from .jax_adapter import JaxAdapter
from .paddle_adapter import PaddleAdapter
from .torch_adapter import TorchAdapter

ADAPTERS: dict[str, type[Adapter]] = {each.name: each for each in (TorchAdapter, JaxAdapter, PaddleAdapter)}
