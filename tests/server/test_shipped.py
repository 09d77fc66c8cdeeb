import re

import pytest

from dtypematrix_server.shipped.loading import load_shipped, read_shipped, shipped_files
from dtypematrix_worker.ops import RECORDS
from dtypematrix_worker.suites import catalogue
from dtypematrix_worker.suites.core import cell_of


def test_they_are_small_and_cover_the_promised_versions():
    assert sum(path.stat().st_size for path in shipped_files()) <= 5_000_000
    names = {re.match(r"[a-z]+-[\d.]+", path.name)[0] for path in shipped_files()}
    torch = {f"torch-{version}" for version in ("2.1.2", "2.4.1", "2.8.0", "2.13.0", "2.14.1")}
    assert names >= torch | {"jax-0.10.2", "paddle-3.0.0", "paddle-3.3.1"}


@pytest.mark.parametrize("path", shipped_files(), ids=lambda path: path.name.rpartition("_")[0])
def test_a_cpu_report_has_todays_probe_revisions(path):
    report = read_shipped(path)
    assert str(report.id) in path.name
    assert not re.search(r"(/\w+){3}", re.sub(r"https?://\S+", "", report.to_json()))
    if report.environment.backend == "cpu":
        expected = {
            op.name: cell_of(op, "", "forward").probe
            for op in RECORDS.values()
            if report.environment.framework in op.calls
        }
        found = {each.op: each.probe for each in report.results}
        assert found == dict.fromkeys(found, catalogue.REVISION) | expected, "run scripts/record-shipped.py"


def test_they_are_loaded_once_and_marked(shipped):
    before = shipped.get("/runs"), shipped.get("/notes")
    load_shipped(shipped.database)
    assert (shipped.get("/runs"), shipped.get("/notes")) == before
    assert shipped.ask()["evidence"][0]["source"] == "shipped"


@pytest.mark.parametrize(
    ("op", "dtype", "before", "after", "kind"),
    [
        ("layer_norm", "float16", "2.1.2", "2.4.1", "fix"),
        ("scaled_mm", "float8_e4m3fn", "2.4.1", "2.8.0", "fix"),
        ("masked.mean", "int32", "2.4.1", "2.8.0", "regression"),
        ("cast", "float8_e4m3fn", "2.8.0", "2.13.0", "behaviour"),
    ],
)
def test_known_changes_are_found(shipped, op, dtype, before, after, kind):
    items = shipped.get("/changes", op=op, dtype=dtype, framework="torch", device="cpu")["items"]
    assert (before, after, kind) in [(each["from"]["version"], each["to"]["version"], each["kind"]) for each in items]


def test_an_unmeasured_h100_gets_the_public_report_and_a_command(shipped):
    answer = shipped.ask("mul", "float8_e4m3fn", "h100")
    assert "https://github.com/pytorch/pytorch/pull/115757" in [hint["url"] for hint in answer["related"]]
    if not any("-h100_" in path.name for path in shipped_files()):
        assert answer["status"] == "unknown"
        assert answer["command"] == "dtypematrix probe --op mul --dtype float8_e4m3fn --device h100 --upload"
