"""Audits claims in forks, so that a crash or a hang loses only the claim that caused it."""

import gc
import multiprocessing
import os
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

import torch

from auditing.shortcuts import KernelWatch
from auditing.verdicts import Claim, Finding, Verdict, audit_claim

FORK = multiprocessing.get_context("fork")
# A fork costs as much as ten cells.
CELLS_IN_A_FORK = 500


def audit_quietly(claims: Sequence[Claim]) -> list[Finding]:
    # Kernels and LAPACK print complaints of their own.
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
        os.dup2(nowhere.fileno(), sys.stderr.fileno())
    return [audit_claim(claim) for claim in claims]


def audit_in_a_fork(claims: Sequence[Claim]) -> list[Finding]:
    """If the fork is lost, each half of the claims gets another, until the one at fault is alone."""
    try:
        with ProcessPoolExecutor(1, FORK) as fork:
            return fork.submit(audit_quietly, claims).result()
    except Exception as error:
        if len(claims) == 1:
            return [Finding(claims[0], Verdict.LOST, repr(error))]
    half = len(claims) // 2
    return audit_in_a_fork(claims[:half]) + audit_in_a_fork(claims[half:])


def audit_all(claims: Sequence[Claim], jobs: int) -> list[Finding]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    # Seeding the accelerators too would take a third of the time.
    torch.manual_seed = torch.default_generator.manual_seed
    # Each fork would otherwise repeat the imports of a first dispatch, and copy every page that a collection visits.
    with KernelWatch():
        torch.ones(1).neg()
    gc.freeze()
    batches = [claims[start : start + CELLS_IN_A_FORK] for start in range(0, len(claims), CELLS_IN_A_FORK)]
    with ProcessPoolExecutor(jobs, FORK) as pool:
        return [each for of_batch in pool.map(audit_in_a_fork, batches) for each in of_batch]
