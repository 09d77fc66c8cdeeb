import gzip
import json
import lzma
import re
import runpy
import zipfile

import pytest

import support
from dtypematrix.answering.questions import Vocabulary
from dtypematrix.cli.explain import read_log
from dtypematrix.explain import condensed, explain, seen_errors
from dtypematrix.explain.known import shipped_refusals
from dtypematrix.explain.wordings import without_its_exception
from dtypematrix.names.frameworks import FRAMEWORKS
from dtypematrix.names.ops import catalogue_names
from dtypematrix.reports.refusals import ABOUT_MIXED_DTYPES, ABOUT_NO_OP
from dtypematrix.shipped.index import ShippedIndex
from support import ROOT, free_port, run

TRACEBACK = """Traceback (most recent call last):
  File "test.py", line 3, in <module>
    torch.equal(a * b, c)
RuntimeError: "mul_cuda" not implemented for 'Float8_e4m3fn'
"""
HALF = "RuntimeError: \"LayerNormKernelImpl\" not implemented for 'Half'"


def traceback(message, *frames):
    """Each frame is a path and the lines that Python printed for it."""
    printed = "".join(f'  File "{path}", line 1, in f\n    {source}\n' for path, source in frames)
    return f"Traceback (most recent call last):\n{printed}RuntimeError: {message}"


ADDMM = "\"addmm_impl_cpu_\" not implemented for 'Half'"
FFT = "Unsupported dtype BFloat16"
UNHEARD_OF = "\"unheard_of_cuda\" not implemented for 'Half'"
MODULE = ("site-packages/torch/nn/modules/module.py", "return forward_call(*args, **kwargs)")
LINEAR = ("site-packages/torch/nn/modules/linear.py", "return F.linear(input, self.weight, self.bias)")


