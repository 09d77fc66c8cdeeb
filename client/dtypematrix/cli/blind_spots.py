"""dtypematrix blind-spots"""

import json
from pathlib import Path
from typing import Annotated

import typer

from dtypematrix.answers import standings
from dtypematrix.blind_spots import blind_spots
from dtypematrix.cli.offline import SnapshotFile, snapshot_from
from dtypematrix.cli.terminal import err, out, plain
from dtypematrix.errors import BadName, Unavailable
from dtypematrix.questions import Question, Scope
from dtypematrix.statuses import MEANINGS
from dtypematrix.testing.reasons import parse_reason


def _where_it_would_run(reason: str, path: Path | None) -> list[str] | None:
    """None unless the skip is one of ours and there is a source to ask."""
    if (cell := parse_reason(reason)) is None:
        return None
    question = Question(cell["op"], cell["dtype"], Scope(cell["framework"], mode=cell["mode"]))  # type: ignore[arg-type]
    try:
        measurements = snapshot_from(path, op=[question.op], dtype=[question.dtype]).measurements(question)
    except BadName:
        return []
    return [
        f"{each.device} ({question.scope.framework} {each.version}, {each.status})"
        for each in standings(measurements, question.scope)
        if MEANINGS[each.status].action != "skip" and each.status != "varies"
    ]


def find_blind_spots(
    files: Annotated[list[Path], typer.Argument(metavar="JUNIT.xml...", help="From all of a project's machines.")],
    fail: Annotated[bool, typer.Option("--fail", help="Exit 1 if any test ran nowhere.")] = False,
    snapshot: SnapshotFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the tests that ran on no machine, grouped by why they were skipped."""
    by_reason, total = blind_spots(files)
    places: dict[str, list[str] | None] = dict.fromkeys(by_reason)
    try:
        places |= {reason: _where_it_would_run(reason, snapshot) for reason in by_reason}
    except Unavailable as error:
        err.print(plain(f"Where the skipped tests would run could not be asked. {error}"))
    count = len({test for tests in by_reason.values() for test in tests})
    if as_json:
        groups = [{"reason": r, "tests": tests, "would_run_on": places[r]} for r, tests in by_reason.items()]
        print(json.dumps({"tests": total, "never_ran": count, "groups": groups}, indent=2))
    else:
        for reason, tests in by_reason.items():
            out.print(plain(f"{reason} ({len(tests)})", "bold"))
            if (found := places[reason]) is not None:
                out.print(plain(f"  would run on: {', '.join(found) or 'no measured device'}", "green" * bool(found)))
            out.print(plain("".join(f"  {test}\n" for test in tests)))
        out.print(f"{count} of {total} tests ran on no machine.")
    raise typer.Exit(int(fail and count > 0))
