"""benchmarks/catalogue_audit.py, on a report with planted claims."""

import json
import re
import subprocess
import sys

from support import ROOT, report, result

WITH_A_CRASHING_OP = """
import os, sys
import catalogue_audit

(entry,) = [each for each in catalogue_audit.op_db if each.name == "cos"]
entry.op = lambda x: os.abort() if x.dtype.itemsize == 2 else x.cos()
sys.exit(catalogue_audit.main())
"""


def test_it_lists_the_false_claims_and_outlives_a_crash(tmp_path):
    true_claims = [
        result("supported", "cos", "float32"),
        result("supported", "dropout", "float32"),
        result("unsupported", "cos", "float8_e5m2"),
        # These accept only an axis of length one, and a tensor whose values are never read.
        result("unsupported", "argmin", "uint16"),
        result("unsupported", "rand_like", "int8"),
        # It refuses only a fill value that the dtype cannot hold.
        result("supported", "new_full", "float8_e8m0fnu"),
    ]
    false_claims = [
        result("supported", "cos", "float16"),
        result("supported", "dropout", "float8_e4m3fn"),
        result("unsupported", "cdist", "float16"),
        result("unsupported", "isin", "uint16"),
    ]
    (tmp_path / "report.json").write_text(json.dumps(report(*true_claims, *false_claims)))
    command = [sys.executable, "-c", WITH_A_CRASHING_OP, tmp_path / "report.json"]
    done = subprocess.run(command, cwd=ROOT / "benchmarks", capture_output=True, text=True)
    assert done.returncode == 1
    assert re.findall(r"^(?:  )?[a-z].*", done.stdout, re.MULTILINE) == [
        "unsupported, and only shortcuts or views are accepted:",
        "  argmin: uint16",
        "  rand_like: int8",
        "supported, but a valid ordinary call is refused:",
        "  dropout: float8_e4m3fn",
        "unsupported, but an ordinary call is accepted and reaches a kernel:",
        "  cdist: float16",
        "  isin: uint16",
        "not audited, as its process crashed, hung or failed:",
        "  cos: float16",
    ], done.stderr
