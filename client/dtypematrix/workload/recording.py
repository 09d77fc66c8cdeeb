"""Recording a command or a block of code, and joining its processes' journals into a workload."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dtypematrix.errors import BadInput
from dtypematrix.files.saved import packed_for
from dtypematrix.files.writing import write_atomically
from dtypematrix.workload.format import FORMAT, MAX_CALLS, Call, Workload
from dtypematrix.workload.signals import wait_passing_signals

_STARTUP = Path(__file__).parent / "recorder" / "startup"
_MOST_NOTES = 100
_LONGEST_LINE = 400
_IDENTITY = ("function", "args", "kwargs", "where", "autocast", "attention_backends")
_RANGES = {"result_range", "gradient_range"}
_Fields = dict[str, Any]


def _as_a_line(text: str) -> str:
    """A file's name may hold anything."""
    return "".join(each if each.isprintable() else "?" for each in text)[:_LONGEST_LINE]


def whole_lines_of(journal: Path) -> list[str]:
    """A process that was killed, or whose disk was full, may have left half a line."""
    return journal.read_text("utf-8").split("\n")[:-1]


def _fits_the_format(call: _Fields) -> bool:
    try:
        return Call.model_validate(call).leaves is not None
    except ValueError:
        return False


@dataclass
class _Joined:
    version: str = ""
    python: str | None = None
    calls: list[_Fields] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    optimisers: list[str] = field(default_factory=list)
    _positions: dict[str, int] = field(default_factory=dict)

    def _add_call(self, call: _Fields) -> int | None:
        """Several processes may have made it. None if it becomes a gap instead."""
        call["where"] = _as_a_line(call["where"])
        if not _fits_the_format(call):
            self.gaps.append(f"A call of {call['function']} at {call['where']} is beyond what a workload can hold.")
            return None
        identity = json.dumps([call[name] for name in _IDENTITY])
        position = self._positions.setdefault(identity, len(self.calls))
        if position == len(self.calls):
            self.calls.append({**call, "count": 0})
        return position

    def _amend(self, position: int | None, fields: _Fields) -> None:
        if refused := fields.get("refused"):
            refused["message"] = _as_a_line(refused["message"])
        if position is None:
            return
        for name in _RANGES.intersection(fields):
            exponents = [*fields[name], *self.calls[position].get(name, ())]
            fields[name] = [min(exponents), max(exponents)]
        earlier = self.calls[position].get("refused")
        # That one process caught a refusal does not help another that it ended.
        if not (refused and earlier and not earlier.get("caught")):
            self.calls[position].update(fields)

    def add_journal(self, path: Path) -> None:
        positions: list[int | None] = []

        def with_joined_source(fields: _Fields) -> _Fields:
            if fields.get("kind") in ("tensor", "dtype") and isinstance(fields.get("source"), int):
                fields["source"] = positions[fields["source"]]
            return fields

        lines = whole_lines_of(path)
        if not lines:
            self.gaps.append("A process's calls are missing: it could not write to the temporary folder.")
        for line in filter(str.strip, lines):
            entry = json.loads(line, object_hook=with_joined_source)
            if call := entry.get("call") or entry.get("inherited"):
                positions.append(self._add_call(call))
            elif "amend" in entry:
                self._amend(positions[entry["amend"]], entry["fields"])
            elif "counts" in entry:
                for position, count in zip(positions, entry["counts"], strict=False):
                    if position is not None:
                        self.calls[position]["count"] += count
            elif "gap" in entry:
                self.gaps.append(entry["gap"])
            elif "optimiser" in entry:
                self.optimisers.append(_as_a_line(entry["optimiser"]))
            else:
                # A second header follows an exec, which keeps the process's id.
                positions.clear()
                self.version = self.version or entry["version"]
                self.python = self.python or entry["python"]

    def workload(self) -> Workload:
        if len(self.calls) > MAX_CALLS:
            self.gaps.insert(0, f"The program made more than {MAX_CALLS:,} distinct calls, and the rest are missing.")
        optimisers = [dict(zip(("name", "where"), each.split(" ", 1), strict=True)) for each in self.optimisers]
        fields = {
            "workload_format": FORMAT,
            "framework": "torch",
            "version": self.version,
            "optimisers": optimisers[:_MOST_NOTES],
            "gaps": list(dict.fromkeys(map(_as_a_line, self.gaps)))[:_MOST_NOTES],
            # A process that did not end by itself left no counts.
            "calls": [{**each, "count": each["count"] or 1} for each in self.calls[:MAX_CALLS]],
        }
        return Workload.model_validate(fields)


def _joined(folder: Path) -> _Joined:
    joined = _Joined()
    for path in sorted(folder.glob("*.jsonl"), key=lambda path: int(path.stem)):
        joined.add_journal(path)
    joined.gaps += [f"Recording could not start in a process ({path.stem})." for path in folder.glob("*.failed")]
    return joined


def workload_in(folder: Path) -> Workload | None:
    joined = _joined(folder)
    return joined.workload() if joined.calls else None


