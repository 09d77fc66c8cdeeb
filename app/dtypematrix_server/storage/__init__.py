"""The database, and what is held of it in memory. Nothing here knows of HTTP."""
