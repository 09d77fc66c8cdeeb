"""What real programs do to an op, made from its ordinary calls with no knowledge of the op.

Each kind becomes one edge case of a cell, and may hold several calls. The op's reference says which are valid.
"""
