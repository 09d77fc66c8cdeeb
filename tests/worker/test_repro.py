import subprocess
import sys

import pytest

from dtypematrix.errors import BadName
from dtypematrix_worker.ops import CORE
from dtypematrix_worker.output.repro import Place, script_for
from dtypematrix_worker.sources.trials import planned_trials
from dtypematrix_worker.suites.selection import select
from probing import run_all, script_of_a_right_case, source_of
from support import run

pytestmark = pytest.mark.usefixtures("warm_hosts")


@pytest.mark.parametrize(
    ("framework", "op", "dtype", "mode", "case", "failure"),
    [
        ("torch", "mul", "float8_e4m3fn", "forward", "python scalar", "not implemented for 'Float8_e4m3fn'"),
        ("torch", "mul", "float16", "forward", "0-dim float32 first", "expected 512.0, got inf"),
        ("torch", "minimum", "float32", "forward", "signed zeros", "the same input gave"),
        ("torch", "div", "int32", "forward", "truncating, extremes", -8),
        ("torch", "nextafter", "float16", "compile", "1 towards 2", "expected 1.0009765625, got 1.0"),
        ("torch", "matrix_exp", "float16", "forward", "2-D", "got nan"),
        ("torch", "sin", "float8_e5m2", "forward", "2-D", "not implemented for 'Float8_e5m2'"),
        ("torch", "div", "complex64", "forward", "extremes", "expected 1+0j, got (nan+0j)"),
        ("torch", "layer_norm", "bfloat16", "backward", "real sizes", "AssertionError: expected"),
        ("jax", "nextafter", "float8_e4m3b11fnuz", "forward", "every pair", "expected 0.0, got nan"),
        ("paddle", "cast", "float8_e4m3fn", "forward", "non-finite", "expected nan, got 448.0"),
        ("paddle", "prod", "float32", "backward", "zeros among the factors", "expected 4.0, got nan"),
    ],
)
def test_a_script_is_short_and_shows_the_same_failure(tmp_path, framework, op, dtype, mode, case, failure):
    script = script_for(select([op], [dtype], [mode], full=True), case, Place(framework, device="cpu"))
    assert 5 < len(script.splitlines()) < 35
    assert "dtypematrix" not in script
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == failure if isinstance(failure, int) else failure in done.stderr, script + done.stderr


@pytest.mark.parametrize(("mode", "scripts"), [("forward", 500), ("backward", 180)])
def test_the_script_of_every_case_that_is_right_passes(measure, warm_hosts, tmp_path, mode, scripts):
    dtypes = ("bfloat16", "float8_e4m3fn", "complex64", "int8")
    ops = [each for each in CORE.values() if each.has("torch", mode)]
    for number, dtype in enumerate(dtypes):
        # Each op gets two of the dtypes.
        chosen = ops[number // 2 :: 2]
        results = measure("torch", "2.13.0", ",".join(each.name for each in chosen), dtype, mode)
        for op in chosen:
            right = {case.name for case in results[op.name, dtype].cases if case.status == "supported"}
            source = source_of(op, dtype, mode)
            for trial in planned_trials(op, dtype, "torch", mode):
                if trial.case.name in right:
                    script = script_of_a_right_case(source, trial.case.name)
                    (tmp_path / f"{op.name} {dtype} {trial.case.name}.py").write_text(script)
    assert len(list(tmp_path.iterdir())) >= scripts
    done = run_all(tmp_path)
    assert done.returncode == 0, done.stderr[-1500:]


@pytest.mark.parametrize(("dtype", "shows"), [("bfloat16", False), ("float32", False), ("float16", True)])
def test_a_script_under_autocast_shows_a_result_in_the_other_16_bit_dtype(dtype, shows):
    selection = select(["lstm"], ["bfloat16"], ["autocast"])
    script = script_for(selection, "in float32: sequence", Place("torch", device="cpu"))
    planted = script.replace("arguments)[0]", f"arguments)[0].to(torch.{dtype})")
    done = subprocess.run([sys.executable, "-c", planted], capture_output=True, text=True)
    assert (bool(done.returncode), "torch.float16" in done.stderr) == (shows, shows), done.stderr


def test_the_command_prints_the_script():
    printed = run("repro", "jnp.abs", "int32", "--case", "Vector", "--mode", "compile", "--device", "cpu").stdout
    assert printed == script_for(select(["abs"], ["int32"], ["compile"]), "vector", Place("jax", device="cpu"))


def test_a_mistyped_case_gets_choices():
    with pytest.raises(BadName) as error:
        script_for(select(["mul"], ["half"]), "transpose", Place("torch", device="cpu"))
    assert error.value.choices[0] == "transposed"
