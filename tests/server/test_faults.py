"""Faults: grouping, ranking, their releases, and the API, pages, feed and command that list them."""

import html
import json
import re
from xml.etree import ElementTree

import pytest

from dtypematrix.faults.requests import FaultRequest
from dtypematrix.reports import rating
from dtypematrix.sources.snapshot import Snapshot
from dtypematrix_worker.runner.judge import severity
from pages import link, page, text_of
from support import H100, SM90_DRY_RUN, accepted, report, result, run, serving
from workload_parts import call, fields_of, tensor

AVX512 = {"backend": "cpu", "device_name": "Intel Xeon", "arch": "x86_64-avx512"}
SWEPT = result(op="cast", dtype="float32")
LAYER_NORM = "torch/layer_norm/backward/lost-terms"
SCRIPT = "import torch\nassert False, '```</pre><script>'\n"


def caveat(name, expected, observed, input, severity="serious", **more):
    values = {"expected": str(expected), "observed": str(observed), "input": input, "reason": f"got {observed}"}
    return {"name": name, "status": "incorrect", "kind": "edge", "severity": severity, **values, **more}


def stall(**more):
    return caveat("real sizes", 4096.0, 256.0, "x=all 1.0 (bfloat16, shape 4096x64)", **more)


def cell(op, *caveats, dtype="bfloat16", tried=("real sizes",), **more):
    cases = [{"name": name, "status": "supported", "kind": "edge"} for name in tried]
    cases = list({each["name"]: each for each in [*cases, *caveats]}.values())
    return result(op=op, dtype=dtype, cases=cases, caveats=list(caveats), **more)


def gradient(*caveats, **more):
    return cell("layer_norm", *caveats, mode="backward", **more)


