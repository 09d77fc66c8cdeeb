"""The fix that gives an optimiser float32 copies, pasted into loops that use their optimiser in other ways."""

import copy
import runpy

import pytest
import torch
from torch import nn

from dtypematrix.numerics.recipes import ConversionRecipe

PASTE = ConversionRecipe("float16", "cpu", has_float32_copies=True).optimiser_lines()
TOKENS = torch.arange(8)


def made(dtype, seed=0, kind=torch.optim.AdamW):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = nn.Sequential(nn.Embedding(10, 8), nn.Linear(8, 10)).to(dtype)
    optimizer = kind(model.parameters(), lr=0.05)
    if dtype != torch.float32:
        exec(PASTE, {"torch": torch, "optimizer": optimizer})
    return model, optimizer


def backward(model, labels=TOKENS):
    loss = nn.functional.cross_entropy(model(TOKENS).float(), labels)
    loss.backward()
    return loss


def train(model, optimizer, before_a_step=lambda: None):
    for _ in range(3):
        optimizer.zero_grad()
        backward(model)
        before_a_step()
        optimizer.step()
    return model


def throws_gradients_away(dtype):
    """As a GAN does with those that its discriminator gets in the generator's turn."""
    model, optimizer = made(dtype)
    backward(model, TOKENS.flip(0))
    return train(model, optimizer)


def clips_through_the_optimiser(dtype):
    model, optimizer = made(dtype, kind=torch.optim.SGD)
    return train(model, optimizer, lambda: nn.utils.clip_grad_value_(optimizer.param_groups[0]["params"], 0.01))


def resumes(dtype):
    earlier = made(dtype, seed=1)
    train(*earlier)
    model, optimizer = made(dtype)
    optimizer.load_state_dict(copy.deepcopy(earlier[1].state_dict()))
    model.load_state_dict(earlier[0].state_dict())
    return train(model, optimizer)


def gives_a_closure(dtype):
    model, optimizer = made(dtype)
    optimizer.step(lambda: (optimizer.zero_grad(), backward(model)))
    optimizer.step(closure=lambda: (optimizer.zero_grad(), backward(model)))
    return model


def adds_a_group(dtype):
    model, optimizer = made(dtype)
    model[0] = nn.Embedding.from_pretrained(torch.eye(10, 8, dtype=dtype), freeze=False)
    optimizer.add_param_group({"params": model[0].parameters()})
    return train(model, optimizer)


@pytest.mark.parametrize(
    "loop", [throws_gradients_away, clips_through_the_optimiser, resumes, gives_a_closure, adds_a_group]
)
def test_it_trains_as_float32_does(loop):
    expected, got = (nn.utils.parameters_to_vector(loop(each).parameters()) for each in (torch.float32, torch.half))
    assert (got - expected).abs().max() < 0.004


def test_it_can_be_pasted_where_a_library_makes_the_optimiser(checked, written, tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/trainer.py").write_text(
        "import torch\n"
        "def train(model):\n"
        "    hidden = torch.optim.Adam(model.parameters())\n"
        "    hidden.step(lambda: model(torch.arange(3)).sum().backward())\n"
    )
    body = """
    import runpy
    model = nn.Embedding(5, 4)
    {}
    runpy.run_path("site-packages/trainer.py")["train"](model)
    """
    fix = checked(written(body), "float16").numbers.fix
    assert fix.pastes[-1].instruction.endswith("is made in trainer.py:3")

    program = written(body)
    program.write_text(program.read_text().format("\n".join(each.code for each in fix.pastes)))
    monkeypatch.setattr(torch.optim.Optimizer, "__init__", torch.optim.Optimizer.__init__)
    weight = runpy.run_path(str(program))["model"].weight
    assert (weight.dtype, bool(weight.isfinite().all())) == (torch.half, True)
