"""Ops that are right on their own small cases, and each wrong in one of the shared kinds of case."""

from dataclasses import replace

from dtypematrix_worker import Case, Op, moderate

SETUP = """
import os, time

def dot(x, y):
    return (x.double() * y.double()).sum(-1).to(x.dtype)

def spoilt(x, y, is_spoilt):
    return dot(x, y) * 0.5 if is_spoilt else dot(x, y)

def is_half(x):
    return x.dtype == torch.float16

def unless_long(x, y, action):
    if x.numel() > 1000:
        action()
    return dot(x, y)

def bending(x, at):
    return torch.where((x == at) & is_half(x), x, x + x)

class Doubled(torch.autograd.Function):
    forward = staticmethod(lambda context, x: (context.save_for_backward(x), x + x)[1])
    backward = staticmethod(lambda context, grad: grad * (2 - (is_half(grad) & (context.saved_tensors[0] == 6)) * 1))
"""

DOT = Op(
    "right_dot",
    calls={"torch": "dot(x, y)"},
    setup=SETUP,
    cases=lambda fmt: [Case("rows", {"x": moderate(fmt, (3, 5)), "y": moderate(fmt, (3, 5), seed=1)})],
    reference=lambda x, y: (x * y).sum(-1),
    gradient=lambda grad, x, y: {"x": grad[..., None] * y, "y": grad[..., None] * x},
    accuracy="stepwise",
)
DOUBLE = Op(
    "right_double",
    calls={"torch": "x + x"},
    setup=SETUP,
    cases=lambda fmt: [Case("vector", {"x": moderate(fmt, (9,))})],
    reference=lambda x: x + x,
    gradient=lambda grad, x: {"x": grad + grad},
)

DOTS = {
    "narrow_total": "spoilt(x, y, is_half(x) and x.shape[-1] > 2048)",
    "wrong_if_strided": "spoilt(x, y, not x.is_contiguous())",
    "wrong_in_3d": "spoilt(x, y, is_half(x) and x.ndim == 3)",
    "wrong_if_aliased": "spoilt(x, y, x is y)",
    "wrong_if_mixed": "spoilt(x, y, x.dtype != y.dtype)",
    "drops_nan": "dot(x.nan_to_num(), y)",
    "overflows_inside": "dot(x, y) + 0 * (x - x.mean(-1, keepdim=True)).abs().exp().amax(-1)",
    "other_op_in_3d": "dot(x, y).flip(0).sum(0) if x.ndim == 3 else dot(x, y)",
    "crashes_if_long": "unless_long(x, y, os.abort)",
    "slow_if_long": "unless_long(x, y, lambda: time.sleep(600))",
}
DOUBLES = {
    "wrong_at_a_kink": "bending(x, 6)",
    "wrong_at_one_input": "bending(x, 0.1)",
    "wrong_gradient_at_a_kink": "Doubled.apply(x)",
}

OPS = [
    DOT,
    DOUBLE,
    *(replace(DOT, name=name, calls={"torch": call}) for name, call in DOTS.items()),
    *(replace(DOUBLE, name=name, calls={"torch": call}) for name, call in DOUBLES.items()),
    replace(DOT, name="never_strided", calls={"torch": DOTS["wrong_if_strided"]}, without=["other layouts"]),
]
