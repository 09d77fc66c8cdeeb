"""The core suite, edge cases included, against the time that importing torch takes."""

import sys

from measuring import DTYPEMATRIX, import_torch_seconds, measure, verdict

baseline, suite = import_torch_seconds(), measure(*DTYPEMATRIX, "probe")
print(f"import torch {baseline:.2f} s, core suite {suite.seconds:.1f} s")
met = [
    verdict("time, in imports of torch", suite.seconds / baseline, at_most=8),
    verdict("memory of all processes, GB", suite.total_bytes / 1e9, at_most=2),
]
sys.exit(not all(met))
