import os
import re
import signal
import socket
import subprocess
import sys
import zipfile
from contextlib import contextmanager

import httpx
import psutil
import pytest

from support import COMMAND, ROOT, eventually, run


@contextmanager
def up(tmp_path, command=COMMAND, **env):
    log = tmp_path / "log"
    env = os.environ | {"DTYPEMATRIX_DATABASE_URL": f"sqlite:///{tmp_path}/new folder/up.db"} | env
    with (
        log.open("w") as file,
        subprocess.Popen([*command, "up", "--port", "0"], stdout=file, stderr=file, env=env, cwd=tmp_path) as process,
    ):
        try:
            yield process, eventually(lambda: re.search(r"http://127\S+/", log.read_text()))[0], log
        finally:
            process.terminate()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_the_middle_of_probing_stops_everything(tmp_path, number):
    with up(tmp_path) as (process, _, log):
        eventually(lambda: len(psutil.Process(process.pid).children(recursive=True)) >= 3)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert process.wait(20) == 0
    eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in family), 10)
    assert "Traceback" not in log.read_text()
    tokens = run("token", "list", env={"DTYPEMATRIX_DATABASE_URL": f"sqlite:///{tmp_path}/new folder/up.db"}).stdout
    assert ("revoked" in tokens, "active" in tokens) == (True, False)


@pytest.mark.parametrize("command", ["up", "serve"])
def test_a_taken_port_is_explained(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run(command, "--port", taken.getsockname()[1])
    assert (done.returncode, "Try another --port" in done.stderr) == (4, True)


def test_a_command_without_its_extra_prints_the_install_line():
    code = "import sys; sys.modules['fastapi'] = None; sys.argv[1:] = ['serve']; import dtypematrix.__main__"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'dtypematrix[server]'" in done.stderr


def test_up_from_a_built_wheel_answers_for_this_machine(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    with up(tmp_path, PYTHONPATH=str(tmp_path / "site")) as (_, url, log):
        eventually(lambda: "Dashboard" in log.read_text())

        def ask(op, device):
            return httpx.get(f"{url}support", params={"op": op, "dtype": "float8_e4m3fn", "device": device}).json()

        if "Probing torch on cpu" in log.read_text():
            assert (ask("mul", "cpu")["status"], ask("allclose", "cpu")["blocked_by"]) == ("partial", "mul")
        assert ask("mul", "tpu-v2")["status"] == "unknown"
        assert "float8_e4m3fn" in httpx.get(url).text
        assert httpx.get(f"{url}ui/static/style.css").status_code == 200
