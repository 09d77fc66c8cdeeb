"""Changes to the program's own statements: computing a few in float32, or casting what one of them mixes."""

import ast
import difflib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dtypematrix.numerics.findings import NumericFault, SourceLine

_MODULE = "module"
_MOST_STATEMENTS = 4
# They tell about a tensor, and compute nothing from its values.
_FACTS = ("dtype", "shape", "device", "ndim", "size", "dim", "numel", "float")
_Statement = ast.Assign | ast.AnnAssign | ast.Return | ast.Expr


@dataclass(frozen=True)
class SourceEdit:
    path: str
    where: str
    line: int
    # The whole file.
    text: str
    diff: str
    summary: str


def _statements_from(line: int, node: ast.AST, is_in_a_function: bool = False) -> list[_Statement]:
    """The simple one that holds the line, and those that follow it. Only a function's code can be tried."""
    is_in_a_function |= isinstance(node, ast.FunctionDef)
    for _, block in ast.iter_fields(node):
        for position, each in enumerate(block if isinstance(block, list) else ()):
            if isinstance(each, ast.stmt) and each.lineno <= line <= (each.end_lineno or 0):
                if not isinstance(each, _Statement):
                    return _statements_from(line, each, is_in_a_function)
                following = block[position : position + _MOST_STATEMENTS] if is_in_a_function else []
                ends = [number for number, other in enumerate(following) if not isinstance(other, _Statement)]
                return list(following[: min(ends, default=None)])
    return []


def _source_of(site: SourceLine) -> str | None:
    """None for a library's file, which the user would not change."""
    if site.phase == "optimiser" or site.is_in_a_library:
        return None
    try:
        text = Path(site.path).read_text("utf-8")
        ast.parse(text)
    except (OSError, ValueError, SyntaxError):
        return None
    return text


@dataclass
class _Rewriting:
    site: SourceLine
    source: str
    # Each has a line, the columns that it replaces, and its text.
    changes: list[tuple[int, int, int, str]] = field(default_factory=list)

    def append(self, node: ast.expr, text: str) -> None:
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        if not isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
            self.changes.append((node.lineno, node.col_offset, node.col_offset, "("))
            text = f"){text}"
        self.changes.append((node.end_lineno, node.end_col_offset, node.end_col_offset, text))

    def replace(self, node: ast.expr, text: str) -> None:
        self.changes.append((node.lineno, node.col_offset, node.end_col_offset or 0, text))

    def edit(self, summary: str, block: tuple[str, range] | None = None) -> SourceEdit:
        """`block` is a `with` statement, and the lines to put under it."""
        before = self.source.split("\n")
        # ast counts columns in bytes. Of two changes at one place, the later one goes after the other.
        lines = [each.encode() for each in before]
        for line, start, end, text in sorted(self.changes, key=lambda each: each[:2])[::-1]:
            lines[line - 1] = lines[line - 1][:start] + text.encode() + lines[line - 1][end:]
        after = [each.decode() for each in lines]
        if block:
            header, within = block
            body = after[within.start - 1 : within.stop - 1]
            indent = body[0].removesuffix(body[0].lstrip())
            after[within.start - 1 : within.stop - 1] = [indent + header, *(f"    {each}".rstrip() for each in body)]
        name = self.site.where.rpartition(":")[0]
        diff = "\n".join(difflib.unified_diff(before, after, name, name, n=0, lineterm=""))
        return SourceEdit(self.site.path, name, self.site.line, "\n".join(after), diff, summary)


def _operands(node: ast.AST, names: dict[str, str], *, enters_modules: bool) -> Iterator[ast.expr]:
    """Its variables that hold tensors, its reads of their dtypes, and its calls of modules."""
    if isinstance(node, ast.Name | ast.Attribute) and names.get(ast.unparse(node), _MODULE) != _MODULE:
        yield node
    elif isinstance(node, ast.Attribute) and node.attr in _FACTS and ast.unparse(node.value) in names:
        if node.attr == "dtype":
            yield node
    elif isinstance(node, ast.Call) and names.get(ast.unparse(node.func)) == _MODULE and not enters_modules:
        yield node
    else:
        for child in ast.iter_child_nodes(node):
            yield from _operands(child, names, enters_modules=enters_modules)


