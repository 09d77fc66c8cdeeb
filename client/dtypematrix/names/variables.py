"""The environment variables that matter to a probe, gathered from the records of frameworks and backends."""

from dtypematrix.names.backends import BACKENDS
from dtypematrix.names.frameworks import FRAMEWORKS

# One can change which framework is imported, and the other which GPUs are granted.
_GENERAL_PREFIXES = ("PYTHONPATH", "SLURM_JOB_ID")


def result_variables(framework: str) -> list[str]:
    """The variables whose values belong in an environment's variant.

    Every backend's are included, since an accelerator leaves some of its work to the CPU.
    """
    names = [name for backend in BACKENDS.values() for name in backend.result_variables]
    if framework in FRAMEWORKS:
        names += FRAMEWORKS[framework].result_variables
    return names


def setup_prefixes() -> tuple[str, ...]:
    """How the names begin of all variables that may change which devices are seen, or what they compute."""
    prefixes = list(_GENERAL_PREFIXES)
    for backend in BACKENDS.values():
        prefixes += [*backend.variable_prefixes, *backend.result_variables]
    for framework in FRAMEWORKS.values():
        prefixes += [*framework.variable_prefixes, *framework.result_variables]
    return tuple(prefixes)
