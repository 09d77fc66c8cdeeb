"""Answers for this machine: from a snapshot, else the server, else a probe. A source that fails is passed over."""

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

from dtypematrix.answers import Answer, answer_from
from dtypematrix.client import Client
from dtypematrix.errors import BadInput, BadName, DtypematrixError
from dtypematrix.measurements import Measurement, Origin
from dtypematrix.names.devices import DeviceNames
from dtypematrix.names.dtypes import resolve_dtype
from dtypematrix.names.frameworks import Mode
from dtypematrix.names.ops import CORE_OPS, canonical_op, catalogue_names, resolve_op
from dtypematrix.names.spelling import clean
from dtypematrix.names.versions import public_version
from dtypematrix.questions import Question, Scope
from dtypematrix.report import Result
from dtypematrix.snapshot import Snapshot
from dtypematrix.testing import current
from dtypematrix.testing.cache import Cache
from dtypematrix.testing.machine import DEVICES, LocalDevice, build_stamp, devices_of, fingerprint, local
from dtypematrix.testing.settings import TestingSettings

SERVER_SECONDS = 2.0
# Real devices of torch's that have no kernels, or none that we can probe.
_UNPROBED_DEVICES = {"meta", "lazy", "xla", "hpu", "npu", "mtia", "mlu", "musa", "privateuseone", "vulkan"}


def _within(seconds: float, work: Callable[[], bytes]) -> bytes:
    """A socket's timeout would not cover a slow name lookup, or a reply that trickles in."""
    outcome: Future[bytes] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return outcome.result(seconds)


