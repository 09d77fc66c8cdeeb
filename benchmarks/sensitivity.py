"""How many planted faults the full suite's value checks find, when each op's outputs are scaled a little."""

import warnings
from collections import Counter

import torch

from dtypematrix_worker.runner.opinfo.checking import Check
from dtypematrix_worker.runner.opinfo.evaluation import Call
from dtypematrix_worker.runner.opinfo.samples import chosen_samples


def main() -> None:
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    for dtype, factor in [(torch.float32, 1.001), (torch.float16, 1.1), (torch.bfloat16, 1.5)]:
        found: Counter[bool] = Counter()
        for info in op_db:
            verdicts = []
            for sample in (each for each in chosen_samples(info, torch.float64, False) if not each.edge):
                call = Call(info, sample, False)
                try:
                    outputs = call(sample.arguments(dtype))
                except Exception:
                    continue
                if any(each.dtype == dtype and each.layout == torch.strided and each.any() for each in outputs):
                    spoilt = [each * factor if each.dtype == dtype else each for each in outputs]
                    verdicts.append(bool(Check(call, dtype, spoilt, True).verdict().get("wrong")))
            if verdicts:
                found[any(verdicts)] += 1
        print(f"{dtype}, outputs x {factor}: found in {found[True]} of {found.total()} ops")


main()
