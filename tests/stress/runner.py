"""Runs a share of the stress cases in one process."""

import dataclasses
import itertools
from collections import Counter

from tests.stress.cases import random_case
from tests.support import paths
from tests.support.checking import gpu_is_lost, run_together


@dataclasses.dataclass
class Tally:
    products: int = 0
    configs: Counter = dataclasses.field(default_factory=Counter)
    failures: list = dataclasses.field(default_factory=list)
    gpu_lost: bool = False

    def add(self, other):
        self.products += other.products
        self.configs += other.configs
        self.failures += other.failures
        self.gpu_lost |= other.gpu_lost


def run_cases(cases, group_size):
    """Waits for the GPU once per group, since a wait is slow when processes share a GPU."""
    tally, cases = Tally(), iter(cases)
    while not tally.gpu_lost and (group := list(itertools.islice(cases, group_size))):
        plans, failures = run_together(group)
        lines = [f'--case "{case}"  # {fault}' for case, fault in failures]
        lost = bool(failures) and gpu_is_lost()
        if lost and len(group) > 1:
            # A kernel's fault surfaces late, so any case of the group may have caused it.
            culprits = f"--seed {group[0].seed} --count {len(group)} --group 1"
            lines = [f"{culprits}  # {failures[-1][1]}"]
        configs = Counter(plan.config or plan.kernel for plan in plans)
        tally.add(Tally(len(group), configs, lines, lost))
    return tally


def run_seeds(seeds, group_size):
    return run_cases(map(random_case, seeds), group_size)


def served_configs():
    def is_served(name):
        return paths.served(name) if name in paths.CONFIGS else paths.has_family_of(name)

    return list(filter(is_served, paths.EVERY_CONFIG))
