"""Names as people type them, resolved to canonical ones.

Each kind has a `canonical_*` function for reports, which accepts a new name, and a `resolve_*` function for
questions, which raises `BadName` with choices for one that is neither built in nor among the `reported`.
"""