class Sources:
    def __init__(self, settings: TestingSettings) -> None:
        self.settings = settings
        self._cache = Cache()
        self._devices: dict[str, list[LocalDevice]] = {}
        self._fetched: dict[str, Snapshot | None] = {}
        self._answers: dict[tuple[str, ...], Answer] = {}

    def _warn_once(self, message: str) -> None:
        def warn() -> bytes:
            current.warn(f"dtypematrix: {message}")
            return b""

        self._cache.once_per_run(("warning", message), warn)

    def devices(self, framework: str) -> list[LocalDevice]:
        def look() -> bytes:
            try:
                return DEVICES.dump_json(devices_of(framework, self._cache))
            except Exception as error:
                self._warn_once(f"this machine could not be identified, so its tests run. {error}")
                return b"[]"

        if framework not in self._devices:
            key = ("devices", framework, fingerprint(framework))
            self._devices[framework] = DEVICES.validate_json(self._cache.once_per_run(key, look))
        return self._devices[framework]

    @cached_property
    def _snapshot(self) -> Snapshot | None:
        # Unlike an outage, a missing or damaged file would never mend itself, so it is an error.
        return (
            Snapshot.read(self.settings.snapshot) if self.settings.snapshot and self.settings.uses("snapshot") else None
        )

    @property
    def _has_a_server(self) -> bool:
        return bool(self.settings.url) and self.settings.uses("server")

    def _from_the_server(self, framework: str) -> Snapshot | None:
        def request() -> bytes:
            etag, _, held = (self._cache.read(key) or b"").partition(b"\n")
            with Client(self.settings.url, timeout=SERVER_SECONDS) as client:
                response = client.snapshot(
                    {"framework": [framework], "version": versions, "model": models}, etag.decode()
                )
            if response.status_code == 304:
                return held
            self._cache.write(key, response.headers.get("etag", "").encode() + b"\n" + response.content)
            return response.content

        def fetch() -> bytes:
            try:
                data = _within(SERVER_SECONDS, request)
                self._fetched[framework] = Snapshot.parse(data, "Its reply")
                return data
            except Exception as error:
                cause = f"no reply in {SERVER_SECONDS:g} seconds" if isinstance(error, TimeoutError) else error
                self._warn_once(f"the server is not used in this run: {cause}")
                return b""

        if framework not in self._fetched and self._has_a_server and self.devices(framework):
            here = [each.environment for each in self.devices(framework)]
            versions, models = [str(public_version(here[0].version))], sorted({each.device.model for each in here})
            key = ("server", self.settings.url, framework, versions, models)
            data = self._cache.once_per_run(key, fetch)
            if framework not in self._fetched:
                self._fetched[framework] = Snapshot.parse(data) if data else None
        return self._fetched.get(framework)

    def _snapshots(self, framework: str) -> Iterator[tuple[str, Snapshot]]:
        if self._snapshot:
            yield "snapshot", self._snapshot
        if fetched := self._from_the_server(framework):
            yield "server", fetched

    def _device(self, framework: str, asked: str) -> tuple[str, LocalDevice | None]:
        """Its canonical name, and the device if this machine has it."""
        present, (name, index) = self.devices(framework), re.findall(r"(?s)^(.*?)(?::(\d+))?$", clean(asked))[0]
        if name in _UNPROBED_DEVICES:
            return name, None
        if name not in ("local", "gpu"):
            name = DeviceNames([(each.environment.device, each.environment.device_name) for each in present]).resolve(
                name
            )
        for each in present:
            device = each.environment.device
            aliases = ["local"] + ["gpu"] * (device.backend != "cpu") + ["cuda"] * (device.backend == "rocm")
            if name in (*device.selectors, *aliases) and (index in ("", str(each.index)) or device.backend == "cpu"):
                return device.model, each
        if present:
            self._warn_once(f"this machine has no device {clean(asked)}, so nothing is known of it and its tests run.")
        return name, None

    def _resolved(self, framework: str, typed: str, kind: str) -> str:
        resolve = resolve_op if kind == "ops" else resolve_dtype
        with suppress(BadName):
            return resolve(typed, catalogue_names() if kind == "ops" else ())
        known = {name for _, each in self._snapshots(framework) for name in getattr(each.vocabulary, kind)}
        try:
            return resolve(typed, known | (catalogue_names() if kind == "ops" else set()))
        except BadName:
            # A user's own op, such as mylib.swiglu, may be known only to the server that is away.
            is_unverifiable = self._has_a_server and not self._fetched.get(framework)
            if kind == "ops" and is_unverifiable and "." in canonical_op(typed):
                return canonical_op(typed)
            raise

    def _probed(self, device: LocalDevice, question: Question) -> Measurement | None:
        cell = (question.op, question.dtype, question.scope.mode)
        key = (
            "probe",
            device.environment.model_dump(),
            build_stamp(question.scope.framework),
            cell,
            local().revision(question.op),
        )

        def probe() -> bytes:
            if (data := self._cache.read(key)) is not None:
                return data
            try:
                result = local().probe(device, *cell)
            except BadInput:
                return b""  # No probe has this cell.
            except DtypematrixError as error:
                self._warn_once(f"this machine could not be probed, so its tests run. {error}")
                return b""
            data = result.model_dump_json().encode()
            if result.status != "unknown":
                self._cache.write(key, data)
            return data

        if not (data := self._cache.once_per_run(key, probe)):
            return None
        where = device.environment
        identity = (where.framework, where.version, where.device, where.device_name, where.variant)
        return Measurement(
            Origin("local", datetime.now(UTC), "local probe", *identity), Result.from_stored(data.decode())
        )

    def _measurements(self, device: LocalDevice, question: Question) -> Iterator[list[Measurement]]:
        for source, snapshot in self._snapshots(question.scope.framework):
            found = [each for each in snapshot.measurements(question) if each.origin.is_in(question.scope)]
            here = device.environment
            same_build = [m for m in found if (m.origin.version, m.origin.variant) == (here.version, here.variant)]
            yield [replace(each, origin=replace(each.origin, source=source)) for each in same_build or found]
        is_probeable = question.op in CORE_OPS or question.scope.framework == "torch"
        if self.settings.uses("probe") and is_probeable and (probed := self._probed(device, question)):
            yield [probed]

    def _ask(self, framework: str, op: str, dtype: str, device: str, mode: Mode) -> Answer:
        op, dtype = self._resolved(framework, op, "ops"), self._resolved(framework, dtype, "dtypes")
        name, present = self._device(framework, device)
        version = str(public_version(present.environment.version)) if present else None
        question = Question(op, dtype, Scope(framework, version, name, mode))
        site = (self.settings.url or "").rstrip("/")
        answer = answer_from(question, [], site=site)
        for measurements in self._measurements(present, question) if present else ():
            if measurements and (answer := answer_from(question, measurements, site=site)).supported is not None:
                break
        return answer

    def ask(self, framework: str, op: str, dtype: str, device: str, mode: Mode) -> Answer:
        key = (framework, op, dtype, device, mode)
        if key not in self._answers:
            self._answers[key] = self._ask(*key)
        return self._answers[key]
