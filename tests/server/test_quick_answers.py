from urllib.parse import urlencode

from hypothesis import given, settings
from hypothesis import strategies as st

from support import CPU, H100, H200, MI300X, NPU, SM80_DRY_RUN, SM90_DRY_RUN, XLA, report, result

OPS = ["mul", "add", "my:op+1"]
CASE = {"name": "a", "status": "crash", "reason": 'é "\n'}
CELLS = [
    {"status": "supported"},
    {"status": "supported"},
    {"status": "supported", "traits": {"b": "1", "a": "2"}, "caveats": [CASE], "reference": "NumPy"},
    {"status": "unsupported", "reason": "no", "blocked_by": "sub", "cases": [CASE]},
    {"status": "supported", "caveats": [CASE | {"severity": "serious"}], "cases": [CASE | {"status": "unknown"}]},
    {"status": "supported", "accuracy": {"inputs": 9, "ulps": 1.68e22, "input": ["-0.0"], "reference": "NumPy"}},
    {"status": "supported", "accuracy": {"inputs": 9, "ulps": 1, "subnormal": {"inputs": 2}, "reference": "NumPy"}},
    {"status": "partial", "plainest_call_works": False, "reason": "some", "probe": "2"},
    {"status": "unknown"},
]
IN_DEVELOPMENT = ["2.11.0.dev1", "2.11.0.dev20260115", "2.11.0a0", "2.11.0a0+git2222222", "2.11.0a0+git1111111"]
DRY_CELLS = [
    {"status": "unknown", "reaches": ["kernel"]},
    {"status": "unknown", "reaches": ["cuBLAS", "kernel"]},
    {"status": "unsupported", "reason": "no", "blocked_by": "sub"},
    {"status": "partial", "reason": "some"},
    {"status": "unknown"},
]


def reports_of(cells, devices):
    return st.builds(
        lambda cells, **where: report(*(result(op=op, **each) for op, each in cells.items()), **where),
        st.dictionaries(st.sampled_from(OPS), st.sampled_from(cells), min_size=1),
        version=st.sampled_from(["2.8.0", "2.8.1+cpu", "2.8.1", "2.9.0", "2.10.0", *IN_DEVELOPMENT]),
        day=st.integers(1, 28),
        on=st.sampled_from(devices),
        variant=st.sampled_from([{}, {}, {"toolkit": "12"}]),
    )


REPORTS = reports_of(CELLS, [CPU, H100, H100, H200, MI300X, NPU, XLA]) | reports_of(
    DRY_CELLS, [SM90_DRY_RUN, SM90_DRY_RUN, SM80_DRY_RUN]
)
QUESTIONS = st.fixed_dictionaries(
    {"op": st.sampled_from([*OPS, "torch.Multiply"]), "dtype": st.just("Half")},
    optional={
        "device": st.sampled_from(["cpu", "cuda", "sm90", "H100", "h200", "h20", "a100", "mi300x", "npu", "xla", ""]),
        "version": st.sampled_from(["2.8", "2.8.1", "2.9.0", "2.11", *IN_DEVELOPMENT]),
    },
)


def test_quick_answers_are_the_routes_own_byte_for_byte(server, monkeypatch):
    server.post(
        "/notes",
        server.token("admin"),
        json={"text": "n", "url": "https://example.org", "ops": ["add"], "device": "cuda"},
    )
    quick, taken = server.app.state.quick, []
    answer = quick.answer

    async def only_when_asked(query, site):
        found = await answer(query, site) if "quick" in query else None
        taken.append(found is not None)
        return found

    monkeypatch.setattr(quick, "answer", only_when_asked)

    @settings(max_examples=60)
    @given(st.lists(REPORTS, min_size=1, max_size=2), st.lists(QUESTIONS, min_size=10, max_size=10))
    def check(reports, questions):
        server.store(*reports)
        server.http.get("/support?dtype=half&quick")
        quick.index.wait_until_built()
        for question in questions:
            slow, fast = (server.http.get(f"/support?{urlencode(question)}{flag}") for flag in ("", "&quick"))
            assert (fast.text, fast.headers.get("etag")) == (slow.text, slow.headers.get("etag"))

    check()
    assert sum(taken) > 270


def test_an_upload_shows_at_once_and_changes_the_etag(server):
    etag = ""
    for day, status in enumerate(["supported", "crash", "partial"], 1):
        server.store(report(result(status), day=day))
        for _ in ("before the index is built", "and after"):
            response = server.http.get("/support?op=mul&dtype=half", headers={"If-None-Match": etag})
            assert response.json()["status"] == status
            server.app.state.quick.index.wait_until_built()
        etag = response.headers["etag"]
        assert server.http.get("/support?op=mul&dtype=half", headers={"If-None-Match": etag}).status_code == 304
