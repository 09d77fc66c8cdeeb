"""Importing torch's catalogue of ops in an interpreter that may have only torch and NumPy."""

from __future__ import annotations

import importlib
import sys
import warnings
from types import ModuleType

_CATALOGUE = "torch.testing._internal.common_methods_invocations"


def _import_quietly() -> ModuleType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return importlib.import_module(_CATALOGUE)


def catalogue_module() -> ModuleType:
    """Return the module that holds `op_db`."""
    try:
        return _import_quietly()
    except ModuleNotFoundError as error:
        if error.name != "packaging":
            raise
    # torch 2.4's catalogue imports packaging.version without depending on it, though torch carries a copy.
    # The copy has nothing else of `packaging`, so it must not stay where setuptools would find it.
    sys.modules["packaging"] = importlib.import_module("torch._vendor.packaging")
    try:
        return _import_quietly()
    finally:
        del sys.modules["packaging"]