def cells(text):
    found = explain(seen_errors(text), Vocabulary(ops=catalogue_names()), lambda _: [], "")
    return [" ".join(map(str, (e.framework, "|".join(e.ops) or None, e.dtype, e.backend, e.mode))) for e in found.items]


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
        ("\"log_ndtr_cpu\" not implemented for 'Half'", "torch special.log_ndtr float16 cpu forward"),
        ("\"log_unheard_of_cpu\" not implemented for 'Half'", "torch None float16 cpu forward"),
        ("\"LayerNormBackwardKernelImpl\" not implemented for 'Half'", "torch layer_norm float16 None backward"),
        ("\"ufunc_add_CUDA\" not implemented for 'Float8_e4m3fn'", "torch add float8_e4m3fn cuda forward"),
        ("\"replication_pad1d_cuda\" not implemented for 'BFloat16'", "torch pad.replicate bfloat16 cuda forward"),
        ("\"replication_pad2d_cuda\" not implemented for 'BFloat16'", "torch pad.replicate bfloat16 cuda forward"),
        (
            "torch._scaled_mm is only supported on CUDA devices with compute capability >= 9.0",
            "torch scaled_mm None cuda forward",
        ),
        ("TypeError: BFloat16 is not supported on MPS", "torch cast bfloat16 mps forward"),
        ("RuntimeError: Conv3D is not supported on MPS", "torch conv3d None mps forward"),
        ("Current CUDA Device does not support bfloat16", "torch cast bfloat16 cuda forward"),
        ("Required aspect fp64 is not supported on the device", "torch cast float64 xpu forward"),
        ("XlaRuntimeError: UNIMPLEMENTED: unsupported operand type BF16 in op dot", "jax dot bfloat16 None forward"),
        (
            "NotImplementedError: MLIR translation rule for primitive 'eigh' not found for platform METAL",
            "jax linalg.eigh None mps forward",
        ),
        (
            "(NotFound) The kernel with key (GPU, Undefined(AnyLayout), float16) "
            "of kernel `sigmoid_cross_entropy_with_logits` is not registered.",
            "paddle binary_cross_entropy_with_logits float16 cuda forward",
        ),
        ("Could not run 'aten::view' with arguments from the 'SparseCPU' backend.", "torch None None cpu forward"),
        (
            traceback(
                "\"linalg_svd_cpu\" not implemented for 'Half'", ("a.py", "torch.sum(model(x))"), ("b.py", "f(x)")
            ),
            "torch linalg.svd float16 cpu forward",
        ),
        (traceback(UNHEARD_OF, ("a.py", "y = torch.exp(-x)")), "torch None float16 cuda forward"),
        ("\"triu_tril_cuda_template\" not implemented for 'BFloat16'", "torch tril|triu bfloat16 cuda forward"),
        ("\"_thnn_fused_gru_cell_cuda\" not implemented for 'BFloat16'", "torch gru bfloat16 cuda forward"),
        (
            "\"nll_loss_forward_reduce_cuda_kernel_2d_index\" not implemented for 'Int'",
            "torch nll_loss int32 cuda forward",
        ),
        ("There are no kernels which are registered in the conv2d operator.", "paddle conv2d None None forward"),
        (
            "op gather does not have kernel for data_type[int64_t]:place[CUDAPlace(0)]",
            "paddle gather int64 cuda forward",
        ),
        ("RuntimeError: grouped gemm is not supported on ROCM", "torch grouped_mm None rocm forward"),
        ("RuntimeError: this type is not supported on CUDA", "torch None None cuda forward"),
        (
            traceback("Short is not supported in oneDNN!", ("a.py", "print(torch.mm(a, b))")),
            "torch mm int16 None forward",
        ),
        ("Singular value decomposition is only implemented on the CPU backend", "jax linalg.svd None None forward"),
        (
            "\"cuda_scatter_gather_base_kernel_func\" not implemented for 'Half'",
            "torch gather|scatter float16 cuda forward",
        ),
        ("failed to legalize operation 'mhlo.round_nearest_even'", "jax round None None forward"),
        ("error: failed to legalize operation 'func.func'", "jax None None None forward"),
        ("No registered fallback function for aten::view", "torch view None None forward"),
        (
            "UNIMPLEMENTED: no rewriting for %all-reduce.0 = c64[16]{0}",
            "jax distributed.all_reduce complex64 None forward",
        ),
        ("TypeError: Got unsupported ScalarType BFloat16", "torch numpy bfloat16 None forward"),
        (
            "(NotFound) The kernel with key (GPU, NCHW, int16) of kernel `reduce_scatter` is not registered.",
            "paddle distributed.reduce_scatter int16 cuda forward",
        ),
        (
            "RuntimeError: The GPU device does not support Double (Float64) operations!",
            "torch cast float64 None forward",
        ),
        ("Could not run 'aten::cumsum' with arguments from the 'XLA' backend.", "torch cumsum None xla forward"),
        ("at::cuda::blas::gemm: not implemented for struct c10::BFloat16", "torch matmul bfloat16 cuda forward"),
        ("quantile() input tensor must be either float or double dtype", "torch quantile None None forward"),
        ("RuntimeError: index_add(): Expected non int64 dtype for source.", "torch index_add int64 None forward"),
        ("RuntimeError: ConvTranspose 3D is not supported on MPS", "torch conv_transpose3d None mps forward"),
        ("Failed to create function state object for: atan2_dense_long_long", "torch atan2 int64 mps forward"),
        (
            "Failed to create function state object for: igammac_dense_float2_float2",
            "torch igammac complex64 mps forward",
        ),
        (
            "RuntimeError: Double and complex datatype matmul is not supported in oneDNN",
            "torch matmul None None forward",
        ),
        ("MPS device does not support addmm for non-float input", "torch addmm None mps forward"),
        (
            "Operation 'neg_out_mps()' does not support input type 'int64' in MPS backend.",
            "torch neg int64 mps forward",
        ),
        ("call aclnnCast failed, detail:EZ1001: not implemented for DT_BFLOAT16", "torch cast bfloat16 npu forward"),
        (
            "INVALID_ARGUMENT: 64-bit data types are not yet supported on the TPU. Use float32.",
            "jax cast None tpu forward",
        ),
        (
            "(NotFound) The kernel with key (CPU, Undefined(AnyLayout), float16)\nof kernel `abs` is not registered.",
            "paddle abs float16 cpu forward",
        ),
        (
            traceback("Promotion for Float8 Types is not supported", ("a.py", "torch.cat([a, b])")),
            "torch cat None None forward",
        ),
        ("RuntimeError: only Tensors of floating point dtype can require gradients", "torch None None None forward"),
        ("RuntimeError: _thnn_conv2d_forward not supported on CPUType for Half", "torch conv2d float16 cpu forward"),
        ("No available kernel. Aborting execution.", "torch scaled_dot_product_attention None None forward"),
        ("NotImplementedError: Unsupported dtype bfloat16", "jax None bfloat16 None forward"),
        (
            "TypeError: The data type of 'x' in conv2d must be ['float16', 'float32'], but received int64.",
            "paddle conv2d int64 None forward",
        ),
        (traceback(FFT, ("a.py", "torch.abs(fftn(x))")), "torch fft.fftn bfloat16 None forward"),
        (traceback(ADDMM, ("a.py", "torch.sum(model(x))"), MODULE, LINEAR), "torch linear float16 cpu forward"),
        (traceback(ADDMM, ("a.py", "torch.matmul(a, f(b))"), ("b.py", "g(b)")), "torch addmm float16 cpu forward"),
        (traceback(UNHEARD_OF, ("a.py", "y = torch.exp(x)")), "torch exp float16 cuda forward"),
        (traceback(UNHEARD_OF, ("a.py", "y = x.cumsum(0)")), "torch cumsum float16 cuda forward"),
        (traceback(UNHEARD_OF, ("a.py", "y = self.norm(x)")), "torch None float16 cuda forward"),
        (traceback(FFT, ("a.py", "y = x.cumsum(n - 1)")), "torch cumsum bfloat16 None forward"),
        (traceback(UNHEARD_OF, ("a.py", "y = torch.exp(f(x))")), "torch None float16 cuda forward"),
        (traceback(UNHEARD_OF, ("a.py", "y = torch.exp(a @ b)")), "torch None float16 cuda forward"),
        (
            traceback(UNHEARD_OF, ("a.py", "y = torch.exp(torch.cos(x))\n                  ^^^^^^^^^^^^")),
            "torch cos float16 cuda forward",
        ),
        (f"    a = torch.sin(x)\n>   b = torch.cos(x)\n    c = 1\nE   {UNHEARD_OF}", "torch cos float16 cuda forward"),
    ],
)
def test_an_error_is_read(text, cell):
    assert cells(text) == [cell]
    assert cells(condensed(seen_errors(text))) == [cell]


