"""How many public reports of a fault the probes flag. It needs `make environments`.

In public_faults.csv, `case` names the case that shows the reported fault, or is `refused` for a refusal. It is empty if
none does: other bad news in the same cell does not count. With --all, each cell's bad news is printed, to label from.
`at_first_count` says whether it was flagged before anyone who wrote the probes had read these reports. Only that count
tells how the probes would fare on the next report.
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

from measuring import verdict

from dtypematrix.reports.format import CaseResult, Result
from dtypematrix_worker.execution.targets import Target
from dtypematrix_worker.suites.selection import select
from dtypematrix_worker.suites.sweep import Limits, sweep

_ENVIRONMENTS = Path(__file__).parents[1] / ".envs"


def probed(row: dict[str, str]) -> Result:
    installed = _ENVIRONMENTS / f"{row['framework']}-{row['version']}/bin/python"
    target = Target(str(installed) if installed.exists() else sys.executable, row["framework"])
    report = sweep(target, select([row["op"]], [row["dtype"]], [row["mode"]], full=True), Limits())
    assert report.environment.version.startswith(row["version"])
    return report.results[0]


def bad_news(result: Result) -> Iterator[CaseResult]:
    yield from result.caveats
    yield from (each for each in result.cases if each.status == "unsupported")
    yield from (each for each in result.cases if each.kind == "ordinary" and each.status in ("incorrect", "crash"))


def is_flagged(row: dict[str, str]) -> bool:
    result = probed(row)
    names = {each.name for each in bad_news(result)} | ({"refused"} if result.status == "unsupported" else set())
    print("flagged" if row["case"] in names else "missed ", row["url"], row["op"], result.status, flush=True)
    for each in bad_news(result) if "--all" in sys.argv else ():
        print(f"    {each.name}: {each.reason} | {each.input}")
    return row["case"] in names


with Path(__file__).with_suffix(".csv").open(newline="", encoding="utf-8") as file:
    rows = list(csv.DictReader(file))
flagged = [row for row in rows if is_flagged(row)]
at_first = [row for row in flagged if row["at_first_count"] == "yes"]
print(f"{len(flagged)} of {len(rows)} are flagged, and {len(at_first)} of them were at the first count.")
sys.exit(not verdict("share missed at the first count", 1 - len(at_first) / len(rows), at_most=0.3))
