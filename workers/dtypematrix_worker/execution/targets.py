"""Choosing the devices to probe, and opening them."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from dtypematrix.errors import Unavailable
from dtypematrix.names.devices import LISTED, Device, DeviceNames, device_model
from dtypematrix.names.spelling import clean
from dtypematrix.report import Environment
from dtypematrix_worker.execution.supervisor import Host, Runner
from dtypematrix_worker.judging.error_messages import without_paths
from dtypematrix_worker.records.number_formats import FORMATS
from dtypematrix_worker.runner.channel import Message


@dataclass(frozen=True)
class Target:
    """One device, under one framework in one interpreter."""

    python: str
    framework: str
    backend: str = "cpu"
    index: int = 0

    def runner(self, host: Host, paths: Sequence[str] = ()) -> Runner:
        opening = {"do": "open", "backend": self.backend, "index": self.index, "dtypes": [*FORMATS]}
        return Runner(host, {**opening, "paths": list(paths)})

    def host(self, preload: Message | None = None) -> Host:
        # A process that has initialised an accelerator must never fork.
        return Host(self.python, self.framework, forks=self.backend == "cpu", preload=preload)


def environment_of(framework: str, version: str, identity: Message) -> Environment:
    fields: dict[str, Any] = {"framework": framework, "version": version, **identity}
    if not fields["arch"]:
        # Some frameworks give only a name.
        model = device_model(fields["backend"], fields["device_name"], "unknown")
        fields["arch"] = next((each.arch for each in LISTED if each.model == model), "unknown")
    fields["variant"] = {name: without_paths(value) for name, value in identity.get("variant", {}).items()}
    return Environment.model_validate(fields)


@contextmanager
def opened(target: Target, paths: Sequence[str] = (), preload: Message | None = None) -> Iterator[Runner]:
    with closing(target.host(preload)) as host:
        runner = target.runner(host, paths)
        try:
            runner.start()
            yield runner
        finally:
            runner.stop()


def environment_in(runner: Runner) -> Environment:
    return environment_of(runner.host.framework, runner.host.version, runner.opened["identity"])


def choose(accelerators: Sequence[tuple[Device, int]], asked: str) -> list[tuple[str, int]]:
    """The backend and index of one device of each model that was asked for. Empty if there is none."""
    name, _, index = asked.partition(":")
    if name not in ("auto", "gpu"):
        name = DeviceNames([(device, device.model) for device, _ in accelerators]).resolve(name)
    chosen: dict[str, tuple[str, int]] = {}
    for device, position in accelerators:
        # torch and its users call an AMD GPU "cuda" too. The report still says what it is.
        is_named = name in ("auto", "gpu", *device.selectors) or (name, device.backend) == ("cuda", "rocm")
        if is_named and index in ("", str(position)):
            chosen.setdefault(device.model, (device.backend, position))
    return list(chosen.values()) or ([("cpu", 0)] if name == "auto" else [])


def accelerators_of(python: str, framework: str) -> list[tuple[Device, int]]:
    """Each with its index."""
    with closing(Host(python, framework, forks=False)) as host:
        runner = Runner(host)
        identities = runner.ask({"do": "list_devices"}, "list its devices")["devices"]
        runner.stop()
    return [(environment_of(framework, host.version, each).device, each["index"]) for each in identities]


def find_targets(python: str | None, framework: str, device: str = "auto") -> list[Target]:
    python, asked = python or sys.executable, clean(device)
    if re.fullmatch(r"cpu(:0)?", asked):
        return [Target(python, framework)]
    present = accelerators_of(python, framework)
    if chosen := choose(present, asked):
        return [Target(python, framework, *each) for each in chosen]
    names = ", ".join(["cpu", *(f"{each.backend}:{index} ({each.model})" for each, index in present)])
    raise Unavailable(f"{framework} finds no device {asked} here. It has: {names}.")