@pytest.mark.parametrize("text", [f"RuntimeError: {FFT}", "hipFFT doesn't support tensor of type: BFloat16"])
def test_without_a_traceback_every_op_of_a_shared_error_is_listed(text):
    (item,) = explain(seen_errors(text), Vocabulary(), lambda _: [], "").items
    assert (item.op, item.dtype) == (None, "bfloat16")
    assert {"fft.fft", "fft.rfftn"} <= set(item.ops)
    assert "fft.rfftn" in item.summary


def test_an_error_that_only_one_op_gave_in_a_dry_run_names_that_op():
    """The fft functions refuse bfloat16 in other words, before they reach cuFFT."""
    assert cells("cuFFT doesn't support tensor of type: BFloat16") == ["torch stft bfloat16 cuda forward"]


@pytest.mark.parametrize(
    "text",
    [
        "KeyError: 'support'",
        "with pytest.raises(RuntimeError, match=\"not implemented for 'Half'\"):",
    ],
)
def test_another_error_or_a_line_of_source_is_no_refusal(text):
    assert cells(text) == []


def test_the_shipped_refusals_are_explained_by_cells_that_gave_them(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = runpy.run_path(str(ROOT / "benchmarks/explained_refusals.py"))
    sample = list(benchmark["shipped_refusals_of"](sorted(ShippedIndex().ops)[::25]))[::20]
    assert len(sample) > 100
    outcomes = []
    for message, cell in sample:
        words = without_its_exception(message)
        givers = {(name, *each[:2]) for name in FRAMEWORKS for each in shipped_refusals(name).in_these_words(words)}
        is_indexed = cell in givers or ABOUT_MIXED_DTYPES.search(words) or ABOUT_NO_OP.search(words)
        assert is_indexed, "run scripts/index-shipped.py"
        outcomes.append(benchmark["outcome_of"](message, givers | {cell}))
    assert "wrong" not in outcomes
    assert outcomes.count("not explained") < 0.02 * len(outcomes)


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
        lambda text: json.dumps([{"log": "a passing test\n" * 500}, {"log": text.strip(), "job": "cpu"}]),
        lambda text: text.replace("RuntimeError", "a passing test, " * 500 + "RuntimeError"),
        lambda text: text.replace('"', "&quot;"),
        lambda text: "a passing test, which has support\n" * 20_000 + text * 3 + "x" * 1_000_000,
    ],
)
def test_the_form_of_a_log_makes_no_difference(spoil):
    assert cells(spoil(TRACEBACK)) == cells(TRACEBACK)


