"""The catalogue's checker on a device that differs from the CPU in the ways that CUDA's sources show."""

import copy

import pytest
import torch

from dtypematrix_worker.runner.backends import Backend
from dtypematrix_worker.runner.frameworks.torch_adapter import TorchAdapter
from dtypematrix_worker.runner.opinfo.service import Catalogue
from dtypematrix_worker.runner.opinfo.tensors import widened
from dtypematrix_worker.runner.protocol import EntryJob, Judged, Raised, Ran


class InTheCpusMemory(Backend):
    def torch_synchronise(self, torch):
        pass


@pytest.fixture(scope="module")
def catalogue():
    adapter = TorchAdapter()
    adapter.backend = InTheCpusMemory("cuda")
    return Catalogue(adapter)


@pytest.fixture
def ask(catalogue, monkeypatch):
    """Sends a job while `kernel(the CPU's op, *args, **kwargs)` is the entry's op on the device."""

    def reply(job, kernel):
        on_the_cpu = catalogue.entries[job.entry]
        stages = []

        def op(*args, **kwargs):
            if stages[-1:] == ["call"]:
                stages.append("called")
                return kernel(on_the_cpu.op, *args, **kwargs)
            return on_the_cpu.op(*args, **kwargs)

        entry = copy.copy(on_the_cpu)
        entry.op = op
        with monkeypatch.context() as patch:
            patch.setitem(catalogue.entries, job.entry, entry)
            return catalogue.handle(job, stages.append)

    return reply


def replies(ask, name, dtype, kernel):
    return ask(EntryJob("replies", name, dtype, "forward"), kernel).replies


def wrong(found):
    assert any(isinstance(each, Judged) and each.finding.reference for each in found)
    return [each.finding for each in found if isinstance(each, Judged) and each.finding.difference]


def test_a_dtype_is_blamed_only_if_the_devices_float64_agrees_with_the_cpu(ask):
    def wrong_in_float32(op, x, *args, **kwargs):
        return op(x, *args, **kwargs) + (x.dtype == torch.float32)

    def another_in_every_dtype(op, *args, **kwargs):
        return op(*args, **kwargs) + 1

    for kernel, status in [(wrong_in_float32, "incorrect"), (another_in_every_dtype, "unknown")]:
        assert {each.status for each in wrong(replies(ask, "cumprod", "float32", kernel))} == {status}


def test_ties_may_break_another_way(ask):
    def last_of_equals(op, x, k, dim=-1, *args):
        values, indices = op(x.flip(dim), k, dim, *args)
        return values, (x.shape[dim] - 1 - indices if x.ndim else indices)

    assert wrong(replies(ask, "kthvalue", "uint8", last_of_equals)) == []


def test_batch_norm_may_save_statistics_in_eval_mode(ask):
    def always_saving(op, x, *args):
        result, mean, deviation = op(x, *args)
        return (result, mean, deviation) if mean.numel() else (result, x.new_ones(x.shape[1]), x.new_ones(x.shape[1]))

    found = replies(ask, "native_batch_norm", "float32", always_saving)
    assert {(each.finding.reference is not None, each.finding.difference) for each in found} == {(True, None)}


def test_a_half_fft_that_needs_powers_of_two_gets_them(ask):
    def like_cufft(op, x, n=None, dim=-1, norm=None):
        length = n or x.shape[dim]
        if length & (length - 1):
            raise RuntimeError("cuFFT only supports dimensions whose sizes are powers of two")
        return op(x.float(), n, dim, norm)

    listed = ask(EntryJob("replies", "fft.fft", "float16", "forward"), like_cufft)
    ordinary = [reply for (_, is_edge), reply in zip(listed.cases, listed.replies, strict=True) if not is_edge]
    assert {isinstance(each, Judged) for each in ordinary} == {True, False}


@pytest.mark.parametrize("dtype", ["int32", "int64", "float16"])
@pytest.mark.parametrize("name", ["softmax.with_dtype", "zeros_like"])
def test_a_device_without_float64_is_not_asked_for_it_in_another_dtypes_cell(ask, name, dtype):
    def like_mps(op, *args, **kwargs):
        if kwargs.get("dtype") == torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64")
        return op(*args, **kwargs)

    found = replies(ask, name, dtype, like_mps)
    assert wrong(found) == []
    assert [each for each in found if isinstance(each, Raised)] == []


def test_half_precision_is_a_control_for_a_kernel_that_has_no_other(ask):
    def like_flash_attention(op, x, *args, **kwargs):
        if x.dtype != torch.float16:
            raise RuntimeError("FlashAttention only support fp16 and bf16 data type")
        return op(x, *args, **kwargs)

    (plainest, _), *_ = ask(EntryJob("names", "sin", "float32", "forward"), like_flash_attention).cases
    assert ask(EntryJob("control", "sin", "float32", "forward", plainest), like_flash_attention) == Ran(None)


def test_a_view_of_a_dtype_without_a_copy_kernel_is_fetched_as_bytes(monkeypatch):
    def as_cuda_fetches(tensor):
        assert tensor.is_contiguous() or tensor.dtype != torch.int4 or fetched, "no copy kernel"
        fetched.append(tensor)
        return tensor

    fetched = []
    view = torch.arange(6, dtype=torch.uint8).view(torch.int4)[::2]
    monkeypatch.setattr(torch.Tensor, "cpu", as_cuda_fetches)
    assert widened(view).tolist() == [0, 2, 4]
