"""The page: for each report its environment, its counts, its faults and its grids."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dtypematrix.answering.measurements import checks_of
from dtypematrix.names.dtypes import dtype_order
from dtypematrix.names.ops import op_order
from dtypematrix.page.evidence import cell_name, has_evidence, panel
from dtypematrix.page.markup import Content, Html, html_of, mark, quiet, tag
from dtypematrix.reports.accuracy import CORRECTLY_ROUNDED, accuracy_lines, figure
from dtypematrix.reports.format import Report, Result
from dtypematrix.reports.statuses import VERDICTS
from dtypematrix.reports.wording import counted, with_serious_caveats

_STYLES = Path(__file__).parent / "styles"
_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)

# The address of each cell's evidence, by the cell's name.
_Links = Mapping[str, str]


def _title(report: Report) -> str:
    where = report.environment
    return f"{where.framework} {where.version} on {where.device.model}"


def _facts(report: Report) -> Html:
    where = report.environment
    settings = [f"{name} {value}" for name, value in (where.variant | where.details).items()]
    verb = "tried with no real card" if where.device.is_a_dry_run else "measured"
    measured = f"{counted(len(report.results), 'cell')} {verb} on {report.finished_at:%Y-%m-%d}"
    return tag(
        "p",
        ", ".join([f"{where.device_name} ({where.backend}, {where.arch})", *settings]),
        Html("<br>"),
        f"{measured} by dtypematrix, in run {report.id}",
        class_="quiet detail",
    )


def _caveat_classes(result: Result) -> str:
    if result.serious_caveats:
        return "caveat serious"
    return "caveat" if result.caveats else ""


def _counts(results: Sequence[Result]) -> Iterator[Html]:
    """They are the legend too."""
    statuses: Counter[str] = Counter(each.verdict for each in results)
    for status, meaning in VERDICTS.items():
        if statuses[status]:
            yield tag("li", mark(status), f" {statuses[status]:,} {status}", title=meaning.description)
    caveats = Counter(map(_caveat_classes, results))
    for classes, label in {"caveat serious": "with serious caveats", "caveat": "with only minor caveats"}.items():
        if caveats[classes]:
            yield tag("li", mark("supported", classes), f" {caveats[classes]:,} {label}")


def _method(results: Sequence[Result]) -> Html:
    statuses = {each.verdict for each in results}
    meanings = [f"{status}: {each.description}." for status, each in VERDICTS.items() if status in statuses]
    meanings.append("A caveat is a fault in an edge case. It does not decide the status.")
    checks = Counter(check.sentence for each in results for check in checks_of([each]))
    counts = [f"{counted(count, 'cell')}: {sentence}" for sentence, count in checks.most_common()]
    summary = tag("summary", "What the statuses mean, and how the values were checked")
    return tag("details", summary, [tag("p", line) for line in [*meanings, *counts]])


def _fault_line(result: Result, links: _Links) -> Html:
    reason = result.reason
    if result.status not in ("incorrect", "crash"):
        caveat = result.serious_caveats[0]
        reason = f"{caveat.name}: {caveat.reason or caveat.status}"
    link = tag("a", cell_name(result), href=links[cell_name(result)])
    return tag("li", mark(result.status, _caveat_classes(result)), " ", link, " ", quiet(reason))


def _faults(results: Sequence[Result], links: _Links) -> Iterator[Html]:
    wrong = [each for each in results if each.status in ("incorrect", "crash")]
    risky = [each for each in results if each.serious_caveats and each.status not in ("incorrect", "crash")]
    for heading, listed in {"Wrong results and crashes": wrong, "Serious caveats": risky}.items():
        if listed:
            yield tag("h2", heading, " ", quiet(counted(len(listed), "cell")))
            yield tag("ul", [_fault_line(each, links) for each in listed], class_="box faults")


def _cell(result: Result | None, links: _Links) -> Html:
    if result is None:
        return tag("td")
    status = with_serious_caveats(result.verdict, len(result.serious_caveats))
    link = tag(
        "a",
        VERDICTS[result.verdict].symbol,
        href=links.get(cell_name(result)),
        class_=f"{result.verdict} {_caveat_classes(result)}".strip(),
        title=f"{cell_name(result)}: {status}",
    )
    return tag("td", link)


def _absent_dtypes(results: Sequence[Result]) -> set[str]:
    """A dtype that the framework lacks has no cases, and would only fill a column with dots."""
    tried = {each.dtype for each in results if each.cases or each.status != "unsupported"}
    return {each.dtype for each in results} - tried if tried else set()


def _grid(mode: str, results: Sequence[Result], links: _Links) -> Iterator[Html]:
    cells = {(each.op, each.dtype): each for each in results}
    dtypes = sorted({each.dtype for each in results}, key=dtype_order)
    headings = tag("tr", tag("th", "op"), [tag("th", tag("span", dtype), scope="col") for dtype in dtypes])
    rows = []
    for op in sorted({each.op for each in results}, key=op_order):
        marks = [_cell(cells.get((op, dtype)), links) for dtype in dtypes]
        rows.append(tag("tr", tag("th", op, scope="row"), marks))
    yield tag("h2", mode.capitalize(), " ", quiet("Click a failure or a caveat for its evidence."))
    table = tag("table", tag("thead", headings), tag("tbody", rows))
    yield tag("div", table, class_="box grid", tabindex="0", role="group", aria_label=f"Ops by dtypes, {mode}")


def _error(result: Result | None) -> Html:
    if result is None or result.accuracy is None:
        return tag("td")
    classes = "quiet" if result.accuracy.ulps <= CORRECTLY_ROUNDED else None
    return tag("td", figure(result.accuracy.ulps), class_=classes, title="\n".join(accuracy_lines(result.accuracy)))


def _errors(mode: str, results: Sequence[Result]) -> Iterator[Html]:
    cells = {(each.op, each.dtype): each for each in results if each.accuracy}
    ops = sorted({each.op for each in results if each.ulps}, key=op_order)
    dtypes = sorted({dtype for op, dtype in cells if op in ops}, key=dtype_order)
    if not ops:
        return
    headings = tag("tr", tag("th", "op"), [tag("th", dtype, scope="col") for dtype in dtypes])
    rows = [tag("tr", tag("th", op, scope="row"), [_error(cells.get((op, dtype))) for dtype in dtypes]) for op in ops]
    yield tag("h2", "Largest error in ulps", " ", quiet("0.5 is correct rounding. Point at a figure for its input."))
    table = tag("table", tag("thead", headings), tag("tbody", rows))
    yield tag("div", table, class_="box grid errors", tabindex="0", role="group", aria_label=f"Errors in ulps, {mode}")


def _article(report: Report, number: int) -> Iterator[Html]:
    absent = _absent_dtypes(report.results)
    results = [each for each in report.results if each.dtype not in absent]
    results.sort(key=lambda each: (op_order(each.op), dtype_order(each.dtype)))
    panels = {f"e{number}-{position}": each for position, each in enumerate(filter(has_evidence, results))}
    links = {cell_name(result): f"#{id}" for id, result in panels.items()}

    yield tag("h1", _title(report))
    yield _facts(report)
    yield tag("ul", _counts(report.results), class_="counts")
    yield _method(results)
    for mode in dict.fromkeys(each.mode for each in report.results):
        of_the_mode = [each for each in results if each.mode == mode]
        yield from _grid(mode, of_the_mode, links)
        yield from _errors(mode, of_the_mode)
    if absent:
        summary = tag("summary", f"Unsupported throughout: {', '.join(sorted(absent, key=dtype_order))}")
        reasons = sorted({each.reason for each in report.results if each.dtype in absent and each.reason})
        yield tag("details", summary, [tag("p", reason) for reason in reasons])
    yield from _faults(results, links)
    for id, result in panels.items():
        yield panel(result, report.environment, id)


def whole_page(title: str, stylesheet: str, content: Content) -> str:
    style = Html("".join((_STYLES / name).read_text("utf-8") for name in ("theme.css", stylesheet)))
    head = tag("head", _HEAD, tag("title", title), tag("style", style))
    return html_of([Html("<!doctype html>\n"), tag("html", head, tag("body", tag("main", content)), lang="en"), "\n"])


def page_of(reports: Sequence[Report]) -> str:
    articles = [tag("article", _article(report, number)) for number, report in enumerate(reports)]
    return whole_page(", ".join(map(_title, reports)), "report.css", articles)
