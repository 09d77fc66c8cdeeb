"""What a check says of programs that are awkward in other ways than their numbers."""

import pytest

from dtypematrix.errors import BadInput

TRAINING = """
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(10**9):
        model(torch.randn(4, 4)).float().pow(2).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
"""


def module_with(expression):
    return f"""
    class Model(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            return {expression}
    model = Model(4, 4)
    """


def test_an_endless_program_is_stopped_and_a_compiled_one_runs_eagerly(checked, written):
    program = written(
        "    unused = nn.Conv1d(1, 1, 1)\n    model = torch.compile(nn.Linear(4, 4), fullgraph=True)" + TRAINING
    )
    numbers = checked(program, "bfloat16", steps=2).numbers
    assert (numbers.verdict, numbers.steps) == ("holds", 2)
    assert {each.what for each in numbers.deviations} == {"outputs", "loss", "gradients", "weights", "updates"}
    assert ("run eagerly" in numbers.notes[0], "before it called Conv1d" in numbers.notes[1]) == (True, True)
    assert [(each.run, each.weight_bytes) for each in numbers.costs] == [("as written", 80), ("bfloat16", 40)]


def test_training_that_follows_an_evaluation_is_reached(checked, written):
    program = written("""
    model = nn.Embedding(5, 4)
    for _ in range(20):
        model(torch.arange(3))
    optimizer = torch.optim.Adam(model.parameters())
    while True:
        model(torch.arange(3)).sum().backward()
        optimizer.step()
    """)
    numbers = checked(program, "float16", wants_a_fix=False).numbers
    assert (numbers.verdict, numbers.steps, numbers.fault.cause) == ("breaks", 22, "constant rounds away")


@pytest.mark.parametrize(
    ("steps", "ending", "verdict", "steps_run"),
    [(10, "decoder(x)", "breaks", 10), (10, "1 / 0", "unknown", 3), (10, "", "holds", 3), (10**9, "", "unknown", 3)],
)
def test_a_model_that_is_called_after_a_loop_is_not_taken_to_hold(checked, written, steps, ending, verdict, steps_run):
    program = written(f"""
    sampler, decoder = nn.Linear(4, 4), nn.Linear(4, 4)
    decoder.weight.data *= 1e7
    for _ in range({steps}):
        x = sampler(torch.ones(4))
    {ending}
    """)
    numbers = checked(program, "float16", wants_a_fix=False).numbers
    assert (numbers.verdict, numbers.steps) == (verdict, steps_run)
    assert verdict != "unknown" or "before it called Linear" in numbers.doubt


def test_on_the_way_to_another_model_only_nan_counts(checked, written):
    body = module_with("y * (1.1 if step == 5 and y.dtype == torch.half else 1)")
    program = written(body + "for step in range(6): model(torch.ones(4))\n    nn.Linear(4, 4)(torch.ones(4))")
    numbers = checked(program, "float16").numbers
    assert (numbers.verdict, numbers.steps, numbers.deviations[-1].limit) == ("holds", 6, 0.02)
    assert checked(program, "float16", steps=6, wants_a_fix=False).numbers.verdict == "breaks"


def test_outputs_may_drift_with_the_updates_of_healthy_training(checked, written):
    """Adam makes a whole update of a gradient near 0, so rounding turns some of them round."""
    program = written("""
    model = nn.Linear(1, 1000)
    nn.init.ones_(model.weight)
    model.bias.data = -model.weight.data[:, 0]
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(3):
        y = model(torch.ones(1))
        slopes = torch.ones(1000)
        slopes[:20] = 1e3 * (torch.tensor(1.0007).to(y.dtype).float() - 1.0008)
        (1 + (y.float() * slopes).mean()).backward()
        optimizer.step()
    """)
    numbers = checked(program, "autocast-float16").numbers
    assert max(each.error for each in numbers.deviations if each.what == "outputs") > 0.2
    assert numbers.verdict == "holds"
    assert checked(program, "autocast-float16", tolerance=0.02, wants_a_fix=False).numbers.verdict == "breaks"


def test_gradients_that_change_no_weight_do_not_loosen_the_limits(checked, written):
    body = module_with("y * (1 + 0.05 * step * (y.dtype == torch.half))")
    program = written(body + "for step in range(2): model(torch.ones(4)).sum().backward()")
    numbers = checked(program, "float16", wants_a_fix=False).numbers
    assert (numbers.verdict, numbers.notes) == ("breaks", ["It changes no weight."])


def test_a_run_that_fails_once_its_numbers_break_has_no_time(checked, written):
    program = written("model = nn.Linear(4, 4)\nassert model(torch.ones(4) * 1e6).isfinite().all()")
    numbers = checked(program, "float16", wants_a_fix=False).numbers
    assert ([each.run for each in numbers.costs], "fails at program.py:5" in numbers.notes[0]) == (["as written"], True)


