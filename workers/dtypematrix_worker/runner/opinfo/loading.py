"""Importing torch's catalogue of ops in an interpreter that may have only torch and NumPy."""

from __future__ import annotations

import importlib
import re
import sys
import warnings
from types import ModuleType, SimpleNamespace

_CATALOGUE = "torch.testing._internal.common_methods_invocations"


def _import_quietly() -> ModuleType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return importlib.import_module(_CATALOGUE)


def _release_numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)[:3]]


def _stand_in_for_packaging() -> ModuleType:
    try:
        return importlib.import_module("torch._vendor.packaging")
    except ModuleNotFoundError:
        # torch 2.1 carries no copy. Its catalogue only compares SciPy's version, where there is a SciPy.
        module = ModuleType("packaging")
        vars(module)["version"] = SimpleNamespace(parse=_release_numbers)
        return module


def catalogue_module() -> ModuleType:
    """Return the module that holds `op_db`."""
    try:
        return _import_quietly()
    except ModuleNotFoundError as error:
        if error.name != "packaging":
            raise
    # Older catalogues import packaging.version, though torch does not depend on it.
    # The stand-in has nothing else of `packaging`, so it must not stay where setuptools would find it.
    sys.modules["packaging"] = _stand_in_for_packaging()
    try:
        return _import_quietly()
    finally:
        del sys.modules["packaging"]
