import json

import pytest

from dtypematrix.explain import explain, sightings
from dtypematrix.names.ops import catalogue_names
from dtypematrix.questions import Vocabulary
from support import free_port, run

TRACEBACK = """Traceback (most recent call last):
  File "test.py", line 3, in <module>
    torch.allclose(a, b)
RuntimeError: "mul_cuda" not implemented for 'Float8_e4m3fn'
"""
HALF = "RuntimeError: \"LayerNormKernelImpl\" not implemented for 'Half'"


def cells(text):
    found = explain(sightings(text), Vocabulary(ops=catalogue_names()), lambda _: [], "")
    return [" ".join(map(str, (e.framework, e.op, e.dtype, e.backend, e.mode))) for e in found.items]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        (TRACEBACK, "torch mul float8_e4m3fn cuda forward"),
        ("\"clamp_min_scalar_cpu\" not implemented for 'Half'", "torch clamp_min float16 cpu forward"),
        ("\"addmm_impl_cpu_\" not implemented for 'Half'", "torch addmm float16 cpu forward"),
        ("\"GeluBackwardCUDAKernelImpl\" not implemented for 'Long'", "torch gelu int64 cuda backward"),
        ("Could not run 'aten::_scaled_mm' with arguments from the 'CPU' backend.", "torch scaled_mm None cpu forward"),
        ("linalg.svd: Low precision dtypes not supported. Got BFloat16", "torch linalg.svd bfloat16 None forward"),
        (
            "TypeError: Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64.",
            "torch cast float64 mps forward",
        ),
        (
            "TypeError: sub does not accept dtype bool. Accepted dtypes are subtypes of number.",
            "jax sub bool None forward",
        ),
        (
            "  y = jnp.matmul(a, b)\nXlaRuntimeError: UNIMPLEMENTED: F8E4M3FN is not supported on TPU",
            "jax matmul float8_e4m3fn tpu forward",
        ),
        (
            "(NotFound) The kernel with key (GPU, Undefined(AnyLayout), bfloat16) "
            "of kernel `layer_norm_grad` is not registered.",
            "paddle layer_norm bfloat16 cuda backward",
        ),
    ],
)
def test_an_error_is_read(text, cell):
    assert cells(text) == [cell]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "".join(f"2026-01-05T10:00:00.123Z [gw3] E   {line}\n" for line in text.splitlines()),
        lambda text: text.replace("not implemented", "\x1b[1;31mnot\x1b[0m implemented").replace(
            "mul_", "\x1b[31mmul_"
        ),
        lambda text: text.replace('"mul_cuda"', "“mul_cuda”").replace("'Float8_e4m3fn'", "\u2018Float8_e4m3fn\u2019"),
        lambda text: json.dumps(text),
        lambda text: text.replace('"', "&quot;"),
        lambda text: "a passing test, which has support\n" * 20_000 + text * 3 + "x" * 1_000_000,
    ],
)
def test_the_form_of_a_log_makes_no_difference(spoil):
    assert cells(spoil(TRACEBACK)) == cells(TRACEBACK)


def test_the_answer_says_since_when_it_works(shipped, tmp_path):
    (item,) = shipped.http.post("/explain", content=HALF).json()["items"]
    assert (item["op"], item["backend"], item["measured"][0]["since"]) == ("layer_norm", "cpu", "2.4.1")
    assert shipped.http.post("/explain", json={"text": HALF}).json()["items"] == [item]
    (tmp_path / "log").write_text(TRACEBACK + HALF, "utf-16")
    output = run("explain", tmp_path / "log", env=shipped.env).stdout
    assert ("mul, float8_e4m3fn, cuda" in output, item["summary"] in output, "since 2.4.1" in output) == (True,) * 3
    assert run("explain", input="all fine", env=shipped.env).returncode == 3


def test_without_a_server_it_still_names_the_cell():
    done = run("explain", input=TRACEBACK, env={"DTYPEMATRIX_URL": f"127.0.0.1:{free_port()}"})
    assert (done.returncode, "mul, float8_e4m3fn, cuda" in done.stdout) == (4, True)
