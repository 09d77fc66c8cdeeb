import json
import lzma
import shutil
from datetime import datetime
from itertools import groupby
from types import SimpleNamespace
from uuid import uuid4

import pytest
from pydantic_core import from_json

import support
from dtypematrix.answering.measurements import Origin
from dtypematrix.cli.upload import read_report
from dtypematrix.errors import BadInput
from dtypematrix.names.op_lists import CORE_OPS
from dtypematrix.names.ops import catalogue_names
from dtypematrix.reports.format import MAX_BYTES, Report, Result
from dtypematrix.reports.later_releases import TolerantReport
from dtypematrix.shipped.files import REPORTS, read_shipped, shipped_files
from dtypematrix.shipped.index import ShippedIndex, packed_index
from dtypematrix.sources.stored_report import StoredReport
from dtypematrix_server.shipped import load_shipped, uploads_of
from dtypematrix_server.storage.uploads import Upload
from dtypematrix_worker.ops import RECORDS
from dtypematrix_worker.suites.selection import revision_for
from in_scripts import script

SHIPPING = script("ship-report.py")
SMALLEST = min(shipped_files(), key=lambda path: path.stat().st_size)
REINDEX = "run scripts/index-shipped.py"


@pytest.fixture(scope="module")
def index():
    return ShippedIndex()


@pytest.fixture(scope="module")
def distinct(index):
    """Checking each distinct result once takes a quarter of the time of checking every report."""
    return list(index.results())


@pytest.fixture(scope="module")
def reports(index, distinct):
    """As the index has them, with only the outline of each result. One test holds the index to the files."""
    found = [header.model_copy(update={"results": []}) for header in index.headers]
    for each in distinct:
        outline = SimpleNamespace(op=each.cell[0], verdict=each.verdict, probe=from_json(each.body)["probe"])
        for number in each.reports:
            found[number].results.append(outline)
    return found


def name_of(report):
    return SHIPPING.shipping.file_name(report).rpartition("_")[0]


def place_of(report):
    where = report.environment
    return where.framework, where.version, "cpu" if where.backend == "cpu" else where.device.model


def test_the_folder_holds_one_report_for_each_version_and_model_and_nothing_else(reports):
    assert [each.name for each in sorted(REPORTS.iterdir())] == list(map(SHIPPING.shipping.file_name, reports)), REINDEX
    assert len(set(map(name_of, reports))) == len(reports)


def test_the_index_has_the_very_bytes_of_each_report(index, distinct):
    for number, (path, header) in enumerate(zip(shipped_files(), index.headers, strict=True)):
        data = lzma.decompress(path.read_bytes())
        assert len(data) < 0.75 * MAX_BYTES, "it must stay well within the limit of an upload"
        before, first, *others = data.removesuffix(b"]}").replace(b'"results":[', b'"results":[,').split(b',{"op":')
        assert before + b"]}" == header.to_json().encode(), "add it with scripts/ship-report.py"
        indexed = [each for each in distinct if number in each.reports]
        is_the_same = sorted([first, *others]) == sorted(each.body.removeprefix(b'{"op":') for each in indexed)
        assert is_the_same, REINDEX
        assert len({each.cell for each in indexed}) == len(indexed)


def test_each_result_is_valid_and_is_stored_as_an_upload_of_it_would_be(index, distinct):
    for _, of_an_op in groupby(distinct, lambda each: each.cell[0]):
        indexed = [(each.cell, each.verdict, each.body) for each in of_an_op]
        parsed = [Result.from_stored(body) for _, _, body in indexed]
        uploaded = Upload.of(index.headers[0].model_copy(update={"results": parsed})).results
        assert indexed == [(each.cell, each.verdict, each.body) for each in uploaded]
    assert index.ops - CORE_OPS.keys() == set(catalogue_names()), REINDEX


def test_the_shipped_reports_are_fit_to_ship(distinct, reports):
    texts = [each.environment.model_dump_json() for each in reports] + [each.body.decode() for each in distinct]
    assert list(SHIPPING.private_matters("\n".join(texts))) == []
    # A report of a few ops may add to a whole one of its version on another level of processor.
    swept = {place_of(each) for each in reports if SHIPPING.covers_the_core_suite(each)}
    assert [name_of(each) for each in reports if place_of(each) not in swept] == []


def index_of(folder, *reports):
    path = folder / "index.zip"
    path.write_bytes(packed_index(each.to_json().encode() for each in reports))
    return path


def test_a_report_reads_the_same_from_its_file_and_from_an_index(tmp_path):
    report = read_shipped(SMALLEST)
    stored = StoredReport(SMALLEST, "shipped")
    assert stored.origin == Origin.of(report, "shipped")
    assert [dict(stored.measurement(cell).result) for cell in stored.cells] == list(map(dict, report.results))
    other = report.model_copy(update={"id": uuid4(), "results": report.results[::2]})
    index = ShippedIndex(index_of(tmp_path, other, report))
    (loaded,) = uploads_of(index, {str(report.id)})
    assert (loaded.header, sorted(loaded.results)) == (Upload.of(report).header, sorted(Upload.of(report).results))


