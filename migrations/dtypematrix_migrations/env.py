"""The server supplies the connection, inside a transaction that holds the write lock."""

from alembic import context

from dtypematrix_server.storage.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    transactional_ddl=True,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
