"""query, diff and explain where no server is configured. They run in this process, with another default address."""

import json
import socket
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import product
from types import SimpleNamespace

import pytest

from dtypematrix.answering.questions import Question, Scope, understand
from dtypematrix.cli import main
from dtypematrix.reports.format import Report
from dtypematrix.sources.fleet import ProbeRequest
from dtypematrix.sources.local.machine import local_worker
from dtypematrix.sources.own_reports import keep, own_reports
from dtypematrix.sources.report_set import ReportSet
from dtypematrix.sources.server import Client
from dtypematrix.sources.server_sources import Server
from dtypematrix.sources.settings import ClientSettings
from dtypematrix.sources.snapshot import Snapshot
from support import H100, H200, report, result, run, serving

NOTICE = "the shipped measurements and this machine's own reports"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    return tmp_path / "dtypematrix" / "reports"


@pytest.fixture
def default_to():
    field = ClientSettings.model_fields["url"]
    usual = field.default

    def point(url):
        field.default = url
        ClientSettings.model_rebuild(force=True)

    yield point
    point(usual)


@pytest.fixture
def command(default_to, monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr("sys.argv", ["dtypematrix", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    # The port is ours, and nothing listens on it.
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        default_to(f"http://127.0.0.1:{reserved.getsockname()[1]}")
        yield call


def kept(*bodies):
    for body in bodies:
        keep(Report.model_validate(body), pytest.fail)


def test_query_answers_from_the_shipped_measurements_and_says_so(command):
    refused = command("query", "layer_norm", "half", "cpu", "--version", "2.1")
    assert (refused.code, NOTICE in refused.err) == (1, True)
    assert "(shipped)" in refused.out
    assert "/ui/cell" not in refused.out
    assert command("query", "layer_norm", "half", "cpu", "--action").out == "run\n"
    assert command("query", "layer_nrom", "half", "cpu").code == 2
    unknown = command("query", "mul", "half", "mi50", "--json")
    assert unknown.code == 3
    assert json.loads(unknown.out)["command"] == "dtypematrix probe --op mul --dtype float16 --device mi50"


def test_explain_answers_from_the_shipped_measurements(command, tmp_path):
    (tmp_path / "log").write_text("RuntimeError: \"LayerNormKernelImpl\" not implemented for 'Half'")
    done = command("explain", tmp_path / "log")
    assert (done.code, NOTICE in done.err) == (0, True)
    assert "works on x86_64-avx512 since 2.3.1" in done.out
    assert "/ui/cell" not in done.out


def test_a_configured_server_that_is_down_is_not_passed_over(command, monkeypatch):
    monkeypatch.setenv("DTYPEMATRIX_URL", ClientSettings().url)
    for arguments in (["query", "mul", "half", "cpu"], ["query", "mul", "half", "h100"], ["diff", "cpu", "h100"]):
        done = command(*arguments)
        assert (done.code, done.out, "Cannot reach" in done.err) == (4, "", True)


def test_a_server_at_the_default_address_is_asked_even_if_it_is_private(command, default_to, lite, tmp_path):
    lite.store(report(result("crash")))
    default_to(lite.url)
    done = command("query", "mul", "half", "cpu")
    assert (done.out.startswith("crash"), done.err) == (True, "")
    with serving(f"sqlite:///{tmp_path}/private.db", private=True) as private:
        default_to(private.url)
        assert command("query", "mul", "half", "cpu").code == 4


def test_another_program_at_the_default_address_is_no_server(command, default_to):
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as other:
        threading.Thread(target=other.handle_request, daemon=True).start()
        default_to(f"http://127.0.0.1:{other.server_port}")
        done = command("query", "add", "float32", "cpu")
    assert (done.code, NOTICE in done.err) == (0, True)


def test_shipped_answers_are_those_of_a_server(shipped):
    reports = ReportSet.shipped_and_own(pytest.fail)
    ops = ["mul", "jnp.nextafter", "paddle.min", "masked.mean"]
    dtypes = ["float16", "float8_e4m3fn", "float8_e4m3b11fnuz"]
    places = [{"device": "cpu"}, {"device": "cpu", "version": "2.8"}, {"device": "h100"}, {"device": "rocm"}]
    for op, dtype, place in product(ops, dtypes, places):
        ours = reports.answer(understand(reports.vocabulary, op=op, dtype=dtype, **place)).model_dump(mode="json")
        served = shipped.ask(op, dtype, **place)
        assert ours | {"url": None, "command": None} == served | {"url": None, "command": None}


def test_every_source_gives_the_same_measurements_and_answers(lite):
    bodies = [report(result("crash"), on=H100, version="1.0.0"), report(result(), on=H100, version="1.1.0")]
    lite.store(*bodies)
    kept(*bodies)
    question = Question("mul", "float16", Scope("torch", "1.1.0", "h100"))
    request = ProbeRequest(op="torch.mul", dtype="half", device="H100", version="1.0")
    with Client(lite.url) as client:
        snapshot = Snapshot.parse(client.snapshot({}).content)
        for source in (Server(client), snapshot, ReportSet.shipped_and_own(pytest.fail)):
            ours = [each for each in source.measurements(question) if each.origin.source != "shipped"]
            assert sorted(each.result.status for each in ours) == ["crash", "supported"]
            assert (source.answer(question).since, source.ask(request).status) == ("1.1.0", "crash")


def test_blind_spots_names_the_devices_of_the_shipped_measurements(command, tmp_path):
    reason = "dtypematrix: add in float32 is unsupported on h100 (torch 2.13.0, forward; source: server)"
    (path := tmp_path / "junit.xml").write_text(
        f'<testsuite><testcase classname="t" name="a"><skipped message="{reason}"/></testcase></testsuite>'
    )
    done = command("blind-spots", str(path))
    assert ("supported), x86_64-avx2 (torch" in done.out, NOTICE in done.err) == (True, True)


def test_own_reports_give_the_answers_and_diffs_of_a_server_that_holds_them(command, lite):
    cells = [{"op": op} for op in ("mul", "add", "sub", "div")]
    old = {"version": "1.0.0", "on": H100}
    new = {"version": "1.1.0", "on": H100}
    bodies = [
        report(*[result(**cell) for cell in cells], **old),
        report(result("crash"), result("unknown", op="add"), day=2, **old),
        report(result(), result("unsupported", op="add"), result(op="sub"), result("crash", op="div"), **new),
        report(result("incorrect", op="sub"), version="1.1.0", on=H200),
    ]
    lite.store(*bodies)
    kept(*reversed(bodies))
    for cell, device, version in product(cells, ["h100", "sm90"], ["1.0", "1.1"]):
        ours = json.loads(command("query", cell["op"], "half", device, "--version", version, "--json").out)
        served = lite.ask(cell["op"], "half", device, version=version)
        assert [each["run"] for each in ours["evidence"]] == [each["run"] for each in served["evidence"]]
        assert (ours["status"], ours["evidence"][0]["source"]) == (served["status"], "this machine")
    done = command("diff", "torch@1.0/sm90", "torch@1.1/sm90", "--json")
    assert (done.code, NOTICE in done.err) == (1, True)
    assert json.loads(done.out) == lite.get("/diff", base="torch@1.0/sm90", head="torch@1.1/sm90")
    assert json.loads(done.out)["counts"] == {"regression": 2, "fix": 1}
    assert command("diff", "torch@1.0/h100", "torch@0.9/h100").code == 2


def test_a_kept_report_goes_once_no_answer_can_come_from_it():
    def days():
        return sorted(each.origin.finished_at.day for each in own_reports(pytest.fail))

    kept(report(result(), result("unknown", op="add")), report(result(), day=9, on=H100))
    kept(report(result("unknown"), result(op="add"), day=2))
    assert days() == [1, 2, 9]
    kept(report(result(), day=3))
    assert days() == [1, 2, 3, 9]
    kept(report(result(), result("unknown", op="add"), day=4))
    assert days() == [2, 4, 9]


def test_a_damaged_kept_report_is_named_and_left_out(command, folder):
    kept(report(result("crash"), version="1.0.0"))
    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes()[:-30])
    done = command("query", "mul", "half", "cpu", "--version", "1.0")
    assert (done.code, str(path) in done.err) == (3, True)


def test_a_data_folder_that_cannot_be_written_costs_only_a_warning(folder):
    folder.parent.touch()
    warnings = []
    keep(Report.model_validate(report(result())), warnings.append)
    assert ["Cannot write" in each for each in warnings] == [True]


@pytest.fixture
def in_a_variant_that_is_not_shipped(monkeypatch):
    """The process's prober remembers its environment, so this test gets one of its own."""
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    local_worker.cache_clear()
    yield
    local_worker.cache_clear()


@pytest.mark.usefixtures("in_a_variant_that_is_not_shipped")
def test_local_probes_once_and_believes_no_other_build(command):
    question = ["query", "exp", "complex64", "local", "--mode", "backward", "--json"]
    first = command(*question)
    (evidence,) = json.loads(first.out)["evidence"]
    assert (first.code, "Probing exp" in first.err, evidence["source"]) == (0, True, "this machine")

    (own,) = own_reports(pytest.fail)
    here = {"backend": own.origin.device.backend, "device_name": own.origin.device_name, "arch": own.origin.device.arch}
    other_build = own.origin.version.partition("+")[0] + "+other"
    crash = result("crash", op="exp", dtype="complex64", mode="backward")
    kept(report(crash, on=here, version=other_build, variant=dict(own.origin.variant)))
    again = command(*question)
    assert (json.loads(again.out)["evidence"], "Probing" in again.err) == ([evidence], False)

    not_installed = command(*question, "--version", "1.0")
    assert (not_installed.code, "Probing" in not_installed.err) == (3, False)
    assert command("query", "scale", "half", "local").code == 3


def test_what_probe_measures_is_on_its_page_and_in_later_answers(command, tmp_path):
    page = tmp_path / "page.html"
    cells = ["--op", "mul", "--dtype", "e4m3fn,half", "--device", "cpu"]
    assert run("probe", *cells, "--html", page).returncode == 0
    assert "not implemented for 'Float8_e4m3fn'" in page.read_text("utf-8")
    (own,) = own_reports(pytest.fail)
    assert set(own.cells) == {("mul", "float8_e4m3fn", "forward"), ("mul", "float16", "forward")}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_report_serves_as_a_snapshot(command, tmp_path, encoding):
    path = tmp_path / "report.json"
    body = report(result("crash", op="My.Op", dtype="Half"), on=H100 | {"device_name": "NVIDIA Z900"})
    path.write_text(json.dumps(body, indent=1), encoding, newline="\r\n")
    done = command("query", "my.op", "float16", "z900", "--snapshot", path)
    assert (done.code, done.out.startswith("crash"), done.err) == (1, True, "")
    assert command("query", "add", "float32", "cpu", "--snapshot", path).code == 3
    path.write_text(json.dumps(body | {"id": "x"}), encoding)
    damaged = command("query", "mul", "half", "cpu", "--snapshot", path)
    assert (damaged.code, "Invalid report. id" in damaged.err) == (2, True)
