"""supports, requires and require."""

import functools
import inspect
import sys
import unittest
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar, cast, overload

from dtypematrix.answers import Answer
from dtypematrix.errors import BadInput, BadName
from dtypematrix.names.dtypes import resolve_dtype
from dtypematrix.names.frameworks import resolve_framework, resolve_mode
from dtypematrix.names.ops import catalogue_names, framework_of_op, resolve_op
from dtypematrix.testing import current, objects
from dtypematrix.testing.expectations import Expectation, expect_under_unittest
from dtypematrix.testing.machine import is_installed
from dtypematrix.testing.reasons import reason_for
from dtypematrix.testing.settings import TestingSettings, words
from dtypematrix.testing.sources import Sources

_Test = TypeVar("_Test", bound=Callable[..., Any])
_WORST_FIRST = ("crash", "unsupported", "incorrect", "partial", "fallback", "varies", "unknown", "supported")


@functools.cache
def sources() -> Sources:
    return Sources(TestingSettings(**cast(dict[str, Any], current.overrides)))


def _stands_for_the_dtype(thing: object, position: int) -> bool:
    """Some ops are named after dtypes, so a string in first place is always an op."""
    if not isinstance(thing, str):
        return not isinstance(thing, list | tuple | set | frozenset) and thing is not None
    if not position:
        return False
    with suppress(BadName):
        return bool(resolve_dtype(thing))
    with suppress(BadName):
        return not resolve_op(thing, catalogue_names())
    return "." not in thing or thing.lower().startswith(("torch.", "jnp.", "paddle."))  # Mistyped, whichever it is.


@dataclass(frozen=True)
class _Need:
    ops: Sequence[str]
    dtype: object
    device: object
    mode: str
    framework: str | None

    @classmethod
    def of(cls, names: Sequence[object], dtype: object, device: object, mode: str, framework: str | None) -> "_Need":
        split = len(names)
        if dtype is None:
            split = next((i for i, each in enumerate(names) if _stands_for_the_dtype(each, i)), split)
        rest = list(names[split:])
        if len(rest) > 2 or (len(rest) == 2 and device is not None):
            raise BadInput("Give ops first, then at most a dtype and a device.")
        given = [[each] if isinstance(each, str) else cast(Iterable[str], each or ()) for each in names[:split]]
        ops = [op for each in given for op in each] or ["cast"]
        return cls(ops, rest[0] if rest else dtype, rest[1] if len(rest) > 1 else device, mode, framework)

    def answers(self, arguments: Mapping[str, object], owner: object) -> list[Answer]:
        """The worst first. What was left out comes from the test's arguments, its fixtures or its instance."""
        settings, item = sources().settings, current.item
        values = {**getattr(getattr(item, "callspec", None), "params", {}), **(getattr(item, "funcargs", None) or {})}

        def from_the_test(names: str) -> object:
            found = [{**values, **arguments}.get(name) for name in words(names)]
            found += [getattr(owner, name, None) for name in words(names)]
            return next((each for each in found if each is not None), None)

        dtype = from_the_test(settings.dtype_names) if self.dtype is None else self.dtype
        device = from_the_test(settings.device_names) if self.device is None else self.device
        if dtype is None:
            raise BadInput(f"Pass dtype=, or give the test a parameter or fixture named {settings.dtype_names}.")
        clues = [self.framework, *map(framework_of_op, self.ops), *map(objects.framework_of, (dtype, device))]
        installed = (name for name in ("torch", "jax", "paddle") if is_installed(name))
        framework = resolve_framework(
            next(filter(None, [*clues, settings.framework]), None) or next(installed, "torch")
        )
        where = objects.default_device(framework) if device is None else objects.device_name(device)
        answers = [
            sources().ask(framework, op, objects.dtype_name(dtype), where, resolve_mode(self.mode)) for op in self.ops
        ]
        return sorted(answers, key=lambda answer: _WORST_FIRST.index(answer.status))

    def enforce(self, arguments: Mapping[str, object], owner: object) -> Answer:
        __tracebackhide__ = True
        answer, item = self.answers(arguments, owner)[0], current.item
        if item is not None:
            from dtypematrix import pytest_plugin

            pytest_plugin.act_on(answer, item)
        elif answer.action == "skip":
            raise unittest.SkipTest(reason_for(answer))
        elif answer.status in ("incorrect", "partial") and isinstance(owner, unittest.TestCase):
            expect_under_unittest(owner, Expectation(answer))
        return answer


