"""The process that imports the framework, and then serves a session itself or forks one for each request.

Forking from here replaces a crashed session in milliseconds. The host that forks never touches a device.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import importlib.util
import os
import resource
import signal
import socket
import sys
import traceback

from .channel import Channel, Message
from .frameworks import ADAPTERS
from .frameworks.adapter import Adapter
from .identity import cpu_identity
from .session import Session


def _import_failure(kind: type[Adapter], error: BaseException) -> Message:
    failure: Message = {"error": f"{type(error).__name__}: {error}", "installed": False}
    if importlib.util.find_spec(kind.name) is not None:
        failure["installed"] = True
        with contextlib.suppress(Exception):
            failure.update(version=importlib.metadata.version(kind.distribution), cpu=cpu_identity())
    return failure


def _borrow(name: str, path: str) -> None:
    """Load a module from the agent's own install, if this interpreter has none."""
    if name not in sys.modules and importlib.util.find_spec(name) is None:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec and spec.loader:
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])


def _serve(adapter: Adapter, descriptor: int, log: int) -> None:
    os.dup2(log, 1)
    os.dup2(log, 2)
    try:
        with contextlib.suppress(EOFError, ConnectionError):
            Session(adapter, Channel(descriptor)).serve()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _end(pid: int) -> int:
    os.kill(pid, signal.SIGKILL)  # This leaves alone the exit status of one that has already died.
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def main(framework: str, forks: bool) -> None:
    # Standard input is the control socket. Move it aside, where no op can read from it.
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    channel = Channel(os.dup(control.fileno()))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    kind = ADAPTERS[framework]
    for name, value in kind.variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    try:
        adapter = kind()
    except Exception as error:
        channel.send(_import_failure(kind, error))
        return
    # An upgrade replaces these files.
    files = [getattr(sys.modules.get(name), "__file__", None) for name in (framework, framework + ".version", "jaxlib")]
    channel.send({"version": adapter.version(), "files": list(filter(None, files))})

    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = channel.receive()
            if "end" in request:
                channel.send({"exit": _end(request["end"])})
                continue
            descriptors = socket.recv_fds(control, 1, 2)[1]
            for name, path in request["preload"].get("lend", {}).items():
                _borrow(name, path)
            adapter.preload(request["preload"])
            pid = os.fork() if forks else 0
            if not pid:
                control.close()
                channel.close()
                _serve(adapter, *descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
            channel.send({"pid": pid})
    os.killpg(0, signal.SIGKILL)  # The supervisor is gone; so must its sessions be.
