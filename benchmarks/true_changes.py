"""A shipped regression or fix is real: its script, if it has one, fails in the worse release and not in the other.

    true_changes.py PYTHON...

Each Python has one of the shipped releases of torch, and expecttest. The machine should have the processor that
`--device` names.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from measuring import share

from dtypematrix.answering.measurements import Measurement, Origin
from dtypematrix.history.changes import changes_in
from dtypematrix.names.versions import public_version
from dtypematrix.reports.format import Result
from dtypematrix.shipped.index import Cell, ShippedIndex

_FAILURES = ("asserted", "crashed")


class Claim(NamedTuple):
    name: str
    script: str
    worse: str
    better: str
    is_refused_in_the_better: bool


def measurements_on(model: str) -> Iterator[list[Measurement]]:
    """A list for each cell that has a script in some release."""
    index = ShippedIndex()
    origins = [Origin.of(each, "shipped") for each in index.headers]
    wanted = {number for number, each in enumerate(origins) if (each.framework, each.device.model) == ("torch", model)}
    for op in sorted(index.ops):
        results = list(index.results_of(op))
        scripted = {each.cell for each in results if b'"reproducer":' in each.body}
        by_cell: dict[Cell, list[Measurement]] = defaultdict(list)
        for each in results:
            if each.cell in scripted:
                result = Result.from_stored(each.body.decode())
                by_cell[each.cell] += [Measurement(origins[number], result) for number in each.reports & wanted]
        yield from by_cell.values()


def claims_in(measurements: list[Measurement]) -> Iterator[Claim]:
    results = {each.origin.run: each.result for each in measurements}
    for change in changes_in(measurements):
        if change.kind not in ("regression", "fix"):
            continue
        worse, better = (change.after, change.before) if change.worse == "to" else (change.before, change.after)
        result = results[worse.run]
        # A case whose error only shrank or grew fails on both sides.
        names = set(change.cases) - {each.name for each in results[better.run].caveats}
        cases = (each for each in [*result.caveats, *result.cases] if each.name in names)
        if reproducer := next((each.reproducer for each in cases if each.reproducer), None):
            name = f"{change.kind} in {change.after.version}: {change.op} {change.dtype} {change.mode}"
            yield Claim(name, reproducer.script, worse.version, better.version, better.status == "unsupported")


def version_in(python: str) -> str:
    asking = "from importlib.metadata import version; print(version('torch'))"
    return str(public_version(subprocess.check_output([python, "-c", asking], text=True).strip()))


def endings_in(python: str, scripts: list[str]) -> dict[str, str]:
    command = [python, str(Path(__file__).with_name("endings.py"))]
    printed = subprocess.check_output(command, input=json.dumps(scripts), text=True)
    return dict(zip(scripts, json.loads(printed.splitlines()[-1]), strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pythons", nargs="+")
    parser.add_argument("--device", default="x86_64-avx512")
    options = parser.parse_args()
    pythons = {version_in(each): each for each in options.pythons}
    every_claim = (each for cell in measurements_on(options.device) for each in claims_in(cell))
    claims = [each for each in every_claim if {each.worse, each.better} <= pythons.keys()]
    endings = {
        version: endings_in(python, [each.script for each in claims if version in (each.worse, each.better)])
        for version, python in pythons.items()
    }
    true = 0
    for claim in claims:
        in_worse, in_better = endings[claim.worse][claim.script], endings[claim.better][claim.script]
        if in_worse in _FAILURES and (in_better != in_worse or claim.is_refused_in_the_better):
            true += 1
        else:
            print(f"{claim.name}: {in_worse} in {claim.worse}, and {in_better} in {claim.better}")
    name = f"Regressions and fixes in {len(pythons)} releases that their scripts confirm"
    return not share(name, true, len(claims), at_least=1)


if __name__ == "__main__":
    sys.exit(main())
