"""Snapshots, put together from stored JSON that is never parsed."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import Connection

from dtypematrix.measurements import Origin
from dtypematrix.names.versions import public_version, version_matches
from dtypematrix.snapshot import Names, key_of, render
from dtypematrix_server.catalogue.service import Known
from dtypematrix_server.catalogue.timeline import bodies_of, timelines
from dtypematrix_server.etags import etag_of
from dtypematrix_server.support.service import only


@dataclass(frozen=True)
class Wanted:
    """An empty set stands for all."""

    frameworks: frozenset[str]
    versions: frozenset[str]
    devices: frozenset[str]
    ops: frozenset[str]
    dtypes: frozenset[str]
    modes: frozenset[str]

    def has_series_of(self, origin: Origin) -> bool:
        is_on_a_device = not self.devices or any(map(origin.is_on, self.devices))
        return is_on_a_device and (not self.frameworks or origin.framework in self.frameworks)

    def has_version_of(self, origin: Origin) -> bool:
        return not self.versions or any(version_matches(public_version(origin.version), v) for v in self.versions)


def _build(connection: Connection, known: Known, wanted: Wanted, site: str) -> tuple[bytes, str]:
    series = [each for each in known.series if wanted.has_series_of(each.runs[0].origin)]
    origins = {run.origin.run: run.origin for each in series for run in each.runs if wanted.has_version_of(run.origin)}
    by_run: dict[str, dict[str, int]] = defaultdict(dict)
    for cell, lines in timelines(connection, series, *only(wanted.ops, wanted.dtypes, *wanted.modes)).items():
        for line in lines:
            for found in line.latest(origins):
                by_run[found.origin.run][key_of(*cell)] = found.result_id
    bodies = bodies_of(connection, {each for ids in by_run.values() for each in ids.values()})
    runs = [(origins[run], {key: bodies[each] for key, each in ids.items()}) for run, ids in by_run.items()]
    vocabulary = known.vocabulary
    names = Names(
        ops=sorted(vocabulary.ops),
        dtypes=sorted(vocabulary.dtypes),
        frameworks=sorted(vocabulary.frameworks),
        devices=sorted(vocabulary.devices.reported),
    )
    data = render(site, names, known.notes, runs)
    return data, etag_of(data)


def snapshot_of(connection: Connection, known: Known, wanted: Wanted, site: str) -> tuple[bytes, str]:
    """Its bytes and its ETag."""
    return known.remember((wanted, site), lambda: _build(connection, known, wanted, site))