def _callers_context() -> tuple[Mapping[str, object], object]:
    """The arguments of the function that called into the API, and the test instance that is running."""
    frame = sys._getframe(2)
    found = inspect.getargvalues(frame)
    arguments = {name: found.locals[name] for name in found.args if name in found.locals}
    owner = getattr(current.item, "instance", None)
    while owner is None and frame.f_back is not None:
        candidate = frame.f_locals.get("self") if "self" in frame.f_code.co_varnames else None
        owner, frame = candidate if isinstance(candidate, unittest.TestCase) else None, frame.f_back
    return arguments, owner


def supports(
    *names: object, dtype: object = None, device: object = None, mode: str = "forward", framework: str | None = None
) -> Answer:
    """Whether ops work in a dtype on a device of this machine, in the installed version.

    `names` are any number of ops, then optionally the dtype and the device. With several ops the answer is the worst
    one's. It has no truth value: use its `supported`, which is None if unknown, or its `action`.
    """
    return _Need.of(names, dtype, device, mode, framework).answers(*_callers_context())[0]


def require(
    *names: object, dtype: object = None, device: object = None, mode: str = "forward", framework: str | None = None
) -> Answer:
    """In a test's body, a fixture or `setUp`: skip the test, or expect its failure, if the measurements say so."""
    __tracebackhide__ = True
    return _Need.of(names, dtype, device, mode, framework).enforce(*_callers_context())


def _guarded(function: Callable[..., Any], need: _Need) -> Callable[..., Any]:
    def enforce(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        __tracebackhide__ = True
        arguments = dict(kwargs)
        with suppress(TypeError):
            bound = inspect.signature(function).bind_partial(*args, **kwargs)
            bound.apply_defaults()
            arguments |= bound.arguments
        need.enforce(arguments, args[0] if args and isinstance(args[0], unittest.TestCase) else arguments.get("self"))

    @functools.wraps(function)
    def test(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        enforce(args, kwargs)
        return function(*args, **kwargs)

    @functools.wraps(function)
    async def asynchronous_test(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        enforce(args, kwargs)
        return await function(*args, **kwargs)

    return asynchronous_test if inspect.iscoroutinefunction(function) else test


def _decorate(target: Any, need: _Need) -> Any:
    if isinstance(target, staticmethod | classmethod):
        return type(target)(_guarded(target.__func__, need))
    if not isinstance(target, type):
        return _guarded(target, need)
    for name in dir(target):
        member = inspect.getattr_static(target, name, None)
        if name.startswith("test") and (inspect.isfunction(member) or isinstance(member, staticmethod | classmethod)):
            setattr(target, name, _decorate(member, need))
    return target


@overload
def requires(test: _Test, /) -> _Test: ...
@overload
def requires(
    *names: object, dtype: object = None, device: object = None, mode: str = "forward", framework: str | None = None
) -> Callable[[_Test], _Test]: ...
def requires(
    *names: object, dtype: object = None, device: object = None, mode: str = "forward", framework: str | None = None
) -> Any:
    """Decorate a test, or a class of tests, under pytest or unittest: `require` runs first, after set-up."""
    first = names[0] if len(names) == 1 and dtype is None else None
    if inspect.isfunction(first) or (isinstance(first, type) and any(name.startswith("test") for name in dir(first))):
        return _decorate(first, _Need.of((), None, device, mode, framework))
    need = _Need.of(names, dtype, device, mode, framework)
    return lambda target: _decorate(target, need)
