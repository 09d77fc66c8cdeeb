"""Sweeps of a simulated GPU, whose context is lost wherever CUDA has an assert."""

import sys

import pytest

from dtypematrix_worker.execution.targets import Target, opened
from dtypematrix_worker.runner.protocol import RunCase
from dtypematrix_worker.suites.selection import select
from dtypematrix_worker.suites.sweep import Limits, sweep
from support import simulated_gpu


def swept(folder, ops, dtypes, runners=1):
    report = sweep(Target(simulated_gpu(folder), "torch", "cuda"), select([ops], [dtypes]), Limits(runners))
    return {(each.op, each.dtype): each for each in report.results}


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def test_a_conversion_that_asserts_is_paid_for_in_one_cell(tmp_path):
    cells = swept(tmp_path, "cast,mul,sum,reshape", "int4,int8,int32")
    assert cells["cast", "int4"].status == "crash"
    assert "Assertion `false` failed in DynamicCast.h" in cells["cast", "int4"].reason
    assert cells["mul", "int4"].status == "unsupported"
    assert (cells["cast", "int8"].status, cells["cast", "int8"].caveats) == ("supported", [])
    (from_int4,) = [case for case in cells["cast", "int8"].cases if case.name == "from int4"]
    assert from_int4.reason == "not tried, because converting from int4 leaves this device unusable"
    # One for each of int4 and uint4 to find out, and two tries for the cell of cast.
    assert len(lines(tmp_path / "asserts")) == 4


def test_values_that_an_op_rejects_never_reach_the_device(tmp_path):
    cells = swept(tmp_path, "binary_cross_entropy,multinomial", "bfloat16,int8")
    assert [each.status for each in cells.values()] == ["supported", "unsupported"] * 2
    assert lines(tmp_path / "asserts") == []


def test_a_card_that_admits_one_process_is_swept_by_that_one(tmp_path):
    (tmp_path / "exclusive").touch()
    cells = swept(tmp_path, "add,mul,abs", "float32,int32", runners=2)
    assert [each.status for each in cells.values()] == ["supported"] * 6
    assert len(lines(tmp_path / "sessions")) == 1


def test_the_cpus_runners_are_shown_no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    job = RunCase("import os", {}, "", "result = torch.tensor(int(os.environ['CUDA_VISIBLE_DEVICES']))")
    with opened(Target(sys.executable, "torch")) as runner:
        (reply,) = runner.run([job], 30)
    assert int.from_bytes(reply.tensors[0].data, "little", signed=True) == -1


@pytest.mark.parametrize(
    ("is_on", "bits", "status"), [(True, 10, "supported"), (False, 10, "incorrect"), (True, 3, "incorrect")]
)
def test_convolutions_and_rnns_are_held_to_what_tf32_promises_where_that_is_on(tmp_path, is_on, bits, status):
    (tmp_path / "mantissa").write_text(str(bits))
    if is_on:
        (tmp_path / "tf32").touch()
    cells = swept(tmp_path, "conv2d,conv1d,rnn,lstm,gru", "float32")
    for cell in cells.values():
        assert cell.status == status
        assert (cell.traits.get("precision") == "tf32") == (status == "supported")
        assert not cell.serious_caveats or status == "incorrect"
