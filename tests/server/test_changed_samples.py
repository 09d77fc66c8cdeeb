"""A release whose catalogue has other samples of an op may show an old fault, or hide one. That is no change."""

import pytest

from support import report, result, run

SWEPT = result(op="cast", dtype="float32")
FORMS = ["2-D", "3-D"]
MORE_FORMS = [*FORMS, "4-D"]


def cell(forms, *wrong, probe="opinfo.7", prefix=""):
    cases = [{"name": prefix + name, "kind": "edge" if prefix else "ordinary"} for name in [*forms, "other forms"]]
    cases += [{"name": "real sizes", "kind": "edge"}]
    cases = [each | {"status": "incorrect" if each["name"] in wrong else "supported"} for each in cases]
    failed = [each for each in cases if each["status"] == "incorrect"]
    caveats = [each | {"severity": "serious"} for each in failed if each["kind"] == "edge"]
    return result("incorrect" if len(failed) > len(caveats) else "supported", cases=cases, caveats=caveats, probe=probe)


def core_cell(forms, *wrong):
    return cell(forms, *wrong, probe="6.1", prefix="OpInfo: ")


def store(site, *cells):
    site.store(*(report(SWEPT, each, version=f"2.{minor}.0") for minor, each in enumerate(cells, 1)))


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        (cell(FORMS), cell(FORMS, "real sizes"), "regression"),
        (cell(FORMS), cell(MORE_FORMS, "real sizes"), "probe_changed"),
        (cell(FORMS, "real sizes"), cell(MORE_FORMS), "probe_changed"),
        (cell(FORMS), cell(MORE_FORMS, "other forms"), "probe_changed"),
        (cell(FORMS), cell(MORE_FORMS, "3-D", "real sizes"), "regression"),
        (core_cell(FORMS), core_cell(MORE_FORMS, "real sizes"), "probe_changed"),
        # Another harness's cases are its own affair.
        (cell(FORMS, probe="1"), cell(MORE_FORMS, "real sizes", probe="1"), "regression"),
    ],
)
def test_only_a_case_with_the_same_inputs_can_blame_the_framework(lite, before, after, kind):
    store(lite, before, after)
    (change,) = lite.get("/changes")["items"]
    assert change["kind"] == kind
    assert ("has other samples" in (change["reason"] or "")) == (kind == "probe_changed")


@pytest.mark.parametrize(("wrong", "since"), [("3-D", "2.2.0"), ("4-D", None), ("other forms", None)])
def test_a_status_that_came_with_a_new_sample_has_no_since(lite, wrong, since):
    store(lite, cell(FORMS), cell(MORE_FORMS, wrong))
    answer = lite.ask("mul")
    assert (answer["status"], answer["since"], answer["measured_from"]) == ("incorrect", since, since)


@pytest.mark.parametrize(
    ("cells", "first_bad", "last_good"),
    [
        ([cell(FORMS), cell(MORE_FORMS, "real sizes")], "2.2.0", None),
        ([cell(FORMS), cell(FORMS, "real sizes"), cell(MORE_FORMS, "real sizes")], "2.2.0", "2.1.0"),
    ],
)
def test_a_fault_was_right_only_on_samples_that_show_it(lite, cells, first_bad, last_good):
    store(lite, *cells)
    (fault,) = lite.get("/faults")["items"]
    assert (fault["first_bad"], fault["last_good"]) == (first_bad, last_good)


@pytest.mark.parametrize(
    ("op", "older", "newer"), [("nll_loss", "2.14", "2.15"), ("group_norm", "2.13", "2.14"), ("ldexp", "2.10", "2.11")]
)
def test_shipped_faults_whose_scripts_fail_in_both_releases_are_no_serious_change(op, older, newer):
    sides = [f"torch@{each}/x86_64-avx512" for each in (older, newer)]
    printed = run("diff", *sides, "--op", op, "--dtype", "float16", "--json").stdout
    assert '"op"' in printed
    assert '"serious":true' not in printed.replace(" ", "")
