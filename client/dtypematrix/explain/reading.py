"""Finding frameworks' refusals in a pasted error or a CI log."""

import html
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from dtypematrix.errors import BadInput
from dtypematrix.names.backends import BACKENDS
from dtypematrix.names.frameworks import DEFAULT_FRAMEWORK, FRAMEWORKS
from dtypematrix.names.modes import Mode
from dtypematrix.refusals import DTYPE_ALONE, MAY_BE_A_REFUSAL, REFUSAL_IN_A_LOG, kernel_in

MAX_BYTES = 32 * 2**20
MAX_LINES = 500_000
MAX_FINDINGS = 50
_LINE_LENGTH = 2000
# How far back a traceback's last call is looked for.
_CONTEXT_LINES = 60
_CALLS_KEPT = 3
_MESSAGE_LENGTH = 300
# A kernel's name comes before the words that make its message a refusal, and is no longer than this.
_KERNEL_NAME_LENGTH = 40

# Colour codes, also as they look once a log viewer has lost their escape character.
_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\033|\\u001b|\^\[|\u241b|\ufffd)?\[[\d;]{0,20}[mK]")
_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019\xa0", "\"\"'' ")
_CALL_PREFIXES = "|".join(re.escape(prefix) for each in FRAMEWORKS.values() for prefix in each.call_prefixes)
_CALL = re.compile(rf"\b((?:{_CALL_PREFIXES})[\w.]+)\(")
_EXCEPTION_NAME = re.compile(r"\b\w+(Error|Exception): ")
_BACKWARD_KERNEL = re.compile(r"(?i)backward|_grad\b")
_DTYPE_WORD = re.compile(
    r"(?i)\b(b?float\d\w*|u?int\d+|complex\w+|bf16|f\d+(e\dm\d\w*)?|fp\d\d|half|double|long|bool)\b"
)
_BACKENDS_BY_WORD = {word: backend.name for backend in BACKENDS.values() for word in backend.message_words}
# CUDA and CPU also come in the middle of kernels' names, as in GeluCUDAKernelImpl.
_BACKEND_WORD = re.compile(rf"(?i:(?<![a-z])({'|'.join(_BACKENDS_BY_WORD)}))|(CUDA|CPU)")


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


def decode(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _cleaned(line: str) -> str:
    line = _COLOUR.sub("", line[:_LINE_LENGTH]).translate(_QUOTES)
    return " ".join(html.unescape(line).replace('\\"', '"').replace("\\'", "'").split())


def _backend_in(text: str) -> str | None:
    found = _BACKEND_WORD.search(text)
    return _BACKENDS_BY_WORD[found[0].lower()] if found else None


def _calls_in(lines: Iterable[str]) -> list[str]:
    """The framework functions that these lines call, last first."""
    calls = []
    for line in lines:
        if "(" in line:
            calls += _CALL.findall(_cleaned(line))
    return calls[::-1]


def _likeliest_framework(line: str, calls: Sequence[str]) -> str:
    """For a refusal that names no kernel."""
    for framework in FRAMEWORKS.values():
        if any(word in line for word in framework.message_words):
            return framework.name
    for framework in FRAMEWORKS.values():
        if calls and calls[0].startswith(framework.call_prefixes):
            return framework.name
    return DEFAULT_FRAMEWORK


def _sighting(number: int, line: str, lines_before: Iterable[str]) -> Sighting:
    calls = _calls_in(lines_before)
    exception = _EXCEPTION_NAME.search(line)
    message = line[exception.start() :] if exception else line
    dtype_word = _DTYPE_WORD.search(line)
    dtype = dtype_word[0] if dtype_word else None
    ops = calls[:_CALLS_KEPT]
    mode = "forward"
    if kernel := kernel_in(line):
        framework = kernel.framework
        ops.insert(0, FRAMEWORKS[framework].kernel_prefix + kernel.name)
        dtype = kernel.dtype or dtype
        backend = _backend_in(kernel.backend or kernel.name)
        if _BACKWARD_KERNEL.search(kernel.name):
            mode = "backward"
    else:
        framework = _likeliest_framework(line, calls)
        backend = _backend_in(line[exception.end() :] if exception else line)
    if DTYPE_ALONE.search(line):
        ops = ["cast"]
    return Sighting(number, message[:_MESSAGE_LENGTH], framework, tuple(ops), dtype, backend, mode)


def _of_distinct_messages(text: str) -> Iterator[Sighting]:
    """A test run's summary repeats each error without its traceback, so only a message's first appearance counts."""
    lines_before: deque[str] = deque(maxlen=_CONTEXT_LINES)
    seen = set()
    for number, raw in enumerate(re.split(r"\r\n?|\n", text), 1):
        line = _cleaned(raw) if MAY_BE_A_REFUSAL.search(raw[:_LINE_LENGTH]) else ""
        if line and (refusal := REFUSAL_IN_A_LOG.search(line)):
            start = max(refusal.start() - _KERNEL_NAME_LENGTH, 0)
            gist = line[start:].rpartition("Error: ")[2]
            if gist not in seen:
                seen.add(gist)
                yield _sighting(number, line, lines_before)
            lines_before.clear()
        lines_before.append(raw)


def _of_distinct_cells(found: Iterable[Sighting]) -> Iterator[Sighting]:
    seen = set()
    for sighting in found:
        cell = (sighting.ops[:1], sighting.dtype, sighting.backend, sighting.mode)
        if cell not in seen:
            seen.add(cell)
            yield sighting


def sightings(text: str) -> list[Sighting]:
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise BadInput(f"A log may have at most {MAX_LINES:,} lines. Pass its end: tail -n {MAX_LINES} FILE")
    found = _of_distinct_cells(_of_distinct_messages(text))
    return list(islice(found, MAX_FINDINGS))


def condensed(found: Sequence[Sighting]) -> str:
    """A short text in which the same refusals are found."""
    lines = []
    for sighting in found:
        calls = [f"{name}(" for name in reversed(sighting.ops)]
        lines += [call for call in calls if _CALL.fullmatch(call)]
        lines.append(sighting.message)
    return "\n".join(lines)
