"""Starts a check's runs by forking a process that has imported torch, which spares the tests two seconds a run."""

import atexit
import gc
import json
import os
import runpy
import subprocess
import sys
from contextlib import contextmanager

STARTUP = os.path.join(os.path.dirname(__file__), "../client/dtypematrix/workload/recorder/startup/sitecustomize.py")


@contextmanager
def forking_launcher(python=sys.executable, imports=("torch", "torch._dynamo")):
    """It stands for `runs.launch`, for commands of the form `python PROGRAM ARGUMENTS`."""
    pipe = subprocess.PIPE
    with subprocess.Popen([python, __file__, *imports], stdin=pipe, stdout=pipe, text=True) as server:

        def launch(command, variables, writable, output):
            print(json.dumps([command[1:], variables, os.getcwd()]), file=server.stdin, flush=True)
            return int(server.stdout.readline())

        yield launch


if __name__ == "__main__":
    for name in sys.argv[1:]:
        __import__(name)
    with open(STARTUP) as file:
        startup = compile(file.read(), STARTUP, "exec")
    # With no plan it starts nothing, and only loads what each run would load.
    names = {"__file__": STARTUP}
    exec(startup, names)
    for name in ("files", "watching"):
        names["_ours"](f"numerics.watcher.{name}")
    gc.freeze()
    for request in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        sys.argv, variables, folder = json.loads(request)
        os.dup2(2, 1)
        # It runs last, and spares taking torch down.
        atexit.register(lambda: os._exit(int(hasattr(sys, "last_value"))))
        os.chdir(folder)
        os.environ.update(variables)
        sys.modules["tempfile"].tempdir = None
        exec(startup, {"__file__": STARTUP})
        runpy.run_path(sys.argv[0], run_name="__main__")
        break
