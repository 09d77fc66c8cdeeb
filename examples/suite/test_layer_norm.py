"""Under torch 2.1.2 the float16 tests are skipped, and from 2.4.1 on they run. Nothing here names a version."""

import unittest

import pytest
import torch

from dtypematrix import requires


@requires("layer_norm")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_rows_are_centred(dtype):
    rows = torch.tensor([[1.0, 2.0, 6.0]], dtype=dtype)
    assert torch.nn.functional.layer_norm(rows, [3]).float().mean().abs() < 0.01


@requires("layer_norm", dtype=torch.float16)
class HalfPrecision(unittest.TestCase):
    def test_the_dtype_is_kept(self):
        assert torch.nn.functional.layer_norm(torch.ones(2, 3).half(), [3]).dtype == torch.float16
