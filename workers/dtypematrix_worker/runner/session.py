"""One process's work on one device: it runs each job that it is sent, and says what happened."""

from __future__ import annotations

import os
import platform
import re
import signal
import sys
import warnings
from functools import lru_cache
from types import CodeType
from typing import Any, Callable

import numpy as np

from .channel import Channel, Message
from .frameworks.adapter import Adapter

_FALLBACK_WARNING = re.compile(r"fall(s|ing)? ?back.* CPU", re.IGNORECASE)
# The supervisor stops a hung job. This is for when the supervisor itself has been killed.
_GRACE_SECONDS = 30


@lru_cache(maxsize=4096)
def _compiled(source: str) -> CodeType:
    return compile(source, "<case>", "exec")


def error_reply(error: BaseException, stage: str) -> Message:
    message = f"{type(error).__name__}: {error}"
    return {"error": message, "types": [kind.__name__ for kind in type(error).__mro__], "stage": stage}


def fell_back(caught: list[warnings.WarningMessage]) -> str | None:
    return next((str(each.message) for each in caught if _FALLBACK_WARNING.search(str(each.message))), None)


class Session:
    def __init__(self, adapter: Adapter, channel: Channel) -> None:
        self._adapter = adapter
        self._channel = channel
        self._namespaces: dict[str, dict[str, Any]] = {}

    def serve(self) -> None:
        while True:
            request = self._channel.receive()
            for job in request["jobs"]:
                signal.alarm(int(request["timeout"]) + _GRACE_SECONDS)
                self._channel.send(self._attempt(job, request["trace"]))
                signal.alarm(0)

    def _attempt(self, job: Message, trace: bool) -> Message:
        stage = "setup"

        def enter(name: str) -> None:
            nonlocal stage
            stage = name
            if trace:
                self._channel.send({"entered": name})

        try:
            handler: Callable[[Message, Callable[[str], None]], Message] = getattr(self, "_" + job["do"])
            return handler(job, enter)
        except (Exception, SystemExit) as error:
            reply = error_reply(error, stage)
        if not self._adapter.is_alive():
            self._channel.send({**reply, "dead": True})
            os._exit(0)
        return reply

    def _list_devices(self, job: Message, enter: Callable[[str], None]) -> Message:
        return {"devices": self._adapter.accelerators()}

    def _open(self, job: Message, enter: Callable[[str], None]) -> Message:
        sys.path.extend(job["paths"])
        identity = self._adapter.open(job["backend"], job["index"])
        system = {"system": platform.system(), "python": platform.python_version(), "numpy": np.__version__}
        identity["details"] = {**system, **identity.get("details", {})}
        return {
            "identity": identity,
            "dtypes": [name for name in job["dtypes"] if self._adapter.has_dtype(name)],
        }

    def _case(self, job: Message, enter: Callable[[str], None]) -> Message:
        adapter, setup = self._adapter, job["setup"]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if setup not in self._namespaces:
                namespace = adapter.namespace()
                exec(_compiled(setup), namespace)
                self._namespaces[setup] = namespace
            namespace = dict(self._namespaces[setup])
            namespace.update({name: adapter.to_device(wire) for name, wire in job["tensors"].items()})
            exec(_compiled(job["prepare"]), namespace)
            adapter.synchronise()
            caught.clear()

            enter("call")
            fallback = adapter.execute(_compiled(job["call"]), namespace, job["mode"]) or fell_back(caught)
            result = namespace["result"]
            outputs = list(result) if isinstance(result, (tuple, list)) else [result]

            enter("read")
            if any(adapter.is_elsewhere(output) for output in outputs):
                fallback = "the result is not on the device"
            return {"outputs": [adapter.to_wire(output) for output in outputs], "fallback": fallback}

    def _catalogue(self, job: Message, enter: Callable[[str], None]) -> Message:
        return self._adapter.catalogue(job, enter)