def a_strangers_report(**changes):
    results = [support.result(op=op, probe=revision_for(RECORDS[op], "torch")) for op in CORE_OPS]
    return support.report(*results, on=support.MI300X) | changes


def test_a_strangers_report_is_shipped_once_however_it_was_saved(tmp_path):
    source = tmp_path / "sent.json"
    body = a_strangers_report()
    source.write_text(json.dumps(body, indent=2).replace("float16", "Half"), "utf-16", newline="\r\n")
    path = SHIPPING.ship([source], tmp_path)
    assert path.name == f"torch-2.13.0-mi300x_{body['id']}.json.xz"
    assert ("mul", "float16", "forward") in StoredReport(path, "shipped").cells
    source.write_text(json.dumps(a_strangers_report()))
    with pytest.raises(BadInput, match="same version and model"):
        SHIPPING.ship([source], tmp_path)


def test_the_shards_of_one_sweep_are_shipped_as_one_report(tmp_path):
    body = a_strangers_report()
    shards = [tmp_path / "1.json", tmp_path / "2.json"]
    shards[0].write_text(json.dumps(body | {"results": body["results"][:3]}))
    shards[1].write_text(json.dumps(support.report(*body["results"][3:])))
    with pytest.raises(BadInput, match="environments differ"):
        SHIPPING.ship(shards, tmp_path)
    shards[1].write_text(json.dumps(body | {"results": body["results"][3:]}))
    with pytest.raises(BadInput, match="same cell"):
        SHIPPING.ship([*shards, shards[0]], tmp_path)
    assert len(StoredReport(SHIPPING.ship(shards, tmp_path), "shipped").cells) == len(CORE_OPS)


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([support.result("crash", dtype="int8", reason="in /home/ann/lib.so")], "holds a path"),
        ([support.result("crash", dtype="int8", reason="ask ann@example.org")], "holds a mail address"),
        ([support.result(op="mylib.swiglu")], "did not measure mylib.swiglu"),
        ([support.result()], "same cell"),
        (None, "fewer than half"),
    ],
)
def test_an_unfit_report_is_not_shipped(tmp_path, results, message):
    body = a_strangers_report()
    body["results"] = body["results"] + results if results else body["results"][:3]
    source = tmp_path / "sent.json"
    source.write_text(json.dumps(body))
    with pytest.raises(BadInput, match=message):
        SHIPPING.ship([source], tmp_path)
    assert list(tmp_path.iterdir()) == [source]