def variables_to_follow(folder: str) -> dict[str, str]:
    """With these, each Python of a command runs our sitecustomize, and leaves its journal in the folder."""
    path = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": path, "DTYPEMATRIX_RECORDING_IN": folder}


def _why_nothing_was_recorded(folder: Path, joined: _Joined) -> str:
    if joined.gaps:
        return joined.gaps[0]
    if others := [path.stem for path in folder.glob("*.imported")]:
        return f"Only torch can be recorded, and the program used {' and '.join(others)}. Ask about its ops with query."
    return "The command made no call of torch. If it did not fail first, see that its Python has no -E, -I or -S."


def check_is_writable(path: Path) -> None:
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise BadInput(f"Cannot write {path}: its folder must exist and be writable.")


def write_workload(workload: Workload, path: Path) -> None:
    write_atomically(path, packed_for(path, workload.to_json().encode()))


def try_to_write(workload: Workload, path: Path) -> str | None:
    """If that fails, write it to the temporary folder, and return what to tell the user."""
    try:
        write_workload(workload, path)
    except OSError as error:
        problem = f"Cannot write {path}: {error.strerror}."
    else:
        return None
    try:
        spare = Path(tempfile.mkdtemp(prefix="dtypematrix-workload-")) / path.name
        write_workload(workload, spare)
    except OSError:
        return f"{problem} Nor can the temporary folder take the workload."
    return f"{problem} The workload is in {spare}."


def _folder_for_journals() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="dtypematrix-record-", ignore_cleanup_errors=True)


@dataclass(frozen=True)
class Recorded:
    # None if it made no call of torch, and `problem` then says so.
    workload: Workload | None
    problem: str | None
    # As a shell would give it.
    exit_code: int
    python: str | None


def _run(command: Sequence[str], variables: dict[str, str], output: int | None) -> int:
    # Windows would look beside our own interpreter before the PATH, and so miss the `python` of an active venv.
    program = shutil.which(command[0])
    try:
        # The shell may have opened files for it, as in `prog.py <(echo x)`.
        process = subprocess.Popen(
            command, executable=program, env=os.environ | variables, stdout=output, close_fds=False
        )
    except OSError as error:
        raise BadInput(f"Cannot run {command[0]}: {error.strerror}.") from None
    status, _ = wait_passing_signals(process)
    return 128 - status if status < 0 else status


def record_command(
    command: Sequence[str], output: int | None = None, *, keep_going: bool = False, ranges: bool = True
) -> Recorded:
    """`output` is a descriptor to take the place of the program's standard output."""
    try:
        journals = _folder_for_journals()
    except OSError as error:
        return Recorded(None, f"Cannot make a temporary folder: {error.strerror}.", _run(command, {}, output), None)
    with journals as folder:
        variables = {
            **variables_to_follow(folder),
            "DTYPEMATRIX_RECORDING_KEEPS_RANGES": "1" if ranges else "",
            "DTYPEMATRIX_RECORDING_KEEPS_GOING": "1" if keep_going else "",
        }
        exit_code = _run(command, variables, output)
        joined = _joined(Path(folder))
        if not joined.calls:
            return Recorded(None, _why_nothing_was_recorded(Path(folder), joined), exit_code, None)
    if exit_code:
        joined.gaps.append(f"The program ended with exit code {exit_code}, perhaps before it had made all its calls.")
    return Recorded(joined.workload(), None, exit_code, joined.python)


def _tell(problem: str) -> None:
    """A warning might be an error under the program's filters."""
    print(f"dtypematrix: {problem}", file=sys.stderr)


def _write_a_block(folder: Path, path: Path) -> None:
    joined = _joined(folder)
    if not joined.calls:
        why = joined.gaps[0] if joined.gaps else "The block made no call of torch, and only torch can be recorded."
        _tell(f"{why} Nothing was written.")
    elif problem := try_to_write(joined.workload(), path):
        _tell(problem)


@contextmanager
def record(out: str | os.PathLike[str], *, keep_going: bool = False, ranges: bool = True) -> Iterator[None]:
    """Write the calls of torch that are made within the block to a workload file, even if the block raises.

    With `keep_going`, a call that torch refuses is made in a wider dtype, and does not raise. Without `ranges`,
    the workload tells nothing of the size of any value.
    """
    from dtypematrix.workload.recorder.mode import Recorder
    from dtypematrix.workload.recorder.widening import Widening

    path = Path(out).expanduser().absolute()
    check_is_writable(path)
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(_folder_for_journals())
        except OSError as error:
            _tell(f"Cannot make a temporary folder: {error.strerror}. Nothing will be written.")
        else:
            recorder = Recorder(folder, Widening() if keep_going else None, keeps_ranges=ranges)

            @stack.push
            def finish(_: object, error: BaseException | None, __: object) -> None:
                if error is not None:
                    recorder.journal.note(
                        "gap", f"The block raised {type(error).__name__}, so later calls are missing."
                    )
                recorder.stop()
                recorder.finish(error)
                _write_a_block(Path(folder), path)

            recorder.start()
        yield
