"""Every call that the catalogue offers for an entry in a dtype."""

from collections.abc import Iterator
from typing import Any

import torch
from cachetools import LRUCache, cached
from torch.utils._pytree import tree_flatten

from auditing.calls import Call, wide_dtypes


def generated(entry: Any, dtype: Any) -> tuple[list[Call], bool]:
    """The entry's samples in the dtype, and whether its generator got to the end."""
    torch.manual_seed(0)
    calls = []
    try:
        for sample in entry.sample_inputs_func(entry, "cpu", dtype, False):
            arguments = ((sample.input, *sample.args), dict(sample.kwargs))
            calls.append(Call(*tree_flatten(arguments)))
    except Exception:
        return calls, False
    return calls, True


@cached(LRUCache(8), key=lambda entry, dtype: (id(entry), dtype))
def samples_to_convert(entry: Any, dtype: Any) -> list[Call]:
    calls, _ = generated(entry, dtype)
    return calls


def converted_calls(entry: Any, dtype: Any, widest: Any, second: Any) -> Iterator[Call]:
    """An index or a fixed `dtype=` is the same in the samples of a second dtype, and so is left as it is."""
    calls = samples_to_convert(entry, widest)
    twins = samples_to_convert(entry, second)
    for number, call in enumerate(calls):
        places = call.places_of(widest)
        if len(twins) == len(calls) and twins[number].structure == call.structure:
            fixed = twins[number].places_of(widest)
            places = [place for place in places if place not in fixed]
        try:
            converted = call.converted(places, dtype)
        except RuntimeError:
            continue  # A sparse tensor cannot be viewed as a packed dtype.
        yield converted


def all_calls(entry: Any, dtype: Any) -> Iterator[Call]:
    native, is_complete = generated(entry, dtype)
    yield from native
    if native and is_complete:
        return
    converted = list(converted_calls(entry, dtype, *wide_dtypes(dtype)))
    # Some generators make only real floats.
    yield from converted or converted_calls(entry, dtype, torch.float64, torch.float32)
