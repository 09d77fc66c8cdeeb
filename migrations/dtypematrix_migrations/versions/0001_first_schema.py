"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _id() -> sa.Column[int]:
    return sa.Column("id", Id, primary_key=True)


def _texts(*names: str, nullable: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=nullable) for name in names]


def _digest(unique: bool = True) -> sa.Column[bytes]:
    return sa.Column("digest", sa.LargeBinary, nullable=False, unique=unique)


def _link(name: str, table: str, nullable: bool = False) -> sa.Column[int]:
    return sa.Column(name, Id, sa.ForeignKey(f"{table}.id"), nullable=nullable)


def upgrade() -> None:
    counters = [sa.Column(name, sa.BigInteger, nullable=False) for name in ("revision", "generation")]
    state = op.create_table("state", _id(), *counters)
    op.bulk_insert(state, [{"id": 1, "revision": 0, "generation": 0}])
    op.create_table(
        "tokens",
        _id(),
        *_texts("name", "scope"),
        _digest(),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("revoked_at", sa.DateTime),
    )
    op.create_table("series", _id(), _digest())
    op.create_table(
        "environments",
        _id(),
        _link("series_id", "series"),
        _digest(),
        *_texts("framework", "version", "backend", "device", "arch"),
        sa.Column("variant", sa.JSON, nullable=False),
    )
    op.create_table("cells", _id(), *_texts("op", "dtype", "mode"), sa.UniqueConstraint("op", "dtype", "mode"))
    op.create_table("results", _id(), _digest(), _link("cell_id", "cells"), *_texts("status", "body"))
    op.create_table(
        "runs",
        _id(),
        sa.Column("report_id", sa.Text, nullable=False, unique=True),
        _digest(unique=False),
        _link("environment_id", "environments"),
        _link("token_id", "tokens", nullable=True),
        *_texts("source", "device_name"),
        sa.Column("details", sa.JSON, nullable=False),
        sa.Column("finished_at", sa.DateTime, nullable=False),
        sa.Column("received_at", sa.DateTime, nullable=False),
        sa.Column("counts", sa.JSON, nullable=False),
        *(sa.Column(name, sa.LargeBinary, nullable=False) for name in ("manifest", "known_cells", "unknown_cells")),
        sa.Column("retracted_at", sa.DateTime),
    )
    op.create_index("ix_runs_environment_id_finished_at", "runs", ["environment_id", "finished_at"])
    op.create_table(
        "transitions",
        _link("cell_id", "cells"),
        _link("series_id", "series"),
        _link("run_id", "runs"),
        sa.Column("is_known", sa.Boolean, nullable=False),
        _link("result_id", "results"),
        sa.PrimaryKeyConstraint("cell_id", "series_id", "run_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_transitions_series_id_run_id", "transitions", ["series_id", "run_id"])
    op.create_table(
        "notes",
        sa.Column("id", sa.Text, primary_key=True),
        *_texts("source"),
        sa.Column("content", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("removed_at", sa.DateTime),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        *_texts("name", "state"),
        _link("token_id", "tokens"),
        sa.Column("environments", sa.JSON, nullable=False),
        sa.Column("last_contact", sa.DateTime, nullable=False),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        *_texts("state", "op", "dtype", "framework", "mode"),
        *_texts("device", "version", "case_name", "worker_id", "note", "run", nullable=True),
        sa.Column("pending_key", sa.Text, unique=True),
        _link("token_id", "tokens"),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("declined_by", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("deadline", sa.DateTime),
    )
    op.create_index("ix_jobs_deadline", "jobs", ["deadline"])
