"""Entries for the common modules of torch.nn that do more than call one function.

In eval mode, and with no gradient wanted, these take fused paths that no entry of the catalogue reaches.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Callable

import torch

_BATCH, _STEPS, _FEATURES = 2, 5, 8
_SEQUENCES = (_BATCH, _STEPS, _FEATURES)
_LAYER = f"({_FEATURES}, 2, 16, dropout=0.0, batch_first=True, device='meta')"
_CELL = f"({_FEATURES}, 6, device='meta')"
# On the meta device a module draws no weights of its own. A repro script prints the same lines.
_SOURCE = """\
module = torch.nn.{construction}
weight_names = list(module.state_dict())
def call_module(x, weights, training, **options):
    module.train(training)
    result = torch.func.functional_call(module, dict(zip(weight_names, weights)), {inputs}, options)
    return {returned}"""


def _padding() -> Any:
    return torch.arange(_STEPS) >= torch.tensor([[_STEPS], [_STEPS - 2]])


def _causal() -> Any:
    return torch.ones(_STEPS, _STEPS, dtype=torch.bool).triu(1)


@dataclass
class ModuleEntry:
    """It has the attributes that we use of an OpInfo."""

    name: str
    construction: str
    shape: tuple[int, ...] = _SEQUENCES
    inputs: str = "(x,)"
    returned: str = "result"
    # For each option that gets samples of its own, how to make it.
    options: dict[str, Callable[[], Any]] = field(default_factory=dict)
    # Every sample has these.
    required: dict[str, Callable[[], Any]] = field(default_factory=dict)

    variant_test_name = ""
    ref = None
    inplace_variant = None
    supports_out = False
    supports_autograd = True
    gradcheck_wrapper = staticmethod(lambda op, *args, **kwargs: op(*args, **kwargs))

    @property
    def source(self) -> str:
        return _SOURCE.format(construction=self.construction, inputs=self.inputs, returned=self.returned)

    @cached_property
    def _namespace(self) -> dict[str, Any]:
        namespace = {"torch": torch}
        exec(self.source, namespace)
        return namespace

    @cached_property
    def op(self) -> Any:
        return self._namespace["call_module"]

    def sample_inputs_func(self, _: Any, device: str, dtype: Any, requires_grad: bool) -> Iterator[Any]:
        def drawn(shape: tuple[int, ...], size: float) -> Any:
            values = size * torch.randn(shape, dtype=dtype if dtype.is_complex else torch.float64)
            return (values if dtype.is_floating_point or dtype.is_complex else 4 * values.abs()).to(dtype)

        shapes = [each.shape for each in self._namespace["module"].state_dict().values()]
        for options in ({}, *({name: make} for name, make in self.options.items())):
            for training in (True, False):
                x = drawn(self.shape, 1).requires_grad_(requires_grad)
                weights = [drawn(each, _FEATURES**-0.5).requires_grad_(requires_grad) for each in shapes]
                kwargs = {"training": training, **{name: make() for name, make in (self.required | options).items()}}
                yield SimpleNamespace(input=x, args=(weights,), kwargs=kwargs, output_process_fn_grad=lambda each: each)


MODULES = [
    ModuleEntry(
        "multihead_attention",
        f"MultiheadAttention({_FEATURES}, 2, batch_first=True, device='meta')",
        inputs="(x, x, x)",
        options={"need_weights": lambda: False, "key_padding_mask": _padding, "attn_mask": _causal},
    ),
    ModuleEntry(
        "transformer_encoder_layer",
        f"TransformerEncoderLayer{_LAYER}",
        options={"src_key_padding_mask": _padding, "src_mask": _causal},
    ),
    ModuleEntry(
        "transformer_encoder",
        f"TransformerEncoder(torch.nn.TransformerEncoderLayer{_LAYER}, 2)",
        # The fused path leaves padded steps out, and gives zeros for them.
        returned="result[~options['src_key_padding_mask']]",
        required={"src_key_padding_mask": _padding},
    ),
    ModuleEntry(
        "transformer_decoder_layer", f"TransformerDecoderLayer{_LAYER}", inputs="(x, x)", options={"tgt_mask": _causal}
    ),
    ModuleEntry("rnn", f"RNN{_CELL}"),
    ModuleEntry("rnn_cell", f"RNNCell{_CELL}", (_BATCH, _FEATURES)),
    ModuleEntry("lstm_cell", f"LSTMCell{_CELL}", (_BATCH, _FEATURES)),
    ModuleEntry("gru_cell", f"GRUCell{_CELL}", (_BATCH, _FEATURES)),
]
