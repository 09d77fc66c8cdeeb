import subprocess
import sys

from support import H100, report, result


def test_schemathesis_finds_no_server_error(server, database_url, tmp_path):
    server.store(report(result(), version="2.8.0"), report(result("crash")), report(result(), on=H100))
    options = ["--checks", "not_a_server_error", "--seed", "1", "--max-examples", "12"]
    options += ["--header", f"Authorization: Bearer {server.token('admin')}", "--suppress-health-check", "all"]
    # Both routes read a workload alike, and before they use the database.
    options += ["--exclude-path", "/replays"]
    if database_url.startswith("sqlite"):
        options += ["--phases", "fuzzing"]
    else:
        # PostgreSQL is the stricter about boundary values. Covering those of a workload would take 1,400 cases.
        options += ["--phases", "coverage,fuzzing", "--exclude-path", "/check"]
    # Long polls are left to end at once.
    (tmp_path / "schemathesis.toml").write_text("[parameters]\nwait = 0\n")
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
    done = subprocess.run(
        [*command, f"{server.url}/openapi.json", *options], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-6000:]
    assert 'status="5' not in server.http.get("/metrics").text
