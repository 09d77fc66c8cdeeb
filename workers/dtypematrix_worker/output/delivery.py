"""What `dtypematrix probe` does around a sweep: progress, the table, the file and the upload."""

import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from platformdirs import user_data_path
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from dtypematrix.cli import terminal
from dtypematrix.cli.upload import send
from dtypematrix.client import Client
from dtypematrix.errors import BadInput, DtypematrixError
from dtypematrix.names.spelling import clean
from dtypematrix.report import Report
from dtypematrix_worker.execution.supervisor import ImportFailed
from dtypematrix_worker.execution.targets import Target, find_targets
from dtypematrix_worker.output import table
from dtypematrix_worker.suites.selection import Selection
from dtypematrix_worker.suites.sweep import Limits, report_of_a_broken_install, sweep


def progress_bar() -> Progress:
    return Progress("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), console=terminal.err)


def _sweep_with_a_bar(target: Target, selection: Selection, limits: Limits) -> Report:
    with progress_bar() as bar:
        task = bar.add_task(f"Probing {target.framework} on {target.backend}", total=None)
        return sweep(target, selection, limits, lambda done, total: bar.update(task, completed=done, total=total))


def _reports(selection: Selection, framework: str, python: str | None, device: str, limits: Limits) -> Iterator[Report]:
    try:
        for target in find_targets(python, framework, device):
            yield _sweep_with_a_bar(target, selection, limits)
    except ImportFailed as error:
        # Without the framework we can name no accelerator, and without its version no environment.
        if error.failure.version is None or clean(device) not in ("auto", "cpu"):
            raise
        terminal.complain(f"{error}\nEvery cell is unknown.")
        yield report_of_a_broken_install(error, framework, selection)


def _upload(client: Client, report: Report, saved: Path | None) -> None:
    try:
        terminal.out.print(terminal.plain(f"Uploaded: {send(client, report)}"))
    except DtypematrixError:
        if saved is None:
            saved = user_data_path("dtypematrix", ensure_exists=True) / f"report-{report.id}.json"
            saved.write_text(report.to_json(), "utf-8")
        terminal.err.print(terminal.plain(f"The report is kept. Send it later with: dtypematrix upload {saved}"))
        raise


def probe_and_deliver(
    selection: Selection,
    framework: str | None,
    python: str | None,
    device: str,
    limits: Limits,
    out: Path | None,
    upload: bool,
) -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that the runners are stopped too.
    framework = selection.framework(framework)
    if out is not None and not (out.parent.is_dir() and os.access(out if out.exists() else out.parent, os.W_OK)):
        raise BadInput(f"Cannot write {out}: its folder must exist and be writable.")
    with Client() as client:
        if upload:
            client.require_token()
        for position, report in enumerate(_reports(selection, framework, python, device, limits)):
            # A host with several GPU models gives several reports.
            path = out
            if out is not None and position > 0:
                path = out.with_stem(f"{out.stem}-{report.environment.device.model}")
            if path is not None:
                path.write_text(report.to_json() + "\n", "utf-8")
            for line in table.lines(report, terminal.out.width if terminal.out.is_terminal else sys.maxsize):
                terminal.out.print(line)
            if path is not None:
                terminal.out.print(terminal.plain(f"Wrote {path}"))
            if upload:
                _upload(client, report, path)
