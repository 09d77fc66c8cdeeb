"""The database is replaced under a running server, and its ids come to mean other things."""

import sqlite3
from contextlib import closing

import pytest

from support import H100, eventually, report, result, run, serving

LOOKUP = "/support?op=mul&dtype=float16&device=cpu"
PATHS = [LOOKUP, "/matrix", "/snapshot", "/changes", "/environments", "/notes", "/history?op=mul&dtype=float16", "/"]


def replies(server):
    """Ask twice, so that the second replies come from whatever the server keeps in memory."""
    for _ in range(2):
        found = {path: server.http.get(path, headers={"Host": "example.org"}) for path in PATHS}
        server.app.state.quick.index.wait_until_built()
    return {path: (reply.status_code, reply.text, reply.headers.get("etag")) for path, reply in found.items()}


def check_against_a_new_server(server, status):
    with serving(server.database_url) as new:
        expected = replies(new)
        assert new.ask()["status"] == status
    eventually(lambda: replies(server)[LOOKUP] == expected[LOOKUP], 5)
    assert replies(server) == expected


def copy_sqlite(source, target):
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


@pytest.fixture
def back_up(server, request, tmp_path):
    """Back up by the database's own means, which tell the server nothing. Returns the function that restores."""
    url = server.database_url
    file = tmp_path / "backup"

    def with_sqlite():
        copy_sqlite(url.removeprefix("sqlite:///"), file)
        return lambda: copy_sqlite(file, url.removeprefix("sqlite:///"))

    def with_postgres():
        postgres = request.getfixturevalue("postgres")
        postgres.tool("pg_dump", url, "--format", "custom", "--file", file)
        return lambda: postgres.tool("pg_restore", url, "--clean", file)

    return with_sqlite if url.startswith("sqlite") else with_postgres


def test_an_import_that_holds_the_same_report_under_the_same_run_number(server, tmp_path):
    shared = report(result("supported"))
    with serving(f"sqlite:///{tmp_path}/other.db") as other:
        other.store(report(result("crash"), result(op="add"), on=H100), shared)
    server.store(report(result("supported"), on=H100), shared)
    replies(server)
    assert run("import", tmp_path / "other.db", "--replace", env=server.env).returncode == 0
    # The lookup may lag for a moment, and until then its old answer is right too.
    eventually(lambda: server.ask(device="h100")["status"] == "crash", 5)
    check_against_a_new_server(server, "supported")


def test_a_restore_and_then_another_upload(server, back_up):
    server.store(report(result("supported")))
    restore = back_up()
    server.store(report(result("crash"), day=2))
    replies(server)
    restore()
    server.store(report(result("incorrect"), day=3))
    check_against_a_new_server(server, "incorrect")


def test_a_restore_and_then_the_same_report_under_other_ids(server, back_up):
    restore = back_up()
    last = report(result("supported"))
    server.store(report(result("supported"), on=H100), last)
    replies(server)
    restore()
    server.store(report(result("crash"), on=H100), last)
    check_against_a_new_server(server, "supported")


def test_a_restore_and_then_another_change_that_adds_no_run(server, back_up):
    admin = server.token("admin")
    reports = [report(result("supported")), report(result("crash"), day=2)]
    server.store(*reports)
    restore = back_up()
    server.post(f"/runs/{reports[0]['id']}/retract", admin)
    replies(server)
    restore()
    server.post(f"/runs/{reports[1]['id']}/retract", admin)
    check_against_a_new_server(server, "supported")


def test_requests_that_come_while_a_restore_has_filled_only_some_tables(server):
    server.store(report(result("supported")))
    with server.database.write() as connection:
        connection.exec_driver_sql("CREATE TABLE not_yet AS SELECT * FROM transitions")
        connection.exec_driver_sql("DELETE FROM transitions")
    replies(server)
    with server.database.write() as connection:
        connection.exec_driver_sql("INSERT INTO transitions SELECT * FROM not_yet")
    check_against_a_new_server(server, "supported")
