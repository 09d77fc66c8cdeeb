"""How dry runs answer beside real measurements, and that nothing shows one as a measurement."""

import json

import pytest

from dtypematrix.answering.questions import understand
from dtypematrix.sources.snapshot import Snapshot
from pages import page, text_of
from small_workloads import call, tensor, workload
from support import CPU, H100, H200, SM80_DRY_RUN, SM90_DRY_RUN, accepted, refused, report, result


def dry(*results, version="2.14.1", on=SM90_DRY_RUN):
    return report(*results, on=on, version=version)


def gist(answer):
    return answer["status"], answer["supported"], answer["action"], answer["dry_run"], answer["version"]


def hints(answer):
    return [(each["kind"], each["device"], each["version"], each["dry_run"]) for each in answer["related"]]


@pytest.fixture
def kernel_added(lite):
    """mul in float16 is refused in 2.2, and accepted from 2.3 on. In float32 it always is."""
    for version in ("2.2.2", "2.3.1", "2.14.1"):
        always = [accepted(dtype="float32"), accepted(op="cast", dtype="float32")]
        lite.store(dry(refused() if version == "2.2.2" else accepted(), *always, version=version))
    return lite


def test_a_dry_run_answers_for_its_architecture_and_no_other_question(server):
    server.store(dry(refused(), accepted("cuBLAS", op="matmul"), accepted(op="add")))
    for device in ("h100", "h200", "sm90", "cuda"):
        assert gist(server.ask(device=device)) == ("unsupported", False, "skip", "refused", "2.14.1")
        assert gist(server.ask("add", device=device)) == ("unknown", None, "run", "accepted", "2.14.1")
    for device in ("a100", "mi300x", "cpu", ""):
        answer = server.ask(device=device)
        assert (gist(answer), answer["related"]) == (("unknown", None, "run", None, None), [])
    reasons = [server.ask(op, device="h100")["reason"] for op in ("mul", "add", "matmul")]
    assert reasons == [
        "RuntimeError: \"mul_cuda\" not implemented for 'Half'."
        " This is from a dry run for sm90, and not from a real card.",
        "In a dry run, torch 2.14.1 launches a kernel for this on sm90;"
        " its values have not been checked on a real card.",
        "In a dry run for sm90, torch 2.14.1 reaches cuBLAS, which may still refuse it.",
    ]
    assert server.get("/matrix", columns="devices")["items"] == []
    assert server.get("/history", op="mul", dtype="half")["items"] == []


def test_architectures_that_differ_vary(lite):
    lite.store(dry(accepted()), dry(refused(), on=SM80_DRY_RUN))
    answer = lite.ask(device="cuda")
    assert gist(answer) == ("varies", None, "run", None, "2.14.1")
    assert {each["dry_run"] for each in answer["evidence"]} == {"accepted", "refused"}


def test_a_real_measurement_decides_and_a_dry_run_stands_beside_it(server):
    server.store(dry(refused(), version="2.11.0"), dry(accepted()), report(result(), on=H100, version="2.11.0"))
    answer = server.ask(device="h100")
    assert gist(answer) == ("supported", True, "run", None, "2.11.0")
    assert hints(answer) == [
        ("dry_run", "sm90-dry-run", "2.11.0", "refused"),
        ("dry_run", "sm90-dry-run", "2.14.1", "accepted"),
    ]
    assert "A dry run of this version for sm90 disagrees" in page(server, "/ui/cell?op=mul&dtype=half&device=h100")
    assert gist(server.ask(device="h100", version="2.14")) == ("unknown", None, "run", "accepted", "2.14.1")
    assert ("device", "h100", "2.11.0", None) in hints(server.ask(device="h200"))
    (cell,) = server.get("/matrix", device="h100")["items"]
    assert (cell["status"], cell["version"], cell["dry_run"]) == ("supported", "2.11.0", None)


def test_one_cards_answer_for_cuda_names_the_architectures_that_would_differ(lite):
    lite.store(report(result(), on=H200, version="2.11.0"), dry(refused(), on=SM80_DRY_RUN))
    answer = lite.ask(device="cuda")
    assert (answer["status"], hints(answer)) == ("supported", [("dry_run", "sm80-dry-run", "2.14.1", "refused")])
    assert lite.ask(device="h200")["related"] == []


