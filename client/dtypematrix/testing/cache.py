"""The cache on disk. Its locks make the processes of a test run share each fetch and each probe."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from dtypematrix import __version__
from dtypematrix.testing.current import RUN_VARIABLE, new_run_id

_RUNS_KEPT_SECONDS = 24 * 3600


def _name(key: object) -> str:
    return hashlib.sha256(repr((__version__, key)).encode()).hexdigest()[:32]


class Cache:
    def __init__(self) -> None:
        run = _name(os.environ.get(RUN_VARIABLE) or new_run_id())
        try:
            self._folder = user_cache_path("dtypematrix")
            (self._folder / "runs" / run).mkdir(parents=True, exist_ok=True)
        except OSError:  # A read-only home must not stop tests.
            self._folder = Path(tempfile.mkdtemp(prefix="dtypematrix-"))
            (self._folder / "runs" / run).mkdir(parents=True)
        self._run = self._folder / "runs" / run
        for other in self._run.parent.iterdir():
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - _RUNS_KEPT_SECONDS:
                    shutil.rmtree(other)

    def read(self, key: object) -> bytes | None:
        with suppress(OSError):
            return (self._folder / _name(key)).read_bytes()
        return None

    def write(self, key: object, data: bytes) -> None:
        with suppress(OSError):
            _write_whole(self._folder / _name(key), data)

    def once_per_run(self, key: object, compute: Callable[[], bytes]) -> bytes:
        path = self._run / _name(key)
        self._run.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if path.exists():
                return path.read_bytes()
            data = compute()
            with suppress(OSError):
                _write_whole(path, data)
            return data


def _write_whole(path: Path, data: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(data)
    os.replace(file.name, path)
