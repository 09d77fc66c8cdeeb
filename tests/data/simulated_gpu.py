"""Starts a runner that sees an H100. Its tensors stay on the CPU, and it loses its context where CUDA would.

    python simulated_gpu.py FOLDER launch.py FRAMEWORK fork|single ARCH

Each session that opens the card adds a line to FOLDER/sessions, and each lost context one to FOLDER/asserts. If there
is a file FOLDER/exclusive, the card admits one process at a time, and if there is a FOLDER/busy, none.
With a FOLDER/tf32, it says that it uses TF32. A FOLDER/mantissa says how many bits convolutions and RNNs multiply.
"""

import fcntl
import importlib
import re
import runpy
import sys
from pathlib import Path

FOLDER = Path(sys.argv.pop(1))
# What the CPU raises where CUDA has an assert in the kernel.
ASSERTED = re.compile(
    r"\"copy_\" not implemented for '(U?Int4|Float4)|should be between 0 and 1|probability tensor contains"
    r"|invalid multinomial|p_in >= 0|out of bounds for dimension|index -?\d+ is out of bounds"
    r"|index out of range in self"
)
ASSERT = "CUDA error: device-side assert triggered"
PRINTED = "/build/c10/core/DynamicCast.h:78: fetch_and_cast: block: [0,0,0], thread: [7,0,0] Assertion `false` failed."


class Card:
    is_in_a_call = False
    is_lost = False
    exclusive_lock = None


def append(name, line):
    with (FOLDER / name).open("a") as file:
        print(line, file=file)


def converts_into_a_placeholder(args):
    """CUDA refuses that, and has no need of it for a Python number, which the CPU first makes a tensor of."""
    starts_with_a_placeholder = re.search("int4|float4", str(getattr(args[0], "dtype", "int4")))
    return not starts_with_a_placeholder or (len(args) > 1 and type(args[1]) in (int, float, bool))


def asserting_mode(torch):
    def cut(tensor, bits):
        return (
            (tensor.view(torch.int32) & -(1 << 23 - bits)).view(tensor.dtype)
            if tensor.dtype == torch.float32
            else tensor
        )

    class Asserting(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if Card.is_in_a_call and (FOLDER / "mantissa").exists():
                bits = int((FOLDER / "mantissa").read_text())
                if "conv" in str(function):
                    args = [cut(each, bits) for each in args[:2]] + list(args[2:])
                if getattr(function, "__name__", "") in ("lstm", "gru", "rnn_tanh"):
                    args = [cut(args[0], bits), args[1], [cut(each, bits) for each in args[2]], *args[3:]]
            try:
                return function(*args, **(kwargs or {}))
            except Exception as error:
                is_refused = "copy_" in str(error) and converts_into_a_placeholder(args)
                if not Card.is_in_a_call or is_refused or not ASSERTED.search(str(error)):
                    raise
                Card.is_lost = True
                append("asserts", f"{getattr(function, '__name__', function)}: {str(error)[:80]!r}")
                print(PRINTED, file=sys.stderr, flush=True)
                raise RuntimeError(ASSERT) from None

    return Asserting()


def install(backends, session):
    class SimulatedCuda(backends.Cuda):
        def torch_devices(self, torch):
            return [backends.Identity("cuda", "NVIDIA H100 80GB HBM3", "sm90")]

        def torch_open(self, torch, index):
            if (FOLDER / "busy").exists():
                raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")
            if (FOLDER / "exclusive").exists():
                Card.exclusive_lock = (FOLDER / "exclusive").open()
                fcntl.flock(Card.exclusive_lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            append("sessions", "opened")
            asserting_mode(torch).__enter__()
            return torch.device("cpu")

        def torch_synchronise(self, torch):
            Card.is_in_a_call = False
            if Card.is_lost:
                raise RuntimeError(ASSERT)

        def torch_details(self, torch):
            return {}

        def torch_loose_defaults(self, torch):
            return [backends.TF32_CONVOLUTIONS, backends.TF32_PRODUCTS] if (FOLDER / "tf32").exists() else []

        def torch_free_bytes(self, torch):
            return 80 * 2**30

    backends.BACKENDS["cuda"] = SimulatedCuda("cuda")
    do = session.Session._do

    def watching_stages(self, job, enter):
        def entering(stage):
            Card.is_in_a_call = stage == "call"
            enter(stage)

        return do(self, job, entering)

    session.Session._do = watching_stages


def import_module(name, package=None, real=importlib.import_module):
    module = real(name, package)
    if name == "dtypematrix_runner.host":
        install(sys.modules["dtypematrix_runner.backends"], sys.modules["dtypematrix_runner.session"])
    return module


importlib.import_module = import_module
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
