"""Ops that are broken on purpose, each in one way. They all should double x."""

from dtypematrix_worker import Case, Op, moderate, tensor

SETUP = """
import ctypes, os, signal, sys, time, warnings

def only_for_long(x, action):
    if len(x) > 10:
        action()
    return x + x

def fail(error):
    raise error

def first_time():
    marker = os.environ["BROKEN_OPS_FOLDER"] + "/seen"
    return not os.path.exists(marker) and not os.mkdir(marker)
"""


def cases(fmt):
    yield Case("long", {"x": moderate(fmt, (131,))})
    yield Case("short", {"x": moderate(fmt, (3,))})


def when_long(action):
    return f"only_for_long(x, lambda: {action})"


CALLS = {
    "right": "x + x",
    "noisy": when_long("(print('hello'), os.write(1, b'bytes'), sys.stdin.read())"),
    "one_ulp_out": "torch.nextafter(x + x, x)",
    "wrong_tail": "torch.cat([x[:-1] * 2, x[-1:]])",
    "wrong_dtype": "(x + x).double()",
    "wrong_shape": "(x + x)[None]",
    "segfault": when_long("ctypes.string_at(0)"),
    "exits": when_long("os._exit(3)"),
    "hangs": when_long("time.sleep(600)"),
    "crashes_once": when_long("first_time() and os.abort()"),
    "out_of_memory": when_long("torch.empty(2**60, dtype=torch.uint8)"),
    "killed_for_memory": when_long("os.kill(os.getpid(), signal.SIGKILL)"),
    "missing_library": when_long("__import__('no_such_module')"),
    "always_raises": "fail(ValueError('a bug of ours'))",
    "refuses_the_dtype": "fail(ValueError('no, see /home/ada/lib.py')) if x.dtype == torch.half else x + x",
    "refuses_long": when_long("""fail(RuntimeError('"mul_cuda" not implemented for \\'Half\\''))"""),
    "falls_back": when_long("warnings.warn('aten::add will fall back to run on the CPU')"),
}

OPS = [
    Op(name, calls={"torch": call}, setup=SETUP, cases=cases, reference=lambda x: x + x) for name, call in CALLS.items()
]
OPS += [
    Op("bad_reference", calls={"torch": "x + x"}, cases=cases, reference=lambda x: 1 / 0),
    Op(
        "crashes_on_one_input",
        calls={"torch": "os.abort() if (x == 77).any() else x + x"},
        setup=SETUP,
        cases=lambda fmt: [
            *cases(fmt),
            Case("many", {"x": tensor(fmt, range(200))}, edge=True, rowwise=True),
        ],
        reference=lambda x: x + x,
    ),
]
