"""Snapshots, put together from stored JSON that is never parsed."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import Connection

from dtypematrix.measurements import Origin
from dtypematrix.names.versions import public_version, version_matches
from dtypematrix.snapshot import Names, key_of, render
from dtypematrix_server.storage.overview import Overview
from dtypematrix_server.storage.timeline import Series, bodies_of, cells_among, timelines
from dtypematrix_server.web.etags import CompressedJson


@dataclass(frozen=True)
class SnapshotFilter:
    """An empty set stands for all."""

    frameworks: frozenset[str]
    versions: frozenset[str]
    devices: frozenset[str]
    ops: frozenset[str]
    dtypes: frozenset[str]
    modes: frozenset[str]

    def has_series(self, series: Series) -> bool:
        is_of_a_framework = not self.frameworks or series.framework in self.frameworks
        is_on_a_device = not self.devices or any(series.runs[0].origin.is_on(device) for device in self.devices)
        return is_of_a_framework and is_on_a_device

    def has_version_of(self, origin: Origin) -> bool:
        version = public_version(origin.version)
        return not self.versions or any(version_matches(version, asked) for asked in self.versions)


def _build(connection: Connection, overview: Overview, wanted: SnapshotFilter, site: str) -> bytes:
    series = [each for each in overview.series if wanted.has_series(each)]
    every_origin = [run.origin for each in series for run in each.runs]
    origins = {origin.run: origin for origin in every_origin if wanted.has_version_of(origin)}

    result_ids_by_run: dict[str, dict[str, int]] = defaultdict(dict)
    conditions = cells_among(wanted.ops, wanted.dtypes, wanted.modes)
    for cell, of_cell in timelines(connection, series, *conditions).items():
        for timeline in of_cell:
            for pointer in timeline.latest(origins):
                result_ids_by_run[pointer.origin.run][key_of(*cell)] = pointer.result_id
    bodies = bodies_of(connection, {result_id for ids in result_ids_by_run.values() for result_id in ids.values()})
    runs = []
    for run, ids in result_ids_by_run.items():
        runs.append((origins[run], {key: bodies[result_id] for key, result_id in ids.items()}))

    vocabulary = overview.vocabulary
    names = Names(
        ops=sorted(vocabulary.ops),
        dtypes=sorted(vocabulary.dtypes),
        frameworks=sorted(vocabulary.frameworks),
        devices=sorted(vocabulary.devices.reported),
    )
    return render(site, names, overview.notes, runs)


def snapshot_of(connection: Connection, overview: Overview, wanted: SnapshotFilter, site: str) -> CompressedJson:
    return overview.remember((wanted, site), lambda: CompressedJson.of(_build(connection, overview, wanted, site)))
