"""Ops that stop at a gate while a file called `closed` exists, or fail, and log each time that they run."""

from dtypematrix_worker import Case, Op, moderate
from dtypematrix_worker.runner.variations.kinds import KINDS

SETUP = """
import os, pathlib, time

def gated(name, x):
    folder = pathlib.Path(os.environ["GATE_FOLDER"])
    with (folder / "calls").open("a") as calls:
        print(name, file=calls)
    while name == "gate" and (folder / "closed").exists():
        time.sleep(0.05)
    if name == "hungry" and (folder / "no memory").exists():
        raise RuntimeError("CUDA out of memory. Tried to allocate 20.00 MiB")
    if name == "baffling":
        raise RuntimeError("it never works")
    time.sleep(0.3 if name == "slow" else 0)
    return x + x
"""

OPS = [
    Op(
        name,
        calls={"torch": f"gated({name!r}, x)"},
        setup=SETUP,
        cases=lambda fmt: [Case("vector", {"x": moderate(fmt, (3,))})],
        reference=lambda x: x + x,
        # One call for each cell, so that the log tells how often a cell was probed.
        without=KINDS,
    )
    for name in ("before", "gate", "after", "slow", "hungry", "baffling")
]
