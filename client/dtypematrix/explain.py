"""Finding the cells that a pasted error or a CI log is about, and saying where they work."""

import html
import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from pydantic import BaseModel, Field

from dtypematrix.answers import Standing, standings
from dtypematrix.errors import BadInput, BadName
from dtypematrix.measurements import Measurement, agreed
from dtypematrix.names.dtypes import resolve_dtype
from dtypematrix.names.frameworks import Mode
from dtypematrix.names.ops import kernel_stems, resolve_op
from dtypematrix.questions import Question, Scope, Vocabulary
from dtypematrix.refusals import MAY_BE_A_REFUSAL, REFUSAL_IN_A_LOG, kernel_in

MAX_BYTES = 32 * 2**20
MAX_LINES = 500_000
MAX_FINDINGS = 50
_LINE_LENGTH = 2000
# How far back a traceback's last call is looked for.
_CONTEXT_LINES = 60

# Colour codes, also as they look once a log viewer has lost their escape character.
_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\033|\\u001b|\^\[|\u241b|\ufffd)?\[[\d;]{0,20}[mK]")
_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019\xa0", "\"\"'' ")
_CALL = re.compile(r"\b((?:torch|jnp|jax|lax|paddle|F)\.[\w.]+)\(")
_DTYPE_WORD = re.compile(
    r"(?i)\b(b?float\d\w*|u?int\d+|complex\w+|bf16|f\d+(e\dm\d\w*)?|fp\d\d|half|double|long|bool)\b"
)
_BACKENDS = {"cuda": "cuda", "gpu": "cuda", "cublas": "cuda", "hip": "rocm", "rocm": "rocm"}
_BACKENDS |= {name: name for name in ("cpu", "mps", "xpu", "tpu")}
_BACKEND_WORD = re.compile(rf"(?i:(?<![a-z])({'|'.join(_BACKENDS)}))|(CUDA|CPU)")


@dataclass(frozen=True)
class Sighting:
    """A refusal, in the log's own words."""

    line: int
    message: str
    framework: str
    # What may name the op, likeliest first.
    ops: tuple[str, ...]
    dtype: str | None
    backend: str | None
    mode: Mode


class Explained(BaseModel):
    line: int
    message: str
    framework: str
    op: str | None = Field(description="Null, like dtype and backend, where the text does not say.")
    dtype: str | None
    backend: str | None
    mode: Mode
    summary: str
    measured: list[Standing] = Field(description="Each measured device, those of the backend first.")
    url: str | None


class Explanation(BaseModel):
    items: list[Explained]


