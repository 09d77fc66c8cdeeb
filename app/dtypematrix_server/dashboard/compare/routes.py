"""The page that compares two environments."""

from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from dtypematrix.history.accuracy import AccuracyDifference
from dtypematrix.history.sides import understand_side
from dtypematrix.names.devices import dry_run_model
from dtypematrix_server.dashboard.cell.error_plot import Axes
from dtypematrix_server.dashboard.compare import page
from dtypematrix_server.dashboard.forms.narrowing import Narrowed
from dtypematrix_server.history.service import diff_of
from dtypematrix_server.web.dependencies import Reading
from dtypematrix_server.web.paging import Paging
from dtypematrix_server.web.rendering import render

pages = APIRouter(include_in_schema=False)

_ROWS = 300
_ROWS_WITH_PLOTS = 50


def _key_of(cell: page.OneSided | AccuracyDifference) -> str:
    return f"{cell.op}/{cell.dtype}/{cell.mode}"


@pages.get("/ui/compare")
def compare_page(
    request: Request,
    read: Reading,
    narrowing: Narrowed,
    base: str = "",
    head: str = "",
    kind: str = "",
    only: Literal["base", "head", "accuracy", ""] = "",
    cursor: str | None = None,
) -> HTMLResponse:
    paging = Paging(cursor, _ROWS)
    with read() as (connection, overview):
        names = page.sides_to_offer(overview.origins)
        head = head or next(iter([name for name in names if not name.endswith(dry_run_model(""))] or names), "")
        base = base or page.default_base(names, head)
        if not base or not head:
            return render(request, "compare.html", diff=None, narrowing=narrowing)
        diff = diff_of(connection, overview, base, head, narrowing.filter)
        context = {"names": names, "diff": diff, "narrowing": narrowing, "only": only}
        sides = [understand_side(overview.vocabulary, overview.origins, each) for each in (base, head)]
        if only == "accuracy":
            errors = Paging(cursor, _ROWS_WITH_PLOTS).page_of(diff.accuracy, _key_of)
            context |= {"sides": sides, "axes_that_fit": Axes.that_fit}
            return render(request, "compare.html", **context, kind="", shown=errors)
        if only:
            side, other = sides if only == "base" else reversed(sides)
            cells = page.one_sided(connection, overview, side, other, narrowing.filter)
            shown = paging.page_of(cells, _key_of)
            return render(request, "compare.html", **context, kind="", shown=shown, side=side, other=other)

    kind = page.resolve_heading(overview, kind) if kind.strip() else ""
    chosen = [each for each in diff.items if kind in ("", each.heading)]
    changes = paging.page_of(chosen, lambda change: change.id)
    return render(request, "compare.html", **context, kind=kind, shown=changes, none_of_kind=page.none_under(kind))
