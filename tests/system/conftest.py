import contextlib
import os
import subprocess

import httpx
import psutil
import pytest

from support import COMMAND, ROOT, eventually, free_port, run


class Site:
    """A server and workers, each a real process."""

    def __init__(self, folder):
        self.folder, self.port, self.processes = folder, free_port(), []
        self.env = {
            "DTYPEMATRIX_DATABASE_URL": f"sqlite:///{folder}/db",
            "DTYPEMATRIX_URL": f"http://127.0.0.1:{self.port}",
            "DTYPEMATRIX_LEASE_SECONDS": "3",
            "XDG_DATA_HOME": str(folder / "data"),
            "GATE_FOLDER": str(folder),
        }
        token = run("token", "create", "fleet", "--scope", "admin", env=self.env).stdout.strip()
        self.env["DTYPEMATRIX_TOKEN"] = token
        self.http = httpx.Client(
            base_url=self.env["DTYPEMATRIX_URL"], headers={"Authorization": f"Bearer {token}"}, timeout=70
        )

    def start(self, *arguments):
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                [*COMMAND, *map(str, arguments)], env=os.environ | self.env, stdout=log, stderr=log
            )
        self.processes.append(process)
        return process

    def serve(self):
        def is_up():
            with contextlib.suppress(httpx.TransportError):
                return self.http.get("/readyz").is_success

        self.server = self.start("serve", "--port", self.port)
        eventually(is_up)

    def worker(self, *arguments):
        options = ["--framework", "torch", "--device", "cpu", "--probes", ROOT / "tests/data/gated_ops.py"]
        return self.start("worker", *options, *arguments)

    def kill(self, process):
        """As a power cut would: with its runners."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for each in [process, *psutil.Process(process.pid).children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()

    def items(self, path):
        return self.http.get(path).json()["items"]

    def request(self, op, dtype="float32"):
        return self.http.post("/probes", json={"op": op, "dtype": dtype, "device": "cpu"}).json()["id"]

    def ended(self, job):
        return self.http.get(f"/probes/{job}", params={"wait": 60}).json()

    def calls(self):
        path = self.folder / "calls"
        return path.read_text().split() if path.exists() else []

    def wait_until_idle(self, count=1):
        eventually(lambda: [each["state"] for each in self.items("/workers")].count("idle") == count)


@pytest.fixture
def site(tmp_path):
    running = Site(tmp_path)
    running.serve()
    yield running
    for process in running.processes:
        if process.poll() is None:
            running.kill(process)
    running.http.close()
    log = (tmp_path / "log").read_text()
    print(log)
    assert "Traceback" not in log
    assert running.env["DTYPEMATRIX_TOKEN"] not in log
