"""Snapshots, put together from stored JSON that is never parsed."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import Connection

from dtypematrix.measurements import Origin
from dtypematrix.names.versions import public_version, version_matches
from dtypematrix.snapshot import Names, key_of, render
from dtypematrix_server.storage.overview import Overview
from dtypematrix_server.storage.timeline import bodies_of, timelines
from dtypematrix_server.support.service import only
from dtypematrix_server.web.etags import etag_of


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


def _build(connection: Connection, overview: Overview, wanted: Wanted, site: str) -> tuple[bytes, str]:
    series = [each for each in overview.series if wanted.has_series_of(each.runs[0].origin)]
    origins = {run.origin.run: run.origin for each in series for run in each.runs if wanted.has_version_of(run.origin)}
    by_run: dict[str, dict[str, int]] = defaultdict(dict)
    for cell, lines in timelines(connection, series, *only(wanted.ops, wanted.dtypes, *wanted.modes)).items():
        for line in lines:
            for found in line.latest(origins):
                by_run[found.origin.run][key_of(*cell)] = found.result_id
    bodies = bodies_of(connection, {each for ids in by_run.values() for each in ids.values()})
    runs = [(origins[run], {key: bodies[each] for key, each in ids.items()}) for run, ids in by_run.items()]
    vocabulary = overview.vocabulary
    names = Names(
        ops=sorted(vocabulary.ops),
        dtypes=sorted(vocabulary.dtypes),
        frameworks=sorted(vocabulary.frameworks),
        devices=sorted(vocabulary.devices.reported),
    )
    data = render(site, names, overview.notes, runs)
    return data, etag_of(data)


def snapshot_of(connection: Connection, overview: Overview, wanted: Wanted, site: str) -> tuple[bytes, str]:
    """Its bytes and its ETag."""
    return overview.remember((wanted, site), lambda: _build(connection, overview, wanted, site))