def test_a_relu_is_not_blamed_for_the_rounding_before_it(checked, written):
    program = written("""
    class Model(nn.Linear):
        def forward(self, x):
            y = super().forward(x).relu()
            for step in range(150):
                y = y * (1 + step / 1000)
            return y
    model = Model(64, 64)
    model.bias.data -= 0.6
    model(torch.randn(64, 64))
    """)
    fault = checked(program, "bfloat16", tolerance=0.014, wants_a_fix=False).numbers.fault
    assert (fault.cause, fault.site.op) == ("rounding adds up", "addmm")


def test_the_time_of_a_step_is_the_programs_own(checked, written):
    slow_if_narrow = "(__import__('time').sleep(0.2 * (y.dtype == torch.half)), y)[1]"
    as_written, converted = checked(written(module_with(slow_if_narrow) + TRAINING), "float16", steps=2).numbers.costs
    assert converted.seconds >= 0.2 > as_written.seconds


def test_a_missing_kernel_blocks_and_the_run_goes_on_but_one_with_a_fallback_does_not(checked, written):
    program = written(
        """
    def inverse(y):
        try:
            return torch.linalg.inv(y)
        except RuntimeError:
            return torch.linalg.inv(y.float()).to(y.dtype)
    """
        + module_with("inverse(torch.special.log_ndtr(y) + 9 * torch.eye(4, dtype=y.dtype))")
        + "model(torch.randn(4, 4))"
    )
    check = checked(program, "float16")
    assert [(each.op, each.status) for each in check.items] == [("special.log_ndtr", "unsupported")]
    assert (check.numbers.verdict, check.numbers.deviations[0].error < 0.01) == ("does not run", True)
    assert "compute line" in check.numbers.fix.summary


def test_a_branch_that_only_the_new_dtype_takes_is_taken(checked, written):
    program = written(module_with("y * 2 if y.dtype == torch.half else y") + "model(torch.ones(4))")
    assert checked(program, "float16", wants_a_fix=False).numbers.verdict == "breaks"


def test_an_overflow_that_does_no_harm_is_not_blamed_for_one_that_does(checked, written):
    program = written("""
    class Model(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            gate = torch.sigmoid(y.abs() * 1e4 * 1e4)
            return (gate + y.abs() + 20).exp() * 1e-9
    Model(4, 4)(torch.ones(4))
    """)
    fault = checked(program, "float16", wants_a_fix=False).numbers.fault
    assert (fault.cause, fault.site.op) == ("overflow", "exp")


def test_of_two_overflows_with_a_clamp_between_them_the_first_is_blamed(checked, written):
    first = "((y.abs() + 300).square().clamp(max=65504 if y.dtype == torch.half else 1e9))"
    program = written(module_with(f"{first} * 2") + "model(torch.ones(4))")
    assert checked(program, "float16", wants_a_fix=False).numbers.fault.site.op == "pow"


def test_a_dtype_with_no_infinity_overflows_too_and_is_offered_no_autocast(checked, written):
    program = written("model = nn.Linear(64, 4)\nnn.init.ones_(model.weight)\nmodel(torch.full((2, 64), 100.0))")
    numbers = checked(program, "float8_e4m3fn").numbers
    assert (numbers.fault.cause, numbers.fault.site.op, numbers.failed_fixes) == ("overflow", "addmm", [])


def test_logits_are_judged_as_probabilities_too(checked, written):
    program = written("""
    model = nn.Sequential(nn.Linear(64, 2000), nn.Linear(2000, 2), nn.Linear(2, 20_000))
    model[2].bias.data = 1000 + 3 * model[2].bias.data
    model(torch.randn(4, 64))
    """)
    numbers = checked(program, "bfloat16").numbers
    assert ([each.is_broken for each in numbers.deviations], numbers.fault.site.module) == ([False, True], "2")
    assert numbers.fix.summary == "keep module 2 in float32"


def test_a_weight_that_is_returned_as_it_is_overflows_at_the_models_call(checked, written):
    program = written(module_with("self.bias") + "model.bias.data += 1e6\n    model(torch.ones(4))")
    fault = checked(program, "float16", wants_a_fix=False).numbers.fault
    assert (fault.cause, fault.is_of_a_weight, fault.site.source) == ("overflow", True, "model(torch.ones(4))")


def test_it_says_so_if_no_fix_works(checked, written):
    program = written("model = nn.Linear(4, 4)\nmodel.weight.data *= 1e6\nmodel(torch.ones(4))")
    numbers = checked(program, "float16").numbers
    assert (numbers.fault.is_of_a_weight, numbers.fix, numbers.failed_fixes) == (True, None, ["use autocast"])


