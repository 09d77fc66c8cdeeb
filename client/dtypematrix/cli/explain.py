"""dtypematrix explain"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from dtypematrix.cli.offline import SnapshotFile, snapshot_from
from dtypematrix.cli.terminal import complain, out, plain
from dtypematrix.errors import BadInput, Unavailable
from dtypematrix.explain import MAX_BYTES, Explanation, Sighting, decode, explain, question_for, sightings
from dtypematrix.names.ops import catalogue_names
from dtypematrix.questions import Vocabulary


def _with_measurements(found: list[Sighting], path: Path | None) -> Explanation:
    """The log stays on this machine: the server is asked only for names."""
    snapshot = snapshot_from(path, op=["cast"], dtype=["bool"])
    cells = [question_for(each, snapshot.vocabulary) for each in found]
    if path is None and (named := [(op, dtype) for op, dtype in cells if op and dtype]):
        snapshot = snapshot_from(None, op=[op for op, _ in named], dtype=[dtype for _, dtype in named])
    return explain(found, snapshot.vocabulary, snapshot.measurements, snapshot.document.site)


def explain_log(
    file: Annotated[
        Path | None, typer.Argument(exists=True, dir_okay=False, allow_dash=True, help="Default: standard input.")
    ] = None,
    snapshot: SnapshotFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Find the op, dtype and backend in an error or a CI log, and say where that works. Exits 3 if there is none."""
    with file.open("rb") if file and str(file) != "-" else sys.stdin.buffer as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise BadInput(f"A log may have at most {MAX_BYTES >> 20} MiB. Pass its end: tail -c {MAX_BYTES} FILE")
    found, exit_code = sightings(decode(data)), 0
    try:
        explanation = _with_measurements(found, snapshot) if found else Explanation(items=[])
    except Unavailable as error:
        complain(str(error))
        explanation, exit_code = explain(found, Vocabulary(ops=catalogue_names()), lambda _: [], ""), 4
        for item in explanation.items:
            item.summary, item.url = "Where it works could not be asked.", None
    if as_json:
        print(explanation.model_dump_json(indent=2))
    for item in [] if as_json else explanation.items:
        cell = ", ".join(filter(None, [item.op, item.dtype, item.backend, item.framework, item.mode]))
        out.print(plain(f"line {item.line}: {item.message}", "bright_black"))
        out.print(plain(f"  {cell}", "bold"))
        out.print(plain("\n".join(f"  {line}" for line in (item.summary, item.url) if line)))
    if not found and not as_json:
        out.print("No missing kernel of torch, JAX or Paddle was found in that text.")
    raise typer.Exit(exit_code if found else 3)
