import glob
import os
import shutil
import subprocess
import tempfile
import uuid

import psycopg
import pytest
from hypothesis import settings

from support import free_port, missing, serving

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def _away_from_the_users_own_data(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("DTYPEMATRIX_") and "_TEST_" not in name]:
            patch.delenv(name)
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("DTYPEMATRIX_BUNDLED", "false")
        yield


@pytest.fixture(scope="session")
def postgres():
    """The address of a PostgreSQL server of our own."""
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if initdb is None:
        missing("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # It will not run as root.
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [os.path.join(os.path.dirname(initdb), program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")
        call("pg_ctl", "start", "-l", "log", "-o", f"-p {port} -k {folder} -h 127.0.0.1 -c fsync=off")
        yield f"postgresql://postgres@127.0.0.1:{port}"
        call("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/test.db"
    address, name = request.getfixturevalue("postgres"), f"test_{uuid.uuid4().hex}"
    with psycopg.connect(address, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{address}/{name}"


@pytest.fixture
def server(database_url):
    """An empty server, once on each database."""
    with serving(database_url) as running:
        yield running


@pytest.fixture
def lite(tmp_path):
    """An empty server on SQLite, for tests that are not about the database."""
    with serving(f"sqlite:///{tmp_path}/lite.db") as running:
        yield running


@pytest.fixture(scope="session")
def shipped(tmp_path_factory):
    """A server with the shipped measurements, which tests only read."""
    with serving(f"sqlite:///{tmp_path_factory.mktemp('shipped')}/db", bundled=True) as running:
        yield running
