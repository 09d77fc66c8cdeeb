"""dtypematrix upload"""

import lzma
from pathlib import Path
from typing import Annotated

import typer

from dtypematrix.cli import exits
from dtypematrix.cli.terminal import complain, out, plain
from dtypematrix.client import Client
from dtypematrix.errors import BadInput
from dtypematrix.report import MAX_BYTES, Report, parse_report
from dtypematrix.wording import counted


def read_report(path: Path, model: type[Report] = Report) -> Report:
    open_file = lzma.open if path.suffix == ".xz" else open
    try:
        with open_file(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise BadInput(f"Cannot read it: {getattr(error, 'strerror', error)}.") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"A report has at most {MAX_BYTES >> 20} MiB.")
    return parse_report(data, model)


def send(client: Client, report: Report) -> str:
    """Upload a report, and say what became of it."""
    verb = "stored" if client.upload(report) else "already stored"
    return f"{verb} as run {report.id} ({counted(len(report.results), 'result')})"


def upload(
    files: Annotated[list[Path], typer.Argument(help="Reports from `dtypematrix probe --out`.")],
) -> None:
    """Send reports to the server. Sending one twice changes nothing."""
    rejected = False
    with Client() as client:
        for path in files:
            try:
                out.print(plain(f"{path}: {send(client, read_report(path))}"))
            except BadInput as error:
                complain(f"{path}: {error}")
                rejected = True
    if rejected:
        raise typer.Exit(exits.BAD_INPUT)
