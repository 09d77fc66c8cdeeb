"""Loading the shipped reports and notes into a database that lacks them."""

import lzma
from pathlib import Path

from pydantic import TypeAdapter
from sqlalchemy import select

from dtypematrix.notes import NoteContent
from dtypematrix.questions import Vocabulary
from dtypematrix.report import Report, parse_report
from dtypematrix_server.notes.service import add_note
from dtypematrix_server.storage.database import Database
from dtypematrix_server.storage.store import store
from dtypematrix_server.storage.tables import runs
from dtypematrix_server.storage.uploads import Upload

# Each file is named FRAMEWORK-VERSION-DEVICE_ID.json.xz, so that one that is stored already need not be opened.
REPORTS = Path(__file__).parent / "reports"
_NOTES = Path(__file__).parent / "notes.json"


def shipped_files() -> list[Path]:
    return sorted(REPORTS.glob("*.json.xz"))


def read_shipped(path: Path) -> Report:
    return parse_report(lzma.decompress(path.read_bytes()))


def upload_of(path: Path) -> Upload:
    """A test holds this to what an upload of the same file would store."""
    return Upload.of_trusted_json(lzma.decompress(path.read_bytes()))


def load_shipped(database: Database) -> None:
    with database.read() as connection:
        stored = set(connection.scalars(select(runs.c.report_id).filter_by(source="shipped")))
    for path in shipped_files():
        _, _, report_id = path.name.removesuffix(".json.xz").rpartition("_")
        if report_id not in stored:
            upload = upload_of(path)
            with database.write() as connection:
                store(connection, upload, None, "shipped")
    notes = TypeAdapter(list[NoteContent]).validate_json(_NOTES.read_bytes())
    with database.write() as connection:
        for note in notes:
            add_note(connection, Vocabulary(), note, "shipped")
