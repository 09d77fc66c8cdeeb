"""How scripts end. As a program, it reads a JSON list of torch's scripts, and its last line lists their endings."""

import json
import os
import signal
import sys
from importlib import import_module

SECONDS = 30
_ASSERTED = 3


def ending_of(script: str) -> str:
    """A fork spares each script the import of its framework."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return {0: "passed", _ASSERTED: "asserted", 1: "raised"}.get(status, "crashed")
    signal.alarm(SECONDS)
    try:
        exec(script, {})
    except AssertionError:
        os._exit(_ASSERTED)
    except Exception as error:
        print(f"  {error!r}"[:200], flush=True)
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    import_module("torch")
    print(json.dumps([ending_of(each) for each in json.load(sys.stdin)]))
