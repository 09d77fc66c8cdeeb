"""Every caveat of a report has a script that fails here, by its own assertion or by a crash.

    caveat_scripts.py REPORT [--every N]

The report should be of this machine, and of the framework that this Python has.
"""

import argparse
import shlex
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

from endings import SECONDS, ending_of
from measuring import share

from dtypematrix.cli.upload import read_report
from dtypematrix.errors import DtypematrixError
from dtypematrix.reports.format import CaseResult, Result
from dtypematrix.reports.repeating import repro_command
from dtypematrix_worker.execution.attempts import CaseTrier
from dtypematrix_worker.execution.targets import Target, opened
from dtypematrix_worker.output.repro import script_on
from dtypematrix_worker.output.script import Reported
from dtypematrix_worker.runner.backends import CPU
from dtypematrix_worker.sources import catalogue
from dtypematrix_worker.suites.selection import select


def script_of(trier: CaseTrier, result: Result, caveat: CaseResult) -> str:
    """What the command on its page prints."""
    framework = trier.runner.host.framework
    words = shlex.split(repro_command(result.op, result.dtype, result.mode, framework, caveat, None))
    options = dict(zip(words[4::2], words[5::2], strict=True))
    reported = Reported.typed(*map(options.get, ("--failure", "--input-id", "--difference")))
    selection = select([result.op], [result.dtype], [result.mode], full=True)
    return script_on(trier, selection, caveat.name, framework, CPU, reported)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("report", type=Path)
    parser.add_argument("--every", type=int, default=1, help="Take every nth caveat.")
    options = parser.parse_args()
    report = read_report(options.report)
    framework = report.environment.framework
    import_module(framework)
    endings: Counter[bool] = Counter()
    caveats = [(result, each) for result in report.results for each in result.caveats]
    with opened(Target(sys.executable, framework), preload=catalogue.preload(now=framework == "torch")) as runner:
        for result, caveat in caveats[:: options.every]:
            try:
                ending = ending_of(script_of(CaseTrier(runner, SECONDS), result, caveat))
            except DtypematrixError as error:
                ending = f"has no script: {error}"
            shows_it = ending == ("crashed" if caveat.status == "crash" else "asserted")
            endings[shows_it] += 1
            if not shows_it:
                print(f"{result.op} {result.dtype} {result.mode}, {caveat.name}: {ending}", flush=True)
    return not share(f"Caveats of {framework} whose script shows the fault", endings[True], endings.total(), at_least=1)


if __name__ == "__main__":
    sys.exit(main())