def _names_in(node: ast.AST, context: type) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, context)}


def _widened(
    fault: NumericFault, source: str, statements: Sequence[_Statement], dtype: str, autocast: str | None
) -> SourceEdit | None:
    rewriting = _Rewriting(fault.site, source)
    wide: set[str] = set()
    narrow: list[str] = []
    for statement in statements:
        if statement.value is None or isinstance(statement, ast.Expr):
            return None
        for operand in _operands(statement.value, fault.names, enters_modules=False):
            name = ast.unparse(operand)
            if isinstance(operand, ast.Call):
                # Its weights would not take float32.
                if wide & _names_in(operand, ast.Load):
                    return None
                rewriting.append(operand, ".float()")
            elif name.endswith(".dtype"):
                rewriting.replace(operand, "torch.float32")
            elif fault.names[name] == dtype and name not in wide:
                rewriting.append(operand, ".float()")
                narrow.append(name)
        if statement is not statements[-1]:
            wide |= _names_in(statement, ast.Store)
    if not rewriting.changes:
        return None
    first, end = statements[0].lineno, statements[-1].end_lineno or 0
    lines = f"line {first}" if first == end else f"lines {first} to {end}"
    summary = f"compute {lines} of {Path(fault.site.path).name} in float32"
    if autocast:
        return rewriting.edit(summary, (f'with torch.autocast("{autocast}", enabled=False):', range(first, end + 1)))
    back = next((f"{name}.dtype" for name in narrow if name not in wide), f"torch.{dtype}")
    last = statements[-1].value
    assert last is not None
    for result in last.elts if isinstance(last, ast.Tuple) else [last]:
        rewriting.append(result, f".to({back})")
    return rewriting.edit(summary)


def widening_edits(
    fault: NumericFault, dtype: str, too_large: Collection[tuple[str, int]], autocast: str | None
) -> Iterator[SourceEdit]:
    """Shortest first. Each ends at a statement whose result the dtype can hold. `autocast` names a device."""
    site = fault.site
    source = _source_of(site)
    # In a layer of torch's own, the line only calls the layer.
    if source is None or (site.module_class and not re.search(rf"\bclass {site.module_class}\b", source)):
        return
    statements = _statements_from(site.line, ast.parse(source))
    last_line = fault.magnifier.line if fault.magnifier and fault.magnifier.path == site.path else 0
    for count, last in enumerate(statements, 1):
        lines = range(last.lineno, (last.end_lineno or 0) + 1)
        if lines[-1] < last_line or ((site.path, last.lineno) in too_large and not autocast):
            continue
        if edit := _widened(fault, source, statements[:count], dtype, autocast):
            yield edit


def narrowing_edits(fault: NumericFault, dtype: str) -> Iterator[SourceEdit]:
    """For a statement that raises since it is given float32 tensors that the program made itself."""
    source = _source_of(fault.site)
    statements = _statements_from(fault.site.line, ast.parse(source)) if source else []
    if source is None or not statements or statements[0].value is None:
        return
    operands = [(each, ast.unparse(each)) for each in _operands(statements[0].value, fault.names, enters_modules=True)]
    wide = [(each, name) for each, name in operands if fault.names.get(name) == "float32"]
    target = next((f"{name}.dtype" for _, name in operands if fault.names.get(name) == dtype), f"torch.{dtype}")
    rewriting = _Rewriting(fault.site, source)
    for operand, _ in wide:
        rewriting.append(operand, f".to({target})")
    if wide:
        names = " and ".join(dict.fromkeys(name for _, name in wide))
        yield rewriting.edit(f"cast {names} at line {fault.site.line} of {Path(fault.site.path).name}")