def test_the_answer_says_since_when_it_works(shipped, tmp_path):
    (item,) = shipped.http.post("/explain", content=HALF).json()["items"]
    assert (item["op"], item["backend"], item["measured"][0]["since"]) == ("layer_norm", "cpu", "2.3.1")
    assert shipped.http.post("/explain", json={"text": HALF}).json()["items"] == [item]
    (tmp_path / "log").write_text(TRACEBACK + HALF, "utf-16")
    output = run("explain", tmp_path / "log", env=shipped.env).stdout
    assert (
        "mul, float8_e4m3fn, cuda" in output,
        output.startswith("Run this op in bfloat16"),
        "since 2.3.1" in output,
    ) == (True,) * 3
    assert run("explain", input="all fine", env=shipped.env).returncode == 3


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (HALF, "On x86_64-avx2 and x86_64-avx512, use torch 2.3.1 or later"),
        (HALF, "the nearest dtype that works in 2.2.2 is bfloat16"),
        ("\"log_ndtr_cpu\" not implemented for 'Half'", "has not mended it, and the nearest dtype that works"),
        ("\"mse_cpu\" not implemented for 'Long'", " is float32."),
        ("\"cumsum_cpu\" not implemented for 'Float'", "do not explain this error"),
        ("Required aspect fp64 is not supported on the device", "Nobody has measured this on xpu."),
        ("The operator 'aten::cumsum.out' is not currently implemented for the MPS device", "--op cumsum --device mps"),
    ],
)
def test_an_explanation_ends_with_what_to_do(shipped, text, advice):
    (item,) = shipped.http.post("/explain", content=text).json()["items"]
    assert advice in item["advice"]
    assert item["summary"].endswith(item["advice"])


def test_devices_with_the_same_advice_get_it_once(lite):
    refused = support.result("unsupported", "cumsum", reason="RuntimeError: \"cumsum_cuda\" not implemented for 'Half'")
    lite.store(*(support.report(refused, on=each) for each in (support.H100, support.H200)))
    (item,) = lite.http.post("/explain", content=refused["reason"]).json()["items"]
    assert item["advice"].startswith("On h100 and h200, torch 2.13.0 has not mended it")
    assert item["advice"].count("On ") == 1


def test_another_backends_result_is_only_a_hint(shipped):
    (item,) = shipped.http.post("/explain", content="\"cumsum_xpu\" not implemented for 'Half'").json()["items"]
    assert "only a hint: it works on h100" in item["summary"]
    assert "h200" not in item["advice"]


def test_explain_says_when_the_gradient_is_meant(shipped):
    (item,) = shipped.http.post("/explain", content=HALF.replace("Kernel", "BackwardKernel")).json()["items"]
    assert "the gradient of layer_norm in float16" in item["summary"]


def test_explain_says_when_an_error_came_from_a_backward_pass_and_when_it_stopped_listing():
    text = traceback("\"sum_cpu\" not implemented for 'Float8_e5m2'", ("a.py", "loss.backward()"))
    (item,) = explain(seen_errors(text), Vocabulary(), lambda _: [], "").items
    assert item.details.startswith("It was raised in a backward pass")
    many = "\n".join(f"RuntimeError: \"kernel{number}\" not implemented for 'Half'" for number in range(60))
    assert explain(seen_errors(many), Vocabulary(), lambda _: [], "").is_cut_short


def test_a_refusal_that_only_an_uploaded_report_has_is_explained(lite):
    message = "RuntimeError: \"mystery_cuda\" not implemented for 'Half'"
    lite.upload(support.report(support.result("unsupported", op="mylib.swiglu", dtype="float16", reason=message)))
    assert lite.http.post("/explain", content=message).json()["items"][0]["op"] == "mylib.swiglu"
    assert "mylib.swiglu, float16" in run("explain", input=message, env=lite.env).stdout


def test_the_dashboard_leads_with_the_remedy_and_shows_the_error_as_text(lite):
    def page_for(text):
        return lite.http.post("/ui/search", data={"q": text}, follow_redirects=True).text

    overflow = "value cannot be converted to type c10::Half without overflow <b>`"
    page = page_for(traceback(overflow, ("a.py", "scores = scores.masked_fill(mask == 0, -1e9)")))
    remedy = re.search(r'<p class="sentence">(.*?)</p>', page)[1]
    assert "<code>torch.finfo(x.dtype).min</code>" in remedy
    assert page.index(remedy) < page.index("without overflow &lt;b&gt;`")
    assert "masked_fill in every dtype" in page
    mixed = page_for("expected m1 and m2 to have the same dtype, but got: float != c10::BFloat16")
    assert "One call mixed float32 and bfloat16." in mixed


def test_a_compressed_log_is_read(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(TRACEBACK.encode()))
    (tmp_path / "log.XZ").write_bytes(lzma.compress(TRACEBACK.encode()))
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.writestr("build/1.txt", "all fine")
        archive.writestr("test/2.txt", TRACEBACK.encode("utf-16"))
    for path in tmp_path.glob("log.*"):
        assert cells(read_log(path)) == cells(TRACEBACK)


def test_explain_names_the_cell_when_the_server_is_down():
    done = run("explain", input=TRACEBACK, env={"DTYPEMATRIX_URL": f"127.0.0.1:{free_port()}"})
    assert (done.returncode, "mul, float8_e4m3fn, cuda" in done.stdout) == (4, True)