LOST_DIGITS = caveat("constant rows", 1.46, 1.0, "[999424.0, 999424.0, ...] (bfloat16, shape 5x5x5)")
TOO_LONG = caveat("real sizes", -11.6, "-inf", "[1.0, 0.5, ...] (float16, shape 131105)")
NEWEST = [
    SWEPT,
    gradient(
        stall(reproducer={"script": SCRIPT, "input": "x (shape 4096x2)", "expected": "4096.0", "observed": "256.0"})
    ),
    *(cell(op, LOST_DIGITS) for op in ("batch_norm", "native_batch_norm", "_native_batch_norm_legit", "instance_norm")),
    cell("log_softmax", TOO_LONG, dtype="float16"),
    cell("log_softmax", TOO_LONG | {"observed": "0.5"}, dtype="float16", mode="backward"),
    cell("cross_entropy", TOO_LONG, dtype="float16"),
    cell("norm", caveat("large values", 4.2e20, "inf", "x=[3.7e+19, -3.7e+19, ...] (bfloat16, shape 131), dim=0")),
    cell("nanmean", caveat("large values", -4684.0, "-inf", "[49120.0, 16928.0] (float16, shape 2)"), dtype="float16"),
    result("incorrect", "matrix_exp", reason="wrong value", caveats=[LOST_DIGITS]),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(f"sqlite:///{tmp_path_factory.mktemp('faults')}/db") as server:
        fused = {"op": "optim.sgd.fused", "dtype": "bfloat16"}
        server.store(
            report(SWEPT, gradient(), cell("batch_norm", LOST_DIGITS), version="2.12.1"),
            report(SWEPT, gradient(), cell("batch_norm", LOST_DIGITS), result("incorrect", **fused), version="2.13.0"),
            report(*NEWEST, result(**fused), version="2.14.1", day=2),
            report(cell("sum", stall()), version="2.15.0", day=3),
            report(SWEPT, cell("mean", stall()), on=H100, version="2.11.0"),
            report(accepted(op="cast", dtype="float32"), on=SM90_DRY_RUN, version="2.16.0"),
        )
        note = {"text": "Reported.", "url": "https://example.org/1", "ops": ["instance_norm"]}
        server.post("/notes", server.token("admin"), json=note).raise_for_status()
        yield server


def ids(server, **filters):
    return [each["id"] for each in server.get("/faults", **filters)["items"]]


def test_one_entry_stands_for_a_cause_and_the_worst_is_first(site):
    found = site.get("/faults")
    assert (found["version"], found["devices"], found["total"]) == ("2.14.1", ["x86_64-avx2"], 4)
    assert [(each["title"], each["ops"], each["modes"]) for each in found["items"]] == [
        ("The gradient of layer_norm has sums that stall at 256 in bfloat16", ["layer_norm"], ["backward"]),
        (
            "log_softmax gives infinity on an axis of 131,105 in float16",
            ["log_softmax", "cross_entropy"],
            ["forward", "backward"],
        ),
        ("matrix_exp gives wrong values in ordinary calls in float16", ["matrix_exp"], ["forward"]),
        (
            "batch_norm loses its digits for inputs near 999,424 in bfloat16",
            ["batch_norm", "instance_norm", "native_batch_norm", "_native_batch_norm_legit"],
            ["forward"],
        ),
    ]
    assert [each["notes"] for each in found["items"]][2:] == [
        [],
        [{"text": "Reported.", "url": "https://example.org/1"}],
    ]


def test_a_short_drift_ranks_above_a_long_one_and_above_a_step_that_overflows(lite):
    def drift(length):
        return caveat("real sizes", 100.0, 88.0, f"[1.0, ...] (float16, shape {length})")

    overflow = caveat("large values", 12496.0, "nan", "[160.0, 420.0] (float16, shape 2)")
    strided = caveat("out argument", 2.8, 1.0, "with a strided out=: [2.8] (float16, shape 1)")
    caveats = {"sum": drift(65555), "mean": drift(4096), "conv2d": overflow, "gelu": strided}
    lite.store(report(*(cell(op, each, dtype="float16") for op, each in caveats.items())))
    assert [each["title"] for each in lite.get("/faults")["items"]] == [
        "mean is out by 12% on an axis of 4,096 in float16",
        "gelu gives wrong values with a strided out= in float16",
        "conv2d gives NaN for inputs near 420 in float16",
        "sum is out by 12% on an axis of 65,555 in float16",
    ]


def test_a_draft_has_a_readable_title_and_what_was_reported_before(lite):
    lite.store(report(cell("__getitem__", stall(), reference="NumPy")))
    note = {"text": "Reported.", "url": "https://example.org/1", "ops": ["__getitem__"]}
    lite.post("/notes", lite.token("admin"), json=note).raise_for_status()
    draft = lite.get("/faults")["items"][0]["draft"]
    assert draft.startswith("# ` __getitem__ has sums that stall at 256 in bfloat16 `\n")
    assert "Against:  NumPy\n" in draft
    assert "See also: https://example.org/1\n" in draft


@pytest.mark.parametrize(
    ("op", "dtype", "why"), [("norm", "bf16", "No healthy model"), ("nanmean", "fp16", "numerical_accuracy.html")]
)
def test_far_numbers_and_documented_overflows_are_not_serious_anywhere(site, op, dtype, why):
    answer = site.ask(op, dtype, version="2.14.1")
    assert (answer["serious_caveats"], answer["caveats"][0]["severity"]) == (0, "minor")
    assert why in answer["caveats"][0]["reason"]
    assert "serious" not in page(site, f"/badge.svg?op={op}&dtype={dtype}")
    assert '"serious_caveats": 1' not in json.dumps(site.get("/matrix", op=op))
    assert '"serious_caveats": 1' in json.dumps(site.get("/matrix", op="batch_norm"))
    assert rating.FAR == severity.FAR


@pytest.mark.parametrize("stored", [{}, {"severity": "minor", "reason": f"got inf. {rating._TORCH_ON_EXTREMES}"}])
def test_a_float32_loss_scale_is_no_extreme_value_of_float16(lite, stored):
    scaled = caveat("0-dim float32 first", 512.0, "inf", "x=65536.0 (0-dim float32), y=[0.0078125] (float16, shape 1)")
    scaled["reproducer"] = {"script": SCRIPT}
    lite.store(report(cell("mul", scaled | stored, dtype="float16")))
    (found,) = lite.ask()["caveats"]
    assert (found["severity"], found["reason"], len(ids(lite))) == ("serious", "got inf", 1)


@pytest.mark.parametrize(
    ("filters", "listed"),
    [
        ({"op": "F.cross_entropy"}, ["torch/log_softmax/forward/overflow"]),
        ({"dtype": " BF16 ", "mode": "grad"}, [LAYER_NORM]),
        ({"limit": 1}, [LAYER_NORM]),
        ({"new": True}, [LAYER_NORM]),
        ({"device": "cuda"}, ["torch/mean/forward/lost-terms"]),
        ({"version": "2.15.0"}, ["torch/sum/forward/lost-terms"]),
        ({"cell": ["layer_norm/bfloat16/backward", "batch_norm/bfloat16/forward/real sizes"]}, [LAYER_NORM]),
        ({"id": "torch/cross_entropy/forward/overflow"}, ["torch/log_softmax/forward/overflow"]),
        ({"id": "torch/nothing/forward/overflow"}, []),
        ({"device": "sm90-dry-run"}, []),
    ],
)
def test_faults_are_narrowed_alike_by_a_server_and_by_its_snapshot(site, filters, listed):
    assert ids(site, **filters) == listed
    asked = {name: [each] if name in ("op", "dtype") else each for name, each in filters.items()}
    from_a_file = Snapshot.parse(site.http.get("/snapshot").content).faults(FaultRequest(**asked))
    items = from_a_file.model_dump(mode="json")["items"]
    assert items[: filters.get("limit")] == site.get("/faults", **filters)["items"]


def test_a_mended_fault_keeps_its_address_and_says_where_it_was_mended(site):
    (fault,) = site.get("/faults", id="torch/optim.sgd.fused/forward/ordinary-calls")["items"]
    assert (fault["version"], fault["first_bad"], fault["first_good"]) == ("2.13.0", "2.13.0", "2.14.1")
    assert "mended in 2.14.1" in page(site, fault["url"])
    assert site.http.get("/ui/faults/torch/nothing").status_code == 404


@pytest.mark.parametrize(
    ("earlier", "last_good", "words"),
    [
        (report(gradient()), "2.13.0", "Since 2.14.1; it was right in 2.13.0."),
        (report(gradient(status="unsupported")), "2.13.0", "Since 2.14.1; 2.13.0 refused the call."),
        (report(gradient(stall())), None, "In every release measured for it, from 2.13.0."),
        (report(gradient(stall()), on=AVX512), None, "In every release measured for it, from 2.13.0."),
        (report(gradient(stall(severity="minor"))), None, "No release before 2.14.1 was measured for it."),
        (report(gradient(tried=["kinks"])), None, "No release before 2.14.1 was measured for it."),
        (report(gradient(probe="0")), None, "No release before 2.14.1 was measured for it."),
        (report(gradient(), on=AVX512), None, "No release before 2.14.1 was measured for it."),
        (report(gradient(), details={"blas": "OpenBLAS"}), None, "No release before 2.14.1 was measured for it."),
    ],
)
def test_only_the_same_case_probe_model_and_build_show_that_a_fault_began(lite, earlier, last_good, words):
    lite.store(earlier, report(gradient(stall()), version="2.14.1", details={"blas": "MKL"}))
    (fault,) = lite.get("/faults")["items"]
    assert (fault["last_good"], fault["releases"]) == (last_good, words)


def test_an_old_fault_is_new_in_the_version_in_which_it_reaches_another_dtype(lite):
    lite.store(report(gradient(stall()), gradient(dtype="float16")))
    lite.store(report(gradient(stall()), gradient(stall(), dtype="float16"), version="2.14.1"))
    (fault,) = lite.get("/faults", new=True)["items"]
    assert fault["releases"].endswith("from 2.13.0; spread in 2.14.1 to the gradient of layer_norm in float16.")


def test_a_drafts_releases_are_those_of_its_own_script(lite):
    lite.store(report(gradient(), gradient(stall(), dtype="float16")))
    lite.store(report(gradient(stall()), gradient(stall(), dtype="float16"), version="2.14.1"))
    (fault,) = lite.get("/faults")["items"]
    assert (fault["first_bad"], fault["example"]["dtype"]) == ("2.13.0", "bfloat16")
    assert "Releases: Since 2.14.1; it was right in 2.13.0." in fault["draft"]


def test_the_example_is_one_that_has_a_script(lite):
    lite.store(report(gradient(stall()), gradient(stall(reproducer={"script": SCRIPT}), dtype="float16")))
    assert lite.get("/faults")["items"][0]["example"]["script"] == SCRIPT


@pytest.mark.parametrize("elsewhere", ["supported", "unsupported"])
def test_the_example_fails_on_every_model_or_says_where_it_does_not(lite, elsewhere):
    in_float16 = gradient(stall(), dtype="float16")
    spared = gradient() | {"cases": [{"name": "real sizes", "kind": "edge", "status": elsewhere}]}
    lite.store(report(gradient(stall()), in_float16), report(spared, in_float16, on=AVX512))
    example = lite.get("/faults")["items"][0]["example"]
    assert (example["dtype"], example["not_on"]) == ("float16", [])
    (fault,) = lite.get("/faults", dtype="bf16")["items"]
    assert "Not on:   x86_64-avx512" in fault["draft"]
    assert "but not on" in page(lite, f"/ui/faults/{LAYER_NORM}?dtype=bf16")


def test_a_fault_is_found_among_nightlies_and_goes_with_a_later_run(server):
    for night in range(1, 9):
        server.store(report(SWEPT, gradient(stall()) if 3 <= night <= 6 else gradient(), version=f"2.15.0.dev{night}"))
    server.store(report(SWEPT, gradient(stall()), version="2.15.0.dev2", day=2))
    (fault,) = server.get("/faults", version="2.15.0.dev4")["items"]
    assert [fault[each] for each in ("last_good", "first_bad", "first_good")] == [f"2.15.0.dev{n}" for n in (1, 2, 7)]
    server.store(report(gradient(), version="2.15.0.dev4", day=3))
    assert ids(server, version="2.15.0.dev4") == []


def test_the_draft_has_the_script_the_values_the_version_and_the_device_and_stays_text(site):
    markup = page(site, link(page(site, "/ui/caveats"), "layer_norm"))
    script, draft = map(html.unescape, re.findall(r"<pre[^>]*>(.*?)</pre>", markup, re.DOTALL))
    assert script == SCRIPT
    assert "<script>'" not in markup
    assert "Read it before you run it." in markup
    assert f"````python\n{SCRIPT}````" in draft
    for line in ("Expected: 4096.0", "Observed: 256.0", "Version:  torch 2.14.1", "Device:   AMD EPYC (x86_64-avx2)"):
        assert line in draft
    assert run("faults", LAYER_NORM, env=site.env).stdout == draft


def test_the_page_lists_one_version_in_order_and_points_to_what_it_leaves_out(site):
    markup = page(site, "/ui/caveats")
    assert re.findall(r"/ui/faults/(.*?)\?", markup) == ids(site)
    assert markup.count('class="chip new"') == 1
    assert site.http.get(link(markup, "JSON")).json()["total"] == 4
    assert "mean has sums" in page(site, link(markup, "See the faults of 2.11.0 there."))
    assert "No faults were found" in page(site, "/ui/caveats?op=mul")
    assert "Nothing has been measured here" in page(site, "/ui/caveats?device=mps")


def test_faults_come_in_pages(lite):
    lite.store(report(*(cell(f"op{number:02}", stall()) for number in range(35))))
    first = page(lite, "/ui/caveats?dtype=bf16")
    both = text_of(first + page(lite, link(first, "Next page")))
    assert re.findall(r"op(\d+) has", both) == [f"{number:02}" for number in range(35)]
    assert ids(lite, cursor=lite.get("/faults", limit=34)["next"]) == ["torch/op34/forward/lost-terms"]


@pytest.mark.parametrize(("asked", "count"), [("", 1), ("cell=layer_norm/bf16/backward", 1), ("dtype=half", 0)])
def test_the_feed_has_the_faults_that_were_seen_to_begin(site, asked, count):
    titles = [each.text for each in ElementTree.fromstring(page(site, f"/faults.atom?{asked}")).iterfind(".//{*}title")]
    new = "torch 2.14.1: The gradient of layer_norm has sums that stall at 256 in bfloat16"
    assert titles == ["dtypematrix: New faults in torch, every mode", *[new] * count]


@pytest.mark.parametrize(("rows", "listed"), [(4096, [LAYER_NORM]), (2, [])])
def test_a_workload_meets_a_fault_only_at_its_sizes(site, tmp_path, rows, listed):
    norm = call("nn.functional.layer_norm", tensor("bfloat16", rows, 8, requires_grad=True), [8], gradient=True)
    (tmp_path / "workload.json").write_text(json.dumps(fields_of(norm)))
    listing = run("faults", "--workload", tmp_path / "workload.json", "--version", "2.14", "--json", env=site.env)
    assert [each["id"] for each in json.loads(listing.stdout)["items"]] == listed