@pytest.mark.parametrize(
    ("body", "doubt"),
    [
        ("import os\nnn.Linear(8, 4)(torch.tensor(list(os.urandom(8))).float())", "differ too much"),
        ("m = nn.Embedding(2, 2)\ntorch.optim.Adam(m.parameters())\nm.float()(torch.tensor([0]))", "undoes"),
        ("nn.Linear(4, 4).half()(torch.ones(4).half())", "in float16 as written"),
        ("nn.Linear(4, 4)(torch.ones(4) * torch.nan)", "NaN as written"),
        ("nn.Linear(4, 4)(torch.ones(4))\nraise KeyError(1)", "fails at program.py:5"),
        ("import os\nos._exit(3)", "exit code"),
        (module_with("y.argmax()") + "model(torch.ones(4))", "no floating-point tensor"),
        (module_with("y + torch.rand(4 + y.element_size())[0]") + "model(torch.ones(4))", "other random draws"),
    ],
)
def test_what_cannot_be_compared_is_unknown(checked, written, body, doubt):
    check = checked(written(body), "float16")
    assert (check.status, check.numbers.verdict, doubt in check.numbers.doubt) == ("unknown", "unknown", True)


def test_nan_counts_even_in_a_program_that_does_not_repeat(checked, written):
    program = written("import os\n" + "nn.Linear(64, 4)(torch.tensor(list(os.urandom(64))) * 1e3)")
    numbers = checked(program, "float16", wants_a_fix=False).numbers
    assert (numbers.verdict, numbers.fault.cause, "does not repeat" in numbers.notes[0]) == ("breaks", "overflow", True)


def test_other_tokens_end_the_comparison_and_are_no_fault(checked, written):
    program = written("""
    model = nn.Embedding(8, 4)
    first = model(torch.tensor([0]))
    model(torch.tensor([first.element_size()]))
    """)
    numbers = checked(program, "float16").numbers
    assert (numbers.verdict, numbers.deviations[1].error, "other tokens" in numbers.notes[0]) == ("holds", None, True)


def test_an_error_that_the_program_swallows_still_blocks(checked, written):
    body = module_with("y @ torch.ones(4)") + "import contextlib\n"
    program = written(body + "    with contextlib.suppress(RuntimeError): model(torch.ones(4))")
    numbers = checked(program, "float16", wants_a_fix=False).numbers
    assert (numbers.verdict, numbers.fault.site.where) == ("does not run", "program.py:8")


def test_a_transform_and_a_constructors_own_call_are_not_the_model(checked, written):
    program = written("""
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Linear(4, 3)
            self.last = nn.Linear(len(self.first(torch.ones(4))), 2)
        def forward(self, batch):
            return self.last(self.first(batch["x"]))
    x = nn.Tanh()(torch.ones(4))
    assert x.dtype == torch.float32
    with torch.inference_mode():
        Model()({"x": x})
    """)
    numbers = checked(program, "bfloat16").numbers
    assert (numbers.verdict, [each.name for each in numbers.deviations]) == ("holds", ["the result of Model"])


def test_draws_work_on_the_meta_device_and_in_the_dropout_that_accelerators_use(checked, written):
    body = module_with("torch.native_dropout(y, 0.5, True)[0]")
    program = written(body + "nn.Embedding(2, 2, device='meta')\n    model(torch.ones(64, 4))")
    assert checked(program, "float16").numbers.verdict == "holds"


def test_autocast_holds_every_call_though_the_program_has_a_block_that_is_off(checked, written):
    program = written("""
    model = nn.Linear(4, 4)
    losses = []
    for size in (1, 1e6):
        with torch.autocast("cpu", enabled=False):
            losses.append(model(torch.ones(4) * size).float().sum())
    sum(losses).backward()
    """)
    assert checked(program, "autocast-float16", wants_a_fix=False).numbers.fault.cause == "overflow"


def test_a_method_that_is_given_no_floats_has_nothing_converted_for_it(checked, written):
    program = written("""
    class Model(nn.Sequential):
        def generate(self, length):
            return self[0](torch.zeros(length))
    Model(nn.Linear(4, 4)).generate(4)
    """)
    assert checked(program, "float16", wants_a_fix=False).numbers.verdict == "does not run"


def test_a_distributed_model_is_converted_before_it_is_wrapped(checked, written):
    setup = """
    import os, socket
    os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)  # The loopback.
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 4))"""
    numbers = checked(written(setup + TRAINING), "bfloat16").numbers
    assert (numbers.verdict, numbers.notes, len(numbers.deviations)) == ("holds", [], 15)


def test_a_program_without_a_module_gets_a_clear_error(checked, written):
    with pytest.raises(BadInput, match="--replay"):
        checked(written("torch.ones(2).sum()"), "float16")
