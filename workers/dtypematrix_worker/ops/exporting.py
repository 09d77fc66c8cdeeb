"""Leaving torch: as a NumPy array, through DLPack, and in a file. No value may change on the way."""

from collections.abc import Iterator
from dataclasses import replace

from dtypematrix_worker.ops.layout import awkward
from dtypematrix_worker.records.elementwise_cases import MATRIX
from dtypematrix_worker.records.inputs import moderate
from dtypematrix_worker.records.number_formats import Format
from dtypematrix_worker.records.op import Case, Op, exempt
from dtypematrix_worker.runner.variations.kinds import KINDS

_SAVING = """\
import io


def reloaded(x, weights_only):
    file = io.BytesIO()
    torch.save({"x": x}, file)
    file.seek(0)
    return torch.load(file, weights_only=weights_only)["x"]"""


def _cases(fmt: Format) -> Iterator[Case]:
    yield Case("matrix", {"x": moderate(fmt, MATRIX)})
    yield Case("special values", {"x": awkward(fmt)}, edge=True, signed_zeros=True)


def _dlpack_cases(fmt: Format) -> Iterator[Case]:
    yield from _cases(fmt)
    yield Case("capsule", {"x": moderate(fmt, MATRIX)}, calls={"torch": "torch.from_dlpack(torch.to_dlpack(x))"})


def _saving_cases(fmt: Format) -> Iterator[Case]:
    yield from _cases(fmt)
    yield Case("weights only", {"x": moderate(fmt, MATRIX)}, calls={"torch": "reloaded(x, weights_only=True)"})


_NUMPY = Op(
    "numpy",
    calls={"torch": "x.cpu().numpy()"},
    cases=_cases,
    reference=lambda x: x,
    without=exempt(*KINDS, because="It only hands bytes on."),
    modes=("forward",),
)

OPS = [
    _NUMPY,
    replace(_NUMPY, name="dlpack", calls={"torch": "torch.from_dlpack(x)"}, cases=_dlpack_cases),
    replace(
        _NUMPY, name="save", calls={"torch": "reloaded(x, weights_only=False)"}, cases=_saving_cases, setup=_SAVING
    ),
]
