"""Taking runs out of answers and history, and putting them back. Nothing is deleted."""

from collections import defaultdict
from datetime import UTC, datetime
from uuid import UUID

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, select, update

from dtypematrix.errors import BadName
from dtypematrix_server.runs.service import get_run
from dtypematrix_server.storage.revision import raise_revision
from dtypematrix_server.storage.tables import environments, runs
from dtypematrix_server.storage.transitions import update_transitions
from dtypematrix_server.tokens.service import list_tokens


class Affected(BaseModel):
    runs: list[str] = Field(description="The runs whose state this changed.")


def one_run(connection: Connection, run: UUID) -> ColumnElement[bool]:
    return runs.c.report_id == get_run(connection, run).id


def runs_of_token(connection: Connection, name: str) -> ColumnElement[bool]:
    """A revoked token counts too: revoking is the first thing to do about a bad one."""
    every = list_tokens(connection)
    if not (ids := [token.id for token in every if token.name.casefold() == name.strip().casefold()]):
        raise BadName(f"No token is named {name!r}.", dict.fromkeys(token.name for token in every))
    return runs.c.token_id.in_(ids)


def set_retracted(connection: Connection, which: ColumnElement[bool], retracted: bool) -> Affected:
    which = which & (runs.c.retracted_at.is_(None) if retracted else runs.c.retracted_at.is_not(None))
    query = select(runs.c.id, runs.c.report_id, environments.c.series_id).join_from(runs, environments)
    found = connection.execute(query.where(which).order_by(runs.c.id)).all()
    connection.execute(update(runs).where(which).values(retracted_at=datetime.now(UTC) if retracted else None))
    by_series = defaultdict(set)
    for run in found:
        by_series[run.series_id].add(run.id)
    for series_id, changed in by_series.items():
        update_transitions(connection, series_id, changed, {})
    raise_revision(connection)
    return Affected(runs=[run.report_id for run in found])
