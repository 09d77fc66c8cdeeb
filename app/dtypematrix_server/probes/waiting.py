"""Long polls. They hold no thread and no database connection while they wait."""

import asyncio
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from fastapi import Request
from starlette.concurrency import run_in_threadpool

_Found = TypeVar("_Found")
_TICK_SECONDS = 0.02
# What another server process has done shows only in the database.
_LOOK_AGAIN_SECONDS = 0.5


class Bell:
    """Rung when this process changes the queue."""

    def __init__(self) -> None:
        self._rings = 0
        self._is_stopping = False

    def ring(self) -> None:
        self._rings += 1

    def stop_waiting_on_signals(self) -> None:
        """Call it once uvicorn has set its handlers. It would otherwise wait for every long poll to run out."""
        if threading.current_thread() is not threading.main_thread():
            return
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(previous := signal.getsignal(number)):

                def handler(number: int, frame: FrameType | None, then: Callable[..., object] = previous) -> None:
                    self._is_stopping = True
                    then(number, frame)

                signal.signal(number, handler)

    async def wait_for(
        self, look: Callable[[], _Found], is_final: Callable[[_Found], bool], seconds: float, request: Request
    ) -> _Found:
        deadline = time.monotonic() + seconds
        while True:
            rings, found = self._rings, await run_in_threadpool(look)
            if is_final(found) or time.monotonic() >= deadline:
                return found
            again = min(time.monotonic() + _LOOK_AGAIN_SECONDS, deadline)
            while self._rings == rings and time.monotonic() < again and not self._is_stopping:
                await asyncio.sleep(_TICK_SECONDS)
            if self._is_stopping or await request.is_disconnected():
                return found
