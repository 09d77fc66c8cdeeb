"""Passing the signals that a command gets on to its program, each exactly once."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from dtypematrix.platforms import HAS_POSIX

_NAMES = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGWINCH")
_PASSED_ON = [each for each in signal.Signals if each.name in _NAMES]
# A signal to the whole process group, such as a terminal's Ctrl-C, has reached the program already. A handler cannot
# tell one, but another member of the group can. Given a signal's number, this answers 0 if it got that signal too.
_WITNESS = """
import os, signal
while asked := os.read(0, 1):
    if asked[0] in signal.sigpending():
        signal.sigwait(asked)
        asked = bytes(1)
    os.write(1, asked)
"""


def _start_a_witness() -> subprocess.Popen[bytes]:
    """It inherits the mask, so signals stay pending in it."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
    try:
        command = [sys.executable, "-I", "-S", "-c", _WITNESS]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def _outlasting_ctrl_c() -> Iterator[list[int]]:
    """A Windows console sends it to the program as well, so there is nothing to pass on."""
    received: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield received
    finally:
        signal.signal(signal.SIGINT, handler)


@contextmanager
def _passing_on(send: Callable[[int], None]) -> Iterator[list[int]]:
    received = []
    with _start_a_witness() as witness:

        def pass_on(number: int, _: FrameType | None) -> None:
            received.append(number)
            assert witness.stdin is not None
            assert witness.stdout is not None
            os.write(witness.stdin.fileno(), bytes([number]))
            (missed,) = os.read(witness.stdout.fileno(), 1)
            if missed:
                send(missed)

        # One that is ignored, as under nohup, stays so for the program too.
        heeded = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
        handlers = {number: signal.signal(number, pass_on) for number in heeded}
        try:
            yield received
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


def wait_passing_signals(process: subprocess.Popen[bytes]) -> tuple[int, list[int]]:
    """Return its exit status, and the signals that came meanwhile."""
    passing = _passing_on(process.send_signal) if HAS_POSIX else _outlasting_ctrl_c()
    with passing as received:
        # With a blocking wait, a signal that came just before it would not be handled until the program had ended.
        while (status := process.poll()) is None:
            time.sleep(0.02)
    return status, received