def decode(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _cleaned(line: str) -> str:
    line = _COLOUR.sub("", line[:_LINE_LENGTH]).translate(_QUOTES)
    return " ".join(html.unescape(line).replace('\\"', '"').replace("\\'", "'").split())


def _backend_in(text: str) -> str | None:
    found = _BACKEND_WORD.search(text)
    return _BACKENDS[found[0].lower()] if found else None


def _sighting(number: int, line: str, before: Iterable[str]) -> Sighting:
    calls = [name for each in before if "(" in each for name in _CALL.findall(_cleaned(each))][::-1]
    parts: dict[str, str] = {}
    is_jax = re.search(r"Xla|Jax|UNIMPLEMENTED|TPU", line) or any(
        c.startswith(("jnp", "jax", "lax")) for c in calls[:1]
    )
    framework = "jax" if is_jax else "torch"
    if named_kernel := kernel_in(line):
        framework = named_kernel.framework
        parts = {"op": named_kernel.name, "dtype": named_kernel.dtype or "", "backend": named_kernel.backend or ""}
    kernel = parts.get("op", "")
    is_about_the_dtype_alone = bool(re.search("for that dtype|support float64|aspect fp64", line))
    named = [f"lax.{kernel}" if framework == "jax" else kernel] if kernel else []
    dtype = parts.get("dtype") or next((each[0] for each in _DTYPE_WORD.finditer(line)), None)
    start = re.search(r"\b\w+(Error|Exception): ", line)
    return Sighting(
        line=number,
        message=line[start.start() if start else 0 :][:300],
        framework=framework,
        ops=("cast",) if is_about_the_dtype_alone else (*named, *calls[:3]),
        dtype=dtype,
        backend=_backend_in(parts.get("backend") or kernel or line[start.end() if start else 0 :]),
        mode="backward" if re.search(r"(?i)backward|_grad\b", kernel) else "forward",
    )


def sightings(text: str) -> list[Sighting]:
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise BadInput(f"A log may have at most {MAX_LINES:,} lines. Pass its end: tail -n {MAX_LINES} FILE")

    def each_one() -> Iterator[Sighting]:
        before: deque[str] = deque(maxlen=_CONTEXT_LINES)
        seen_lines, seen = set(), set()
        for number, raw in enumerate(re.split(r"\r\n?|\n", text), 1):
            if MAY_BE_A_REFUSAL.search(raw[:_LINE_LENGTH]) and (
                found := REFUSAL_IN_A_LOG.search(line := _cleaned(raw))
            ):
                # A summary repeats each error, without its traceback.
                if (gist := line[max(found.start() - 40, 0) :].rpartition("Error: ")[2]) not in seen_lines:
                    seen_lines.add(gist)
                    sighting = _sighting(number, line, before)
                    if (key := (sighting.ops[:1], sighting.dtype, sighting.backend, sighting.mode)) not in seen:
                        seen.add(key)
                        yield sighting
                before.clear()
            before.append(raw)

    return list(islice(each_one(), MAX_FINDINGS))


def condensed(found: Sequence[Sighting]) -> str:
    """A short text in which the same is found."""
    lines = []
    for each in found:
        lines += [f"{call}(" for call in reversed(each.ops) if _CALL.fullmatch(f"{call}(")] + [each.message]
    return "\n".join(lines)


def question_for(sighting: Sighting, names: Vocabulary) -> tuple[str | None, str | None]:
    """The canonical op and dtype, as far as they can be told."""
    op = dtype = None
    for spelling in (stem for each in sighting.ops for stem in kernel_stems(each)):
        with suppress(BadName):
            op = op or resolve_op(spelling, names.ops)
    with suppress(BadName):
        dtype = resolve_dtype(sighting.dtype, names.dtypes) if sighting.dtype else None
    return op, dtype


def _backend_that_says(message: str, measurements: Sequence[Measurement]) -> str | None:
    """A kernel's name may not give its backend away, but a stored refusal in the same words does."""
    words = message.partition(": ")[2] or message
    return agreed(each.origin.device.backend for each in measurements if words in (each.result.reason or ""))


def _summary(cell: str, backend: str | None, measured: Sequence[Standing]) -> str:
    def told(each: Standing) -> str:
        verb = "works" if each.status == "supported" else f"is {each.status}"
        return f"{verb} on {each.device} " + (f"since {each.since}" if each.since else f"in {each.version}")

    if not measured:
        return f"{cell} has not been measured."
    gap = f" It has not been measured on {backend}." if backend and measured[0].backend != backend else ""
    return f"{cell} {'; '.join(map(told, measured[:8]))}.{gap}"


def explain(
    found: Sequence[Sighting],
    names: Vocabulary,
    measurements_of: Callable[[Question], Sequence[Measurement]],
    site: str,
) -> Explanation:
    items = []
    for each in found:
        op, dtype = question_for(each, names)
        backend, measured, url = each.backend, [], None
        if op and dtype:
            question = Question(op, dtype, Scope(each.framework, mode=each.mode))
            measurements = measurements_of(question)
            backend = backend or _backend_that_says(each.message, measurements)
            measured = sorted(standings(measurements, question.scope), key=lambda place: place.backend != backend)
            summary = _summary(f"{op} in {dtype}", backend, measured)
            url = f"{site}/ui/cell?{replace(question, scope=replace(question.scope, device=backend)).query_string()}"
        else:
            summary = f"The text does not say which {'dtype' if op else 'op'} this is about, or it is not a known one."
        fields = {"line": each.line, "message": each.message, "framework": each.framework, "mode": each.mode}
        items.append(
            Explained(**fields, op=op, dtype=dtype, backend=backend, summary=summary, measured=measured, url=url)
        )
    return Explanation(items=items)
