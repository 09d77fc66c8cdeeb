"""A report as a coloured op x dtype table, fitted to the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.text import Text

from dtypematrix.answering.measurements import MAY_HAVE_FALLEN_BACK, checks_of, how_checked, merged_caveats
from dtypematrix.cli.terminal import SERIOUS_STYLE, STYLES, plain, status_style
from dtypematrix.names.dtypes import dtype_order
from dtypematrix.names.modes import DEFAULT_MODE
from dtypematrix.names.ops import op_order
from dtypematrix.reports.accuracy import accuracy_lines, figure
from dtypematrix.reports.dry_runs import how_far
from dtypematrix.reports.format import CaseResult, Report, Result
from dtypematrix.reports.statuses import VERDICTS
from dtypematrix.reports.wording import counted, plainest_call_sentence, with_serious_caveats
from dtypematrix_worker.runner.judge.findings import FAULTS

# With this many cells or fewer, each one is described in full.
_FEW = 12
_MOST_LISTED = 20
_WIDEST_FIGURE = len("1.23e+100")
_SERIOUS_MARK = "†"
_MINOR_MARK = "*"


def _short(dtype: str) -> str:
    if "_" in dtype:
        return dtype.partition("_")[2]
    return dtype.replace("float", "f").replace("complex", "c").replace("uint", "u").replace("int", "i")


def _column_groups(dtypes: Sequence[str], room: int, narrowest: int = 2) -> list[dict[str, str]]:
    """Each dtype's heading, in as many tables as the room demands."""
    shorten = sum(len(dtype) + 1 for dtype in dtypes) > room
    groups: list[dict[str, str]] = [{}]
    for dtype in dtypes:
        heading = f"{_short(dtype) if shorten else dtype:<{narrowest}} "
        if groups[-1] and len("".join([*groups[-1].values(), heading])) > room:
            groups.append({})
        groups[-1][dtype] = heading
    return groups


def _mark(result: Result | None, width: int) -> Text:
    if result is None:
        return Text(" " * width)
    mark = VERDICTS[result.verdict].symbol
    if result.serious_caveats:
        mark += _SERIOUS_MARK
    elif result.caveats:
        mark += _MINOR_MARK
    return Text(mark.ljust(width), status_style(result.verdict, len(result.serious_caveats)))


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


def _error_grid(results: Sequence[Result], width: int) -> Iterator[Text]:
    """The ops that are not exact. If they are many, the least accurate."""
    cells = {(each.op, each.dtype): each.accuracy for each in results if each.accuracy}
    least_accurate_first = sorted(cells, key=lambda cell: -cells[cell].ulps)
    inexact = list(dict.fromkeys(op for op, dtype in least_accurate_first if cells[op, dtype].ulps))
    ops = sorted(inexact[:_MOST_LISTED], key=op_order)
    if not ops:
        return
    yield Text("\nLargest error in ulps, where 0.5 is correct rounding", "bold")
    margin = max(map(len, ops)) + 1
    dtypes = sorted({dtype for op, dtype in cells if op in ops}, key=dtype_order)
    for headings in _column_groups(dtypes, width - margin, _WIDEST_FIGURE):
        yield Text(" " * margin + "".join(headings.values()), "bold")
        for op in ops:
            row = op.ljust(margin)
            for dtype, heading in headings.items():
                row += (figure(cells[op, dtype].ulps) if (op, dtype) in cells else "").ljust(len(heading))
            yield plain(row.rstrip())
    if len(inexact) > _MOST_LISTED:
        yield Text(f"...and {len(inexact) - _MOST_LISTED} more ops, whose errors are smaller.")


def _legend(results: Sequence[Result]) -> Text:
    counts: Counter[str] = Counter(each.verdict for each in results)
    entries = []
    for status, meaning in VERDICTS.items():
        if counts[status]:
            entries.append(Text(f"{meaning.symbol} {counts[status]} {status}", STYLES[status]))
    serious = sum(bool(each.serious_caveats) for each in results)
    if serious:
        entries.append(Text(f"{_SERIOUS_MARK} {serious} with serious caveats", SERIOUS_STYLE))
    if minor := sum(bool(each.caveats) for each in results) - serious:
        entries.append(Text(f"{_MINOR_MARK} {minor} with only minor caveats", "yellow"))
    return Text("  ").join(entries)


def _headline(result: Result) -> Text:
    cell = f"{result.op} {result.dtype}"
    if result.mode != DEFAULT_MODE:
        cell += f" {result.mode}"
    serious = len(result.serious_caveats)
    status = Text(with_serious_caveats(result.verdict, serious), status_style(result.verdict, serious))
    reason = f": {result.reason}" if result.reason else ""
    if result.reaches:
        reason = f": it {how_far(result.reaches)}"
    return Text.assemble(f"{cell} ", status, plain(reason))


def _caveat_line(caveat: CaseResult) -> Text:
    return plain(f"  {caveat.described_as_a_caveat()}")


def _in_full(result: Result) -> Iterator[Text]:
    yield _headline(result)
    for caveat in merged_caveats([result]):
        yield _caveat_line(caveat)
        if caveat.input:
            yield plain(f"    {caveat.input}")
    if checked := how_checked([result]):
        yield plain(f"  {checked}")
    for line in accuracy_lines(result.accuracy):
        yield plain(f"  {line}")
    for case in result.dropped_cases:
        yield plain(f"  dropped, {case.name}: {case.reason}")


def _the_gravest(results: Sequence[Result]) -> Iterator[Text]:
    faulty = [each for each in results if each.status in FAULTS]
    yield from map(_headline, faulty[:_MOST_LISTED])
    if len(faulty) > _MOST_LISTED:
        yield Text(f"...and {len(faulty) - _MOST_LISTED} more that are incorrect or crash.")
    risky = [each for each in results if each.serious_caveats and each.status not in FAULTS]
    for result in risky[:_MOST_LISTED]:
        yield _headline(result)
        yield _caveat_line(result.serious_caveats[0])
    if len(risky) > _MOST_LISTED:
        yield Text(f"...and {len(risky) - _MOST_LISTED} more with serious caveats.")


def _totals(results: Sequence[Result]) -> Iterator[Text]:
    """How the cells were checked, and what the plainest call does in the partial ones."""
    counts = Counter(check.sentence for each in results for check in checks_of([each]))
    rows = counts.most_common()
    rows.append((MAY_HAVE_FALLEN_BACK, sum(each.may_have_fallen_back for each in results)))
    dropping = sum(bool(each.dropped_cases) for each in results)
    rows.append(("Some ordinary cases could not be judged, and were dropped.", dropping))
    for works in (True, False):
        count = sum(each.plainest_call_works is works for each in results)
        rows.append((plainest_call_sentence(works) or "", count))
    for sentence, count in rows:
        if count:
            yield plain(f"{counted(count, 'cell'):>12}  {sentence}")


def lines(report: Report, width: int) -> Iterator[Text]:
    environment = report.environment
    where = f"{environment.framework} {environment.version} on {environment.device.model} ({environment.device_name})"
    for mode in dict.fromkeys(each.mode for each in report.results):
        yield plain(f"\n{where}, {mode}", "bold")
        of_the_mode = [each for each in report.results if each.mode == mode]
        yield from _grid(of_the_mode, width)
        if len(report.results) > _FEW:
            yield from _error_grid(of_the_mode, width)
    yield Text.assemble("\n", _legend(report.results))
    if len(report.results) <= _FEW:
        for result in report.results:
            yield from _in_full(result)
    else:
        yield from _totals(report.results)
        yield from _the_gravest(report.results)
