"""Small programs with known faults. Each verdict is held to a plain run, and each fix is pasted in and run."""

import re
import textwrap

import pytest
import torch

from support import ROOT

PROGRAMS = ROOT / "tests/data/numbers"


def result_of(source):
    names = {}
    with torch.random.fork_rng():
        exec(source, names)
    return names["result"].detach().float()


def is_near_the_original(source, original):
    try:
        result = result_of(source)
    except RuntimeError:
        return False
    expected = result_of(original)
    return bool((result - expected).norm() <= 0.15 * expected.norm())


def with_a_diff(source, diff):
    for hunk in re.split(r"^@@.*\n", diff, flags=re.MULTILINE)[1:]:
        old, new = ("\n".join(each[1:] for each in hunk.split("\n") if each.startswith(sign)) for sign in "-+")
        assert source.count(old) == 1
        source = source.replace(old, new)
    return source


def converted(source, conversion, pastes=()):
    """As a user would edit it: as a fix says, which is all that it needs, or else only for the dtype."""
    dtype = f"torch.{conversion.removeprefix('autocast-')}"
    if pastes:
        code = {each.place: each.code for each in pastes}
    elif conversion.startswith("autocast-"):
        code = {"forward": f'with torch.autocast("cpu", dtype={dtype}):'}
    else:
        code = {"model": f"model.to({dtype})"}
    if "file" in code:
        source = with_a_diff(source, code["file"])
    if "forward" in code:
        under = lambda line: textwrap.indent(f"{code['forward']}\n    {line[2]}", line[1])  # noqa: E731
        source, count = re.subn(r"^( *)(.*# forward.*)$", under, source, flags=re.MULTILINE)
        assert count == 1
    elif not pastes or any("Convert the floats" in each.instruction for each in pastes):
        source = source.replace("torch.float32  # of the inputs", dtype)
    source = source.replace("loss.backward()", code.get("backward", "loss.backward()"))
    source = source.replace("# the model is made", code.get("model", ""))
    return source.replace("# the optimiser is made", code.get("optimiser", ""))


@pytest.mark.parametrize(
    ("name", "conversion", "cause", "op", "module", "fix"),
    [
        ("adam", "float16", "constant rounds away", "add", "", "float32 copies"),
        ("encoder_layer", "float16", "constant rounds away", "add", "", "float32 copies"),
        ("lora", "float16", "constant rounds away", "add", "", "float32 copies"),
        ("steep_gradients", "float16", "constant rounds away", "add", "", "eps"),
        ("rms_norm", "float16", "overflow", "pow", "", "compute line 12 "),
        ("lstm", "bfloat16", "error", "lstm", "lstm", "cast h0 and c0"),
        ("rotary", "bfloat16", "lost digits", "mul", "1", "keep module 1 in"),
        ("gemma_norm", "bfloat16", "lost digits", "add", "1", "keep module 1 in"),
        ("opt_mask", "float16", "overflow", "add", "", "compute lines 19 to 20"),
        ("t5", "float16", "overflow", "addmm", "1.wo", "keep *.wo"),
        ("t5", "autocast-float16", "overflow", "addmm", "1.wo", "keep *.wo in"),
        ("query_key", "float16", "overflow", "mm", "", "compute lines 21 to 22"),
        ("query_key", "autocast-float16", "overflow", "mm", "", "compute line 21 "),
        ("running_sum", "bfloat16", "stalled sum", "add", "2", "keep module 2 in"),
        ("small_updates", "bfloat16", "update too small", "addcdiv", "", "float32 copies"),
        ("by_hand", "bfloat16", "update too small", "sub", "", "use autocast"),
        ("small_gradients", "autocast-float16", "underflow", "_to_copy", "", "scale the loss"),
        ("small_gradients", "float16", "underflow", "mse_loss_backward", "", "use autocast and scale the loss"),
    ],
)
def test_a_fault_is_found_at_its_line_and_its_fix_passes_when_pasted(checked, name, conversion, cause, op, module, fix):
    path = PROGRAMS / f"{name}.py"
    source = path.read_text()
    assert not is_near_the_original(converted(source, conversion), source)

    check = checked(path, conversion)
    numbers = check.numbers
    assert (check.supported, numbers.verdict) == (False, "does not run" if cause == "error" else "breaks")
    site = numbers.fault.site
    assert (numbers.fault.cause, site.op, site.module) == (cause, op, module)
    assert source.splitlines()[int(site.where.partition(":")[2]) - 1].endswith("at fault")
    assert not any("does not repeat" in each for each in numbers.notes)
    assert fix in numbers.fix.summary
    assert is_near_the_original(converted(source, conversion, numbers.fix.pastes), source)


@pytest.mark.parametrize(
    ("name", "conversion"),
    [
        ("encoder_layer", "bfloat16"),
        ("encoder_layer", "autocast-float16"),
        ("lora", "bfloat16"),
        ("t5", "bfloat16"),
        ("small_updates", "autocast-bfloat16"),
    ],
)
def test_a_healthy_program_raises_no_alarm(checked, name, conversion):
    source = (PROGRAMS / f"{name}.py").read_text()
    assert is_near_the_original(converted(source, conversion), source)
    check = checked(PROGRAMS / f"{name}.py", conversion)
    assert (check.numbers.verdict, check.items, check.numbers.runs) == ("holds", [], 3)


def test_the_stated_error_is_that_of_a_plain_run(checked):
    source = (PROGRAMS / "rotary.py").read_text()
    expected = result_of(source)
    error = float((result_of(converted(source, "float16")) - expected).norm() / expected.norm())
    loose = checked(PROGRAMS / "rotary.py", "float16", tolerance=1.2 * error).numbers
    tight = checked(PROGRAMS / "rotary.py", "float16", tolerance=0.8 * error, wants_a_fix=False).numbers
    assert loose.deviations[0].error == pytest.approx(error, rel=0.08)
    assert (loose.verdict, tight.verdict, tight.failed_fixes) == ("holds", "breaks", None)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_masks_and_random_draws_are_no_fault(checked, dtype):
    (deviation,) = checked(PROGRAMS / "masks.py", dtype).numbers.deviations
    assert (deviation.nonfinite, 0 < deviation.error < 0.01) == (0, True)