def test_the_shipped_reports_open_on_a_machine_whose_clock_is_years_behind(lite, monkeypatch, tmp_path):
    class Behind(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(2001, 1, 1, tzinfo=tz)

    monkeypatch.setattr("dtypematrix.reports.format.datetime", Behind)
    report = read_shipped(SMALLEST)
    load_shipped(lite.database, index_of(tmp_path, report))
    assert len(lite.get(f"/runs/{report.id}")["results"]) == len(report.results)
    assert read_report(SMALLEST, TolerantReport).id == report.id
    assert "more than a day ahead" in lite.upload(support.report(support.result())).text


def test_an_edited_copy_of_a_shipped_report_does_not_stop_a_later_start(server, tmp_path, caplog):
    old, copied, new = (support.report(support.result(), version=version) for version in ("1.0", "1.1", "1.2"))
    edited = old | {"results": [support.result("crash")]}
    server.store(edited, copied)
    index_file = index_of(tmp_path, *map(Report.model_validate, [old, copied, new]))
    for _ in range(2):
        load_shipped(server.database, index_file)
    answers = [server.ask(version=version) for version in ("1.0", "1.1", "1.2")]
    assert [(each["status"], each["evidence"][0]["source"]) for each in answers] == [
        ("crash", "upload"),
        ("supported", "upload"),
        ("supported", "shipped"),
    ]
    assert f"Run {old['id']} was uploaded with the id of a shipped report" in caplog.text


def test_a_release_1_database_takes_in_the_shipped_reports_and_keeps_its_own(shipped, tmp_path):
    url = f"sqlite:///{shutil.copy(support.ROOT / 'tests/releases/1/database.sqlite', tmp_path)}"
    oldest = read_shipped(next(REPORTS.glob("torch-2.1.2-x86_64-avx512_*")))
    with support.serving(url) as server:
        before = server.get("/runs")["items"]
        on_its_own_gpu = server.ask(device="h100")["evidence"]
        load_shipped(server.database, index_of(tmp_path, oldest))
        after = server.get("/runs")["items"]
        assert [each for each in after if each["source"] != "shipped"] == before
        assert len(after) == len(before) + 1
        assert server.ask(device="h100")["evidence"] == on_its_own_gpu != []
        for cell in ({"op": "layer_norm"}, {"op": "linalg.det", "mode": "backward"}):
            asked = {**cell, "version": "2.1", "device": "x86_64-avx512"}
            assert server.ask(**asked)["evidence"] == shipped.ask(**asked)["evidence"] != []


def test_the_shipped_reports_are_loaded_once_and_marked(shipped):
    before = shipped.get("/runs"), shipped.get("/notes")
    load_shipped(shipped.database)
    assert (shipped.get("/runs"), shipped.get("/notes")) == before
    assert shipped.ask()["evidence"][0]["source"] == "shipped"


@pytest.mark.parametrize(
    ("op", "dtype", "before", "after", "kind"),
    [
        ("scaled_mm", "float8_e4m3fn", "2.7.1", "2.8.0", "fix"),
        ("masked.mean", "int32", "2.6.0", "2.7.1", "regression"),
        ("cast", "float8_e4m3fn", "2.12.1", "2.13.0", "behaviour"),
    ],
)
def test_known_changes_are_found(shipped, op, dtype, before, after, kind):
    items = shipped.get("/changes", op=op, dtype=dtype, framework="torch", device="cpu")["items"]
    assert (before, after, kind) in [(each["from"]["version"], each["to"]["version"], each["kind"]) for each in items]


def test_layer_norm_is_seen_to_gain_float16(shipped):
    answer = shipped.ask("layer_norm", "float16", "cpu", version="2.8")
    assert (answer["status"], answer["since"]) == ("supported", "2.3.1")


def test_xla_on_a_cpu_answers_under_its_own_name_alone(shipped):
    """Each was confirmed by a direct call."""
    expected = {
        ("mul", "float8_e4m3fn"): "supported",
        ("add", "float8_e4m3fn"): "partial",
        ("layer_norm", "float8_e4m3fn"): "unsupported",
        ("nextafter", "float32"): "fallback",
        ("cumsum", "int8"): "incorrect",
        ("argmax", "complex64"): "crash",
        ("cast", "complex128"): "incorrect",
        ("mul", "complex128"): "unknown",
    }
    assert {cell: shipped.ask(*cell, "xla-cpu")["status"] for cell in expected} == expected
    assert [shipped.ask(device=each, version="2.9.0")["status"] for each in ("cpu", "tpu", "")] == ["unknown"] * 3


def test_a_dtype_that_needs_a_setting_is_partial_though_it_was_stored_as_supported(shipped):
    for op, dtype in [("add", "float64"), ("sum", "int64")]:
        answer = shipped.ask(op, dtype, "cpu", framework="jax")
        assert (answer["status"], "jax_enable_x64" in answer["reason"]) == ("partial", True)
    grid = shipped.get("/matrix", framework="jax", device="cpu", op="add")["items"]
    assert {each["dtype"] for each in grid if each["status"] == "partial"} >= {"float64", "int64", "uint64"}


def test_what_a_mistaken_probe_stored_does_not_answer(shipped):
    answer = shipped.ask("_scaled_mm_v2", "float32", "x86_64-avx2", version="2.12.1")
    assert (answer["status"], "Probe it again" in answer["reason"]) == ("unknown", True)
    under_autocast = [shipped.ask("rnn", dtype, "h100", mode="autocast")["status"] for dtype in ("bfloat16", "float16")]
    assert under_autocast == ["unknown", "supported"]


@pytest.mark.parametrize("mode", ["forward", "backward"])
def test_a_loss_near_zero_is_not_wrong_for_the_rounding_of_a_sum_near_one(shipped, mode):
    cell = ("linear_cross_entropy.chunked", "float32")
    answers = [shipped.ask(*cell, f"x86_64-{each}", version="2.16.0", mode=mode) for each in ("avx512", "avx2")]
    assert [each["status"] for each in answers] == ["supported", "unknown"]


def test_faults_that_direct_calls_showed_on_an_h100_are_listed_with_scripts_that_show_them(shipped):
    faults = {each["id"]: each for each in shipped.get("/faults", device="h100", framework="torch", limit=100)["items"]}
    titles = {
        "cumsum/forward/lost-terms": "cumsum has sums that stall at 256 in bfloat16",
        "avg_pool/backward/other-layouts": "avg_pool2d gives wrong values on channels-last input",
        "scaled_dot_product_attention/backward/other-layouts": "gives wrong values on unaligned input",
    }
    for name, title in titles.items():
        assert title in faults[f"torch/{name}"]["title"]
        assert "device = 'cuda'" in faults[f"torch/{name}"]["example"]["script"]
    # The stored one passes on the card.
    assert faults["torch/lstm/autocast/ordinary-calls"]["example"]["script"] is None


@pytest.mark.parametrize("op", ["rnn", "lstm", "gru", "conv2d"])
def test_tf32_is_no_fault_on_an_h100(shipped, op):
    answer = shipped.ask(op, "float32", "h100", version="2.11.0")
    assert (answer["status"], answer["traits"]["precision"], answer["caveats"]) == ("supported", "tf32", [])


def test_mul_in_float8_on_an_h100_gets_the_refusal_and_the_public_report(shipped):
    answer = shipped.ask("mul", "float8_e4m3fn", "h100")
    assert "https://github.com/pytorch/pytorch/pull/115757" in [hint["url"] for hint in answer["related"]]
    assert (answer["status"], "mul_cuda" in answer["reason"]) == ("unsupported", True)
    unmeasured = shipped.ask("mul", "float8_e4m3fn", "mi300x")
    assert unmeasured["command"] == "dtypematrix probe --op mul --dtype float8_e4m3fn --device mi300x --upload"
