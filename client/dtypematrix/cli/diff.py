"""dtypematrix diff"""

import re
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from dtypematrix.changes import Cells, Change, Diff, diff
from dtypematrix.cli.terminal import STYLES, out, plain
from dtypematrix.cli.upload import read_report
from dtypematrix.client import Client
from dtypematrix.errors import BadInput
from dtypematrix.measurements import Measurement, Origin

_HEADINGS = ("change", "op", "dtype", "mode", "base", "head", "reason")


class Style(StrEnum):
    table = "table"
    json = "json"
    markdown = "markdown"


def _is_a_file(side: str) -> bool:
    return Path(side).exists() or side.lower().endswith((".json", ".xz"))


def _from_file(path: str) -> Cells:
    try:
        report = read_report(Path(path))
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    origin = Origin.of(report, "file")
    return {(each.op, each.dtype, each.mode): Measurement(origin, each) for each in report.results}


def _row(change: Change) -> list[str]:
    kind = change.kind + " (minor)" * change.minor + " (driver only)" * change.driver_only
    return [kind, change.op, change.dtype, change.mode, change.before.status, change.after.status, change.reason or ""]


def _summary(found: Diff) -> str:
    counts = ", ".join(f"{count} {kind}" for kind, count in found.counts.items()) or "no differences"
    alone = f"{found.only_in_base} only in the base, {found.only_in_head} only in the head"
    return f"{found.base} to {found.head}: {counts}. {found.compared} cells compared; {alone}."


def _markdown(found: Diff) -> Iterator[str]:
    def escaped(text: str) -> str:
        # As character references, neither Markdown nor a forge finds markup, links or mentions in them.
        return re.sub(
            r"[\\`*\[\]<>|&~#@$!]|(?<!\w)_|_(?!\w)|__|://",
            lambda m: "".join(f"&#{ord(c)};" for c in m[0]),
            " ".join(plain(text).plain.split()),
        )

    yield escaped(_summary(found))
    if found.items:
        yield f"\n| {' | '.join(_HEADINGS)} |\n{'|---' * len(_HEADINGS)}|"
        yield from (f"| {' | '.join(map(escaped, _row(change)))} |" for change in found.items)


def _print_table(found: Diff) -> None:
    table = Table(*_HEADINGS, box=None, pad_edge=False)
    for change in found.items:
        styles = ["bold red" * (change.kind == "regression"), "", "", ""]
        styles += [STYLES[change.before.status], STYLES[change.after.status], ""]
        table.add_row(*map(plain, _row(change), styles))
    for column in table.columns[:-1]:
        column.no_wrap = True
    if found.items:
        out.width = out.width if out.is_terminal else 240
        out.print(table, soft_wrap=False)
    out.print(plain(_summary(found)))


def compare_sides(
    base: Annotated[str, typer.Argument(help="A report file, or an environment like torch@2.8.0/cpu.")],
    head: Annotated[str, typer.Argument(help="Of the same sort as the base.")],
    style: Annotated[Style, typer.Option("--format", case_sensitive=False)] = Style.table,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
    ignore_minor: Annotated[bool, typer.Option("--ignore-minor", help="A new caveat alone does not exit 1.")] = False,
) -> None:
    """List the cells that differ between two environments or two report files. Exits 1 on a regression."""
    if _is_a_file(base) != _is_a_file(head):
        raise BadInput("Give two report files or two environments, not one of each. GET /runs/ID gives a run's report.")
    if _is_a_file(base):
        found = diff(base, _from_file(base), head, _from_file(head))
    else:
        with Client(timeout=120) as client:
            found = client.diff(base, head)
    if as_json or style is Style.json:
        print(found.model_dump_json(indent=2, by_alias=True))
    elif style is Style.markdown:
        print(*_markdown(found), sep="\n")
    else:
        _print_table(found)
    if any(each.kind == "regression" and not (each.minor and ignore_minor) for each in found.items):
        raise typer.Exit(1)
    if not found.compared:
        raise BadInput("The two sides have no measured cell in common, so nothing was compared.")
