from collections import Counter

import pytest


@pytest.fixture
def full(measure):
    return measure("torch", "2.13.0", full=True)


def test_it_covers_the_catalogue_with_few_unknowns_and_no_alarm_in_a_wide_float(full):
    assert len({op for op, _ in full}) >= 704
    assert Counter(each.status for each in full.values())["unknown"] <= 60
    alarms = [key for key, each in full.items() if each.status == "incorrect" and key[1] in ("float32", "float64")]
    assert alarms == []


def test_a_core_op_keeps_its_own_probe_and_results_repeat_exactly(full, measure):
    core = measure("torch", "2.13.0", mode="forward")
    assert {key: full[key] for key in core} == core


def test_each_result_says_what_checked_it(full):
    assert full["mul", "bfloat16"].reference == "NumPy"
    assert full["sin", "bfloat16"].reference == "torch in float64 on the CPU"
    assert full["bitwise_and", "int8"].reference == "torch in int64 on the CPU"
    for op in ("randn", "empty", "dropout"):
        assert {case.status for case in full[op, "float32"].cases} == {"supported"}
    assert full["randn", "float32"].reference == full["empty", "float32"].reference == "none: only running was checked"


def test_the_catalogues_own_dtype_lists_and_generators_do_not_decide(full):
    assert full["view", "float8_e4m3fn"].status == "supported"
    assert (full["isclose", "float8_e4m3fn"].status, full["isclose", "float8_e4m3fn"].blocked_by) == (
        "unsupported",
        "mul",
    )
    assert full["_scaled_mm_v2", "float64"].status != "supported"
    assert full["jiterator_unary", "float32"].status == "unsupported"


def test_a_real_fault_in_the_catalogue_is_found(full):
    assert (full["matrix_exp", "float16"].status, full["matrix_exp", "float32"].status) == (
        "incorrect",
        "supported",
    )


def test_backward(measure):
    results = measure("torch", "2.13.0", "sin,linalg.svd,bitwise_and", "float32,int32", "backward", True)
    assert {key: each.status for key, each in results.items()} == {
        (op, dtype): status
        for op in ("sin", "linalg.svd")
        for dtype, status in {"float32": "supported", "int32": "unsupported"}.items()
    }


@pytest.mark.parametrize(
    ("version", "status"), [("2.1.2", "supported"), ("2.4.1", "supported"), ("2.8.0", "unsupported")]
)
def test_older_versions_need_nothing_installed(measure, version, status):
    assert measure("torch", version, "masked.mean", "int32", full=True)["masked.mean", "int32"].status == status
