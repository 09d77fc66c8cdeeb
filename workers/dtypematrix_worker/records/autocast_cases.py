"""A record's cases as autocast meets them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dtypematrix_worker.records.number_formats import FLOAT32, Format
from dtypematrix_worker.records.op import Case
from dtypematrix_worker.runner.variations.autocast import mixtures


def under_autocast(cases: Sequence[Case], fmt: Format) -> Iterator[Case]:
    """The dtype holds the values of the float32 operands too, so a result is right whichever it was computed in."""
    for case in (each for each in cases if not each.edge and not each.may_refuse):
        names = [name for name, each in case.tensors.items() if each.format is fmt]
        for mixture in mixtures(range(len(names))):
            wide = {names[each]: replace(case.tensors[names[each]], format=FLOAT32) for each in mixture.in_float32}
            named = replace(case, name=f"{mixture.name}: {case.name}", control=case.control or case.name)
            yield replace(named, args={**case.args, **wide}, edge=mixture.is_edge)
    yield from (each for each in cases if each.edge)
