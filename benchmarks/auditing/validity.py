"""Which calls have a say: the ordinary ones that are valid for the op and the dtype."""

from contextlib import suppress
from typing import Any

import torch

from auditing.calls import Call, tensors_in, values_of, wide_dtypes

INDEX_AND_MASK_DTYPES = (torch.int64, torch.int32, torch.bool)


def is_ordinary(call: Call, dtype: Any) -> bool:
    """Its data are all of the dtype and finite, and each data tensor has several elements."""
    if not call.places_of(dtype):
        return False
    for tensor in call.tensors:
        if tensor.dtype is dtype:
            if tensor.numel() <= 1 or not has_finite_values(tensor):
                return False
        elif tensor.dtype not in INDEX_AND_MASK_DTYPES or tensor.numel() == 0:
            return False
    return True


def has_finite_values(tensor: Any) -> bool:
    try:
        return bool(values_of(tensor).isfinite().all())
    except RuntimeError:
        return False  # Some sparse layouts cannot be read in some dtypes.


def is_valid(entry: Any, call: Call, dtype: Any) -> bool:
    """The same values work in a wide dtype, and give no NaN there. For a complex call, its real parts will do."""
    places = call.places_of(dtype)
    # Where the dtype is also that of an index or a mask, only the first tensor may be data.
    choices = [places, places[:1]] if dtype in INDEX_AND_MASK_DTYPES else [places]
    widest, _ = wide_dtypes(dtype)
    for wide in dict.fromkeys([widest, torch.float64, torch.float32]):
        if wide is dtype:
            continue
        for chosen in choices:
            with suppress(Exception):
                outputs = tensors_in(call.converted(chosen, wide).make(entry))
                return not any(values_of(each).isnan().any() for each in outputs)
    return False


def has_a_number_beyond(call: Call, dtype: Any) -> bool:
    """Such as a negative fill value for a dtype without a sign."""
    for number in call.leaves:
        if isinstance(number, float):
            try:
                torch.full((2,), number, dtype=dtype)
            except RuntimeError as error:
                if "without overflow" in str(error):
                    return True
    return False
