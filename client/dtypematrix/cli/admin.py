"""dtypematrix retract, restore and note. They need a token with the admin scope."""

from typing import Annotated
from uuid import UUID

import typer
from pydantic import ValidationError

from dtypematrix.cli.terminal import out, plain
from dtypematrix.client import Client
from dtypematrix.errors import BadInput
from dtypematrix.notes import NoteContent
from dtypematrix.report import field_errors, summarise
from dtypematrix.wording import counted

RunId = Annotated[UUID | None, typer.Argument(help="A run's id.")]
TokenName = Annotated[str | None, typer.Option(help="Every run that the token of this name uploaded.")]

note = typer.Typer(no_args_is_help=True, help="Link cells to public reports. Needs the admin scope.")


def _set_retracted(run: UUID | None, token: str | None, retracted: bool) -> None:
    if (run is None) == (token is None):
        raise BadInput("Give either a run's id or --token NAME.")
    with Client(timeout=120) as client:
        count = len(client.set_retracted(retracted, run=run, token=token))
    verb = "Retracted" if retracted else "Restored"
    out.print(f"{verb} {counted(count, 'run')}.")


def retract(run: RunId = None, token: TokenName = None) -> None:
    """Take runs out of answers and history. Nothing is deleted. Needs the admin scope."""
    _set_retracted(run, token, True)


def restore(run: RunId = None, token: TokenName = None) -> None:
    """Undo a retraction. Needs the admin scope."""
    _set_retracted(run, token, False)


@note.command("add")
def add(
    text: str,
    url: str,
    op: Annotated[list[str] | None, typer.Option(help="Repeatable. Default: every op.")] = None,
    dtype: Annotated[list[str] | None, typer.Option(help="Repeatable. Default: every dtype.")] = None,
    device: Annotated[str | None, typer.Option(help="Default: every device.")] = None,
    framework: Annotated[str | None, typer.Option(help="Default: every framework.")] = None,
) -> None:
    """Attach a note to a cell or a group of cells, and print its id."""
    try:
        content = NoteContent(text=text, url=url, ops=op or [], dtypes=dtype or [], device=device, framework=framework)
    except ValidationError as error:
        raise BadInput(summarise(field_errors(error.errors()))) from None
    with Client() as client:
        print(client.add_note(content).id)


@note.command("remove")
def remove(id: UUID) -> None:
    """Remove a note."""
    with Client() as client:
        client.remove_note(id)
    out.print(plain(f"Removed {id}."))
