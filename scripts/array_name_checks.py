"""What one installed JAX or Paddle shows of the names that stand for our ops."""

import json
import subprocess
from collections.abc import Collection
from pathlib import Path
from typing import Any

from name_checks import COMPARED_DTYPES, Checks, meanings_of

from dtypematrix.names.op_lists import FULL_SUITE_RECORDS
from dtypematrix.names.recorded import recorded_ops
from dtypematrix.names.versions import public_version

_CALLER = Path(__file__).with_name("array_name_calls.py")
# The functions for the methods that records call.
_METHODS = {("jax", "cast"): "jnp.astype"}


def _read_in(python: str, framework: str, function: str, *arguments: Any) -> Any:
    request = json.dumps([framework, function, arguments])
    output = subprocess.check_output([python, "-W", "ignore", _CALLER], input=request, text=True)
    return json.loads(output.splitlines()[-1])


def check_arrays(framework: str, python: str, ops: Collection[str] = ()) -> Checks:
    version, names = _read_in(python, framework, "existing_names")
    meanings = meanings_of(names, ops)
    records = recorded_ops(framework)
    pairs = {}
    # A record that is no single function's call, as `x[index]` is not, leaves only its own name to go by.
    known: dict[str, list[str] | None] = {}
    for name, meaning in meanings.items():
        op = next(op for op in meaning.ops if op in records)
        if op in FULL_SUITE_RECORDS and name.rpartition(".")[2] == op:
            known[name] = []  # It has the record for its own, and takes arguments that no other function does.
        elif function := records[op].function or _METHODS.get((framework, op)):
            pairs[name] = function.replace("jnp.", "jax.numpy.")
        elif name.rpartition(".")[2] == op and ".lax." not in name:
            known[name] = []
    known |= _read_in(python, framework, "differing_dtypes", pairs, COMPARED_DTYPES)[1]
    return Checks(framework, public_version(version), {name: known.get(name) for name in meanings})
