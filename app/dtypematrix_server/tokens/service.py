"""Creating, checking and revoking tokens."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from sqlalchemy import Connection, Select, insert, select, update

from dtypematrix.errors import BadInput
from dtypematrix.names.spelling import MAX_NAME_LENGTH
from dtypematrix_server.storage.tables import tokens

TokenScope = Literal["read", "upload", "probe", "admin"]


@dataclass(frozen=True)
class Token:
    id: int
    name: str
    scope: TokenScope
    created_at: datetime
    revoked_at: datetime | None

    def allows(self, scope: TokenScope) -> bool:
        return self.scope in (scope, "admin")


_TOKENS: Select = select(  # type: ignore[type-arg]
    tokens.c.id, tokens.c.name, tokens.c.scope, tokens.c.created_at, tokens.c.revoked_at
).order_by(tokens.c.id)


def _digest(secret: str) -> bytes:
    # 256 random bits cannot be guessed, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode()).digest()


def list_tokens(connection: Connection) -> list[Token]:
    return [Token(*row) for row in connection.execute(_TOKENS)]


def _active_named(connection: Connection, name: str) -> Token | None:
    active = (token for token in list_tokens(connection) if token.revoked_at is None)
    return next((token for token in active if token.name.casefold() == name.strip().casefold()), None)


def create_token(connection: Connection, name: str, scope: TokenScope) -> str:
    """The secret is returned this once. Only its hash is stored."""
    name = name.strip()
    if not name or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
        raise BadInput(f"A token's name is 1 to {MAX_NAME_LENGTH} printable characters.")
    if _active_named(connection, name):
        raise BadInput(f"A token named {name!r} is in use. Choose another name, or revoke that token.")
    secret = f"dtm_{secrets.token_urlsafe(32)}"
    row = {"name": name, "scope": scope, "digest": _digest(secret), "created_at": datetime.now(UTC)}
    connection.execute(insert(tokens).values(row))
    return secret


def revoke_token(connection: Connection, name: str) -> None:
    if not (token := _active_named(connection, name)):
        raise BadInput(f"No token named {name!r} is in use. See: dtypematrix token list")
    connection.execute(update(tokens).where(tokens.c.id == token.id).values(revoked_at=datetime.now(UTC)))


def authenticate(connection: Connection, secret: str) -> Token | None:
    query = _TOKENS.where(tokens.c.digest == _digest(secret), tokens.c.revoked_at.is_(None))
    row = connection.execute(query).first()
    return Token(*row) if row else None
