"""A caveat's script fails by its own assertion, or by the crash."""

import re
import subprocess
import sys

from dtypematrix_worker.execution.targets import Target
from dtypematrix_worker.runner.variations.kinds import EAGER_KINDS, MIXED_KINDS
from dtypematrix_worker.suites.selection import select
from dtypematrix_worker.suites.sweep import Limits, sweep
from support import ROOT

# Between them, these cells of torch have a caveat of nearly every kind.
CELLS = {
    ("float16", "forward"): "cast,add,sum,layer_norm,soft_margin_loss,addbmm,softshrink,l1_loss,optim.adam,sdpa,"
    "masked.median",
    ("float16", "backward"): "corrcoef,conv2d",
    ("float32", "forward"): "gelu,norm",
    ("float64", "forward"): "polygamma.polygamma_n_0,hardswish",
    ("int8", "forward"): "gcd,fmod",
    ("int64", "forward"): "div,pad.constant",
}
# torch has no fault of these kinds on a CPU. test_broken_ops.py and test_catalogue_checker.py plant some.
WITHOUT_A_FAULT = {"other layouts", "in place", *MIXED_KINDS, "integers that wrap", "other threads"}


def test_the_script_of_each_kind_of_caveat_fails(warm_hosts, tmp_path):
    one_of_each = {}
    for (dtype, mode), ops in CELLS.items():
        report = sweep(Target(sys.executable, "torch"), select([ops], [dtype], [mode], full=True), Limits())
        for result in report.results:
            for caveat in result.caveats:
                kind = caveat.difference.kind if caveat.difference else caveat.status
                one_of_each.setdefault((caveat.name, kind), (result, caveat))
    names, kinds = map(set, zip(*one_of_each, strict=True))
    assert len(set(EAGER_KINDS) - WITHOUT_A_FAULT - names) <= 2  # Some depend on the processor.
    assert kinds >= {"value", "uneven value", "crash"}

    by_cell = {}
    for result, caveat in one_of_each.values():
        kept = by_cell.setdefault((result.op, result.dtype, result.mode), result.model_copy(update={"caveats": []}))
        kept.caveats.append(caveat)
    path = tmp_path / "report.json"
    path.write_text(report.model_copy(update={"results": list(by_cell.values())}).to_json())
    done = subprocess.run([sys.executable, ROOT / "benchmarks/caveat_scripts.py", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_guides_way_to_step_through_an_entry_works():
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs/contributing.md").read_text(), re.DOTALL)[1]
    assert "status='supported'" in subprocess.check_output([sys.executable, "-c", source], text=True)