def test_a_real_cards_grid_is_not_headed_by_a_later_dry_run(lite):
    lite.store(report(result(), on=H200, version="2.11.0"), dry(accepted(), accepted(op="add")))
    assert "torch 2.11.0 on NVIDIA H200" in text_of(page(lite, "/?device=h200"))


def test_a_dry_run_that_agrees_is_not_mentioned(lite):
    lite.store(dry(accepted()), report(result("incorrect"), on=H100, version="2.14.1"))
    assert lite.ask(device="h100")["related"] == []


def test_a_real_probe_that_could_not_tell_does_not_hide_a_dry_run(lite):
    lite.store(dry(refused()), report(result("unknown"), on=H100, version="2.14.1"))
    assert lite.ask(device="h100")["dry_run"] == "refused"
    assert lite.get("/matrix", device="h100")["items"][0]["dry_run"] == "refused"


def test_a_note_about_one_card_stays_with_it(lite):
    lite.store(dry(accepted()))
    lite.post("/notes", lite.token("admin"), json={"text": "n", "url": "https://example.org", "device": "h100"})
    assert [len(lite.ask(device=each)["related"]) for each in ("h100", "h200")] == [1, 0]


@pytest.mark.parametrize(
    "body",
    [
        dry(result("supported")),
        dry(result("unsupported", cases=[{"name": "a", "status": "supported"}])),
        report(accepted(), on=H100),
    ],
)
def test_neither_kind_of_report_can_pass_for_the_other(lite, body):
    assert lite.upload(body).status_code == 422


def test_history_names_the_release_that_added_a_kernel(kernel_added):
    assert kernel_added.ask(device="h100")["since"] == "2.3.1"
    history = kernel_added.get("/history", op="mul", dtype="half", device="h100")["items"]
    assert [(each["version"], each["dry_run"], each["change"]) for each in history] == [
        ("2.2.2", "refused", None),
        ("2.3.1", "accepted", "fix"),
        ("2.14.1", "accepted", None),
    ]
    (change,) = kernel_added.get("/changes", device="h100")["items"]
    assert (change["kind"], change["from"]["dry_run"], change["to"]["dry_run"]) == ("fix", "refused", "accepted")
    assert kernel_added.get("/changes")["items"] == []
    assert "unsupported in 2.2.2 → accepted" in text_of(page(kernel_added, "/ui/changes?device=h100"))
    assert "then accepted in 2.3.1" in page(kernel_added, "/changes.atom?device=h100")
    compared = text_of(page(kernel_added, "/ui/compare?base=torch@2.14/h100&head=torch@2.2/h100"))
    assert "regression ○ accepted in a dry run · unsupported in a dry run" in compared


def test_acceptance_is_no_fix_of_a_wrong_value_and_no_change_from_a_right_one(lite):
    real = [result(op="add"), result("incorrect", op="sub"), result("unsupported")]
    lite.store(report(*real, on=CPU), dry(accepted(op="add"), accepted(op="sub"), accepted()))
    items = lite.get("/diff", base="torch/cpu", head="torch/h100")["items"]
    assert {each["op"]: each["kind"] for each in items} == {"mul": "model_differs", "sub": "cases_differ"}


def test_no_page_shows_a_dry_run_in_green_or_without_its_name(kernel_added):
    grid = page(kernel_added, "/?device=h100&version=2.2")
    assert 'class="accepted dry-run"' in grid
    assert 'class="unsupported dry-run"' in grid
    assert "○ accepted in a dry run" in text_of(grid)
    assert '<a class="supported' not in grid
    cell = text_of(page(kernel_added, "/ui/cell?op=mul&dtype=half&device=h100"))
    assert "A dry run of mul in float16 raises no error on NVIDIA H100 with torch 2.14.1. Whether its values" in cell
    assert "dropped" not in cell
    for version, words in {"2.2": "unsupported in a dry run", "2.3": "accepted in a dry run"}.items():
        badge = page(kernel_added, f"/badge.svg?op=mul&dtype=half&device=h100&version={version}")
        assert words in badge
        assert "#1f7a45" not in badge
    assert page(kernel_added, "/matrix?device=h100&format=csv").splitlines()[1].endswith(",accepted")
    assert [each["name"] for each in kernel_added.get("/devices", limit=1000)["items"] if each["measured"]] == []


