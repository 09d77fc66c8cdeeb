import sys
import textwrap

import pytest

from dtypematrix.cli import main
from dtypematrix.numerics import runs
from dtypematrix.numerics.examining import examine
from dtypematrix.numerics.question import NumbersQuestion
from forking import forking_launcher

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


@pytest.fixture(scope="session")
def launch():
    with forking_launcher() as launcher:
        yield launcher


@pytest.fixture
def written(tmp_path, monkeypatch):
    """The path of a program with this body, in the working folder."""
    monkeypatch.chdir(tmp_path)

    def write(body):
        (tmp_path / "program.py").write_text(HEAD + textwrap.dedent(body))
        return tmp_path / "program.py"

    return write


@pytest.fixture
def command(monkeypatch, capsys):
    """The exit code and the output of `dtypematrix`, run in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["dtypematrix", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, capsys.readouterr()

    return run


@pytest.fixture
def checked(launch, monkeypatch):
    monkeypatch.setattr(runs, "launch", launch)

    def check(path, conversion, **options):
        return examine(NumbersQuestion([sys.executable, str(path)], conversion, **options), lambda _: None)

    return check
