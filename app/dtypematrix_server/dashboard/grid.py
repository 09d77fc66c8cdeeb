"""A matrix laid out in rows and columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup, escape

from dtypematrix.names.dtypes import DTYPES
from dtypematrix.names.ops import CORE_OPS
from dtypematrix.names.versions import preference, public_version
from dtypematrix.statuses import MEANINGS
from dtypematrix_server.support.matrix import Matrix, MatrixCell
from dtypematrix_server.web.rendering import query

_NAMESPACES = ("fft", "linalg", "masked", "signal", "special")


@dataclass(frozen=True)
class Column:
    name: str
    starts_family: bool
    # Of its cells with a known status, the percentage that is supported.
    share: int | None


@dataclass(frozen=True)
class Row:
    op: str
    label: str
    # The statuses in it, and `caveat`, for filtering.
    has: set[str]
    cells: Markup


def family_of(op: str) -> str:
    if op in CORE_OPS:
        return CORE_OPS[op]
    return namespace if (namespace := op.partition(".")[0]) in _NAMESPACES else "other ops"


def _family_order(op: str) -> tuple[bool, bool, str]:
    """The core ops, which are in order already, then each namespace, then the rest."""
    family = "" if op in CORE_OPS else family_of(op)
    return bool(family), family == "other ops", family


def _share(cells: Sequence[MatrixCell]) -> int | None:
    verdicts = [cell.supported for cell in cells if cell.supported is not None]
    return round(100 * sum(verdicts) / len(verdicts)) if verdicts else None


class Grid:
    def __init__(self, matrix: Matrix, root: str) -> None:
        self._field = matrix.columns.removesuffix("s")
        versions = {item.version for item in matrix.items if item.version}
        self.newest = max(versions, key=lambda each: preference(public_version(each)), default="")
        # Without a version each cell is its newest known result, which need not be the heading's.
        self.has_older = len(versions) > 1 and matrix.columns != "versions"
        by_row: dict[tuple[str, str], dict[str, MatrixCell]] = {}
        by_column: dict[str, list[MatrixCell]] = {}
        for item in matrix.items:
            column = getattr(item, self._field)
            by_row.setdefault((item.op, "" if self._field == "dtype" else item.dtype), {})[column] = item
            by_column.setdefault(column, []).append(item)
        names = matrix.dtypes if self._field == "dtype" else sorted(by_column)
        names = sorted(names, key=public_version) if self._field == "version" else names
        families = [DTYPES.get(name, "other") if self._field == "dtype" else "" for name in names]
        self.columns = [
            Column(name, bool(index) and family != families[index - 1], _share(by_column[name]))
            for index, (name, family) in enumerate(zip(names, families, strict=True))
        ]

        scope = {"device": matrix.device, "version": matrix.version, self._field: None}
        unusual = {
            "framework": matrix.framework != "torch" and matrix.framework,
            "mode": matrix.mode != "forward" and matrix.mode,
        }
        self._address = f"{root}/ui/cell?{query(**scope, **unusual)}"
        self._endings = [f"&amp;{escape(query(**{self._field: each.name}))}" for each in self.columns]
        shows_dtype = self._field != "dtype" and len(matrix.dtypes) > 1
        rows = [self._row(op, dtype, cells, shows_dtype) for (op, dtype), cells in by_row.items()]
        rows.sort(key=lambda row: _family_order(row.op))
        self.families = [(family, list(each)) for family, each in groupby(rows, lambda row: family_of(row.op))]

    def _row(self, op: str, dtype: str, cells: dict[str, MatrixCell], shows_dtype: bool) -> Row:
        """Its cells are joined here, since a template takes several times as long over twenty thousand of them."""
        address = escape(self._address + "&" * (self._address[-1] != "?") + query(op=op, dtype=dtype))
        has, parts = set[str](), []
        for column, ending in zip(self.columns, self._endings, strict=True):
            cell = cells.get(column.name)
            status = cell.status if cell else "unknown"
            marks = [status, "caveat"] if cell and cell.caveats else [status]
            has.update(marks)
            marks += ["older"] * bool(self.has_older and cell and cell.version not in (None, self.newest))
            link = (
                f'<a class="{" ".join(marks)}" tabindex="-1" aria-label="{", ".join(marks)}" href="{address}{ending}">'
            )
            parts.append(f"<td{' class=gap' * column.starts_family}>{link}{MEANINGS[status].symbol}</a></td>")
        return Row(op, f"{op} · {dtype}" if shows_dtype else op, has, Markup("".join(parts)))
