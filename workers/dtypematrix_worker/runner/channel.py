"""Messages between the supervisor and its own child processes, over Unix sockets."""

from __future__ import annotations

import pickle
from multiprocessing.connection import Connection
from typing import Any

Message = dict[str, Any]

# Both ends may be different Pythons with different NumPys, so messages hold built-in types only.
_PROTOCOL = 4


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._connection = Connection(descriptor)

    def fileno(self) -> int:
        return self._connection.fileno()

    def send(self, message: Message) -> None:
        self._connection.send_bytes(pickle.dumps(message, _PROTOCOL))

    def receive(self, timeout: float | None = None) -> Message:
        """Raises EOFError or ConnectionError if the other end is gone, and TimeoutError if it is silent."""
        if timeout is not None and not self._connection.poll(timeout):
            raise TimeoutError
        message: Message = pickle.loads(self._connection.recv_bytes())
        return message

    def close(self) -> None:
        self._connection.close()
