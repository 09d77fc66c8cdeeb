"""Answers, snapshots and reports from a release that has statuses, modes, backends and hints that this one lacks."""

import json

import httpx
import pytest

from dtypematrix.answering.questions import understand
from dtypematrix.errors import BadInput
from dtypematrix.sources.fleet import ProbeRequest
from dtypematrix.sources.server import Client
from dtypematrix.sources.snapshot import Snapshot
from support import H100, report, result, run

LATER_CASE = {"name": "big", "status": "slow", "kind": "huge", "severity": "fatal"}


def client_told(body):
    return Client(token="t", transport=httpx.MockTransport(lambda request: httpx.Response(200, json=body)))


@pytest.fixture
def answer(lite):
    lite.store(report(result(cases=[{"name": "plain", "status": "supported"}])))
    return lite.ask()


@pytest.fixture
def document(lite):
    lite.store(
        report(result(), version="2.8.0"),
        report(result(), result(op="add")),
        report(result("unsupported"), on=H100),
    )
    return lite.get("/snapshot")


def run_of(document, backend, version):
    (found,) = [
        each
        for each in document["runs"]
        if each["origin"]["device"]["backend"] == backend and each["origin"]["version"] == version
    ]
    return found


def ask(document, op="mul", device="cpu"):
    snapshot = Snapshot.parse(json.dumps(document).encode())
    return snapshot.answer(understand(snapshot.vocabulary, op=op, dtype="float16", device=device))


@pytest.mark.parametrize(("supported", "action"), [(True, "run"), (False, "skip"), (False, "retry")])
def test_an_unfamiliar_status_neither_skips_nor_passes_for_support(answer, supported, action):
    later = answer | {"status": "emulated", "supported": supported, "action": action}
    with client_told(later) as client:
        read = client.support("mul", "half", "cpu")
    assert (read.status, read.supported, read.action, read.since) == ("unknown", None, "run", None)
    assert "'emulated'; upgrade" in read.reason


def test_unfamiliar_details_leave_the_rest_of_an_answer_readable(answer):
    answer["mode"] = "export"
    answer["cases"].append(LATER_CASE)
    answer["evidence"][0] |= {"backend": "npu", "status": "emulated"}
    answer["related"].append({"kind": "workaround", "device": None, "status": "emulated"})
    probe = {**answer, "id": "1", "state": "done", "created_at": "2026-01-01T00:00:00Z", "note": None, "answer": answer}
    with client_told(probe) as client:
        read = client.request_probe(ProbeRequest(dtype="half")).answer
    assert (read.status, read.mode, read.evidence[0].backend) == ("supported", "export", "npu")
    assert [case.status for case in read.cases] == ["supported", "unknown"]
    assert (read.related[-1].kind, read.related[-1].status) == ("workaround", "unknown")


def test_unfamiliar_values_leave_the_rest_of_a_snapshot_readable(document):
    gpu = run_of(document, "cuda", "2.13.0")
    gpu["origin"]["device"] = {"model": "ascend910", "backend": "npu", "arch": "910b"}
    document["names"]["devices"].append([gpu["origin"]["device"], "Ascend 910B"])
    results = run_of(document, "cpu", "2.13.0")["results"]
    results["add float16 export"] = result(op="add", mode="export")
    results["add float16 forward"]["caveats"] = [LATER_CASE]
    assert ask(document, "add").status == "supported"
    assert ask(document, device="npu").status == "unsupported"


def test_no_other_result_answers_in_place_of_one_with_an_unfamiliar_status(document):
    run_of(document, "cpu", "2.13.0")["results"]["mul float16 forward"]["status"] = "emulated"
    answer = ask(document)
    assert (answer.status, answer.version) == ("unknown", "2.13.0")
    assert ask(document, device=None).status == "varies"


def test_a_damaged_result_is_still_an_error(document):
    run_of(document, "cpu", "2.13.0")["results"]["mul float16 forward"]["status"] = 7
    with pytest.raises(BadInput, match="damaged"):
        ask(document)


def test_diff_compares_what_it_can_read_of_two_reports(tmp_path):
    npu = {"backend": "npu", "device_name": "Ascend 910B", "arch": "910b"}
    base = report(result(), result(mode="export"), on=npu)
    head = report(result("emulated"), result("crash", mode="export"), on=npu)
    for name, body in (("base", base), ("head", head)):
        (tmp_path / f"{name}.json").write_text(json.dumps(body))
    done = run("diff", tmp_path / "base.json", tmp_path / "head.json", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["only_in_base"], found["items"][0]["mode"]) == (1, 1, "export")


def test_the_server_still_rejects_what_it_does_not_know(lite):
    assert lite.upload(report(result("emulated"))).status_code == 422
    assert lite.upload(report(result(mode="export"))).status_code == 422
    assert lite.upload(report(result(caveats=[{"name": "a", "status": "crash", "severity": "x"}]))).status_code == 422
    assert lite.upload(report(result(cases=[{"name": "a", "status": "emulated"}]))).status_code == 422
    assert lite.upload(report(result(cases=[{"name": "a", "status": "crash", "kind": "x"}]))).status_code == 422
