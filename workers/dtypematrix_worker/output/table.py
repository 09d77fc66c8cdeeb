"""A report as a coloured op x dtype table, fitted to the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.text import Text

from dtypematrix.cli.terminal import STYLES, plain
from dtypematrix.names.dtypes import dtype_order
from dtypematrix.names.modes import DEFAULT_MODE
from dtypematrix.names.ops import op_order
from dtypematrix.report import Report, Result
from dtypematrix.statuses import MEANINGS
from dtypematrix_worker.judging.finding import FAULTS

# With this many cells or fewer, each one's reason is worth reading too.
_FEW = 12
_MOST_FAULTS_LISTED = 20


def _short(dtype: str) -> str:
    if "_" in dtype:
        return dtype.partition("_")[2]
    return dtype.replace("float", "f").replace("complex", "c").replace("uint", "u").replace("int", "i")


def _column_groups(dtypes: Sequence[str], room: int) -> list[dict[str, str]]:
    """Each dtype's heading, in as many tables as the room demands."""
    shorten = sum(len(dtype) + 1 for dtype in dtypes) > room
    groups: list[dict[str, str]] = [{}]
    for dtype in dtypes:
        heading = f"{_short(dtype) if shorten else dtype:<2} "
        if groups[-1] and len("".join([*groups[-1].values(), heading])) > room:
            groups.append({})
        groups[-1][dtype] = heading
    return groups


def _mark(result: Result | None, width: int) -> Text:
    if result is None:
        return Text(" " * width)
    mark = MEANINGS[result.status].symbol
    if result.caveats:
        mark += "*"
    return Text(mark.ljust(width), STYLES[result.status])


def _grid(results: Sequence[Result], width: int) -> Iterator[Text]:
    cells = {(each.op, each.dtype): each for each in results}
    ops = sorted({each.op for each in results}, key=op_order)
    dtypes = sorted({each.dtype for each in results}, key=dtype_order)
    # A dtype that the framework lacks has no cases, and would only fill a column with dots.
    tried = {each.dtype for each in results if each.cases or each.status != "unsupported"} or set(dtypes)
    margin = max(map(len, ops)) + 1
    for headings in _column_groups([dtype for dtype in dtypes if dtype in tried], width - margin):
        yield Text("\n" + " " * margin + "".join(headings.values()), "bold")
        for op in ops:
            row = Text(op.ljust(margin))
            for dtype, heading in headings.items():
                row.append(_mark(cells.get((op, dtype)), len(heading)))
            yield row
    if absent := [dtype for dtype in dtypes if dtype not in tried]:
        yield Text(f"\nNot in this version, so unsupported throughout: {', '.join(absent)}")


def _details(results: Sequence[Result]) -> Iterator[Text]:
    is_few = len(results) <= _FEW
    shown = [each for each in results if is_few or each.status in FAULTS]
    for result in shown[:_MOST_FAULTS_LISTED]:
        heading = f"{result.op} {result.dtype}"
        if result.mode != DEFAULT_MODE:
            heading += f" {result.mode}"
        reason = f": {result.reason}" if result.reason else ""
        yield Text.assemble(f"{heading} ", (result.status, STYLES[result.status]), plain(reason))
        for caveat in result.caveats if is_few else []:
            yield plain(f"  * {caveat.name}: {caveat.reason}\n    {caveat.input}")
    if len(shown) > _MOST_FAULTS_LISTED:
        yield Text(f"...and {len(shown) - _MOST_FAULTS_LISTED} more that are incorrect or crash.")


def lines(report: Report, width: int) -> Iterator[Text]:
    environment = report.environment
    where = f"{environment.framework} {environment.version} on {environment.device.model} ({environment.device_name})"
    for mode in dict.fromkeys(each.mode for each in report.results):
        yield plain(f"\n{where}, {mode}", "bold")
        yield from _grid([each for each in report.results if each.mode == mode], width)
    counts: Counter[str] = Counter(each.status for each in report.results)
    legend = [Text(f"{m.symbol} {counts[s]} {s}", STYLES[s]) for s, m in MEANINGS.items() if s in counts]
    if caveats := sum(bool(each.caveats) for each in report.results):
        legend.append(Text(f"* {caveats} with caveats", "yellow"))
    yield Text.assemble("\n", Text("  ").join(legend))
    yield from _details(report.results)