def test_a_snapshot_answers_as_the_server_does(kernel_added):
    kernel_added.store(report(result(dtype="float32"), on=H200, version="2.3.1"))
    snapshot = Snapshot.parse(kernel_added.http.get("/snapshot", params={"device": "h200"}).content)
    for asked in ({"dtype": "half"}, {"dtype": "half", "version": "2.2"}, {"dtype": "float32"}):
        answer = snapshot.answer(understand(snapshot.vocabulary, op="mul", device="h200", **asked))
        assert json.loads(answer.model_dump_json()) == kernel_added.ask(device="h200", **asked)


def test_a_workload_is_blocked_by_a_refusal_and_never_passed(kernel_added):
    body = workload(call("torch.mul", tensor("float16"), tensor("float16")), version="2.2.2")

    def checked(**more):
        return kernel_added.http.post("/check", json={"workload": body, "device": "h100", **more}).json()

    blocked = checked()
    assert (blocked["supported"], blocked["dry_run"]) == (False, "refused")
    assert blocked["items"][0]["way_out"] == "A dry run accepts it in float32, and with torch 2.3.1."
    later = checked(version="2.14")
    assert (later["status"], later["supported"], later["dry_run"]) == ("unknown", None, "accepted")
    grid = kernel_added.http.post("/ui/check?device=h100", json=body).text
    assert "Nothing is refused on NVIDIA H100 (dry run) with torch 2.14.1, but for 1 op there is only a dry run" in grid
    assert 'class="supported"' not in grid
    assert "Every kernel exists" not in grid


def test_explain_names_the_release_that_ends_a_cuda_error(kernel_added):
    text = "RuntimeError: \"mul_cuda\" not implemented for 'Half'"
    (item,) = kernel_added.http.post("/explain", content=text).json()["items"]
    assert item["advice"] == (
        "By a dry run for sm90, use torch 2.3.1 or later. "
        "Otherwise, the nearest dtype that is accepted in 2.2.2 is float32."
    )


@pytest.mark.parametrize(
    ("op", "dtype", "device", "status", "dry_run"),
    [
        ("mul", "float8_e4m3fn", "h800", "unsupported", "refused"),
        ("mul", "float8_e4m3fn", "h100", "unsupported", None),
        ("scaled_mm", "float8_e4m3fn", "a100", "unsupported", "refused"),
        ("scaled_mm", "float8_e4m3fn", "l4", "unknown", "accepted"),
        ("scaled_mm", "float8_e4m3fn", "h800", "unknown", "accepted"),
        ("scaled_mm", "float8_e5m2", "h800", "partial", "partial"),
        ("mul", "bfloat16", "t4", "unknown", "accepted"),
        ("mul", "float8_e4m3fn", "mi300x", "unknown", None),
    ],
)
def test_the_shipped_dry_runs_answer(shipped, op, dtype, device, status, dry_run):
    answer = shipped.ask(op, dtype, device)
    assert (answer["status"], answer["dry_run"]) == (status, dry_run)


def test_every_release_is_shipped_for_sm80_and_sm90(shipped):
    for device in ("sm80-dry-run", "sm90-dry-run"):
        for mode in ("forward", "backward"):
            found = shipped.get("/history", op="erfinv", dtype="bf16", device=device, mode=mode)["items"]
            minors = [each["version"].rpartition(".")[0] for each in found]
            assert minors[:14] == [f"2.{minor}" for minor in range(1, 15)]
            assert (found[0]["dry_run"], found[-1]["dry_run"]) == ("refused", "accepted")
    assert shipped.ask("allclose", "float8_e4m3fn", "h100")["blocked_by"] == "mul"
    assert shipped.ask("conv2d", "int32", "a100", framework="jax")["dry_run"] == "partial"
