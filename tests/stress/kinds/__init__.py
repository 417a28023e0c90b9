"""The operators that a `Case` cannot describe. Each kind draws a `Trial` for a given kernel."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import torch

from tests.fp8.support import CASTING, FAST, PLAIN
from tests.stress.draw import Draw
from tests.stress.kinds import fusions, low_precision, mixtures, overridden
from tests.support import DEVICE, paths


class Kind(NamedTuple):
    trial: Callable
    forced: list[str]  # Families and configurations, besides the planner's choice

    def kernels(self):
        return [None, *filter(paths.has_family_of, self.forced)]


_GATED = "wgmma_grouped_gated"

KINDS = {
    "scaled": Kind(low_precision.scaled, ["wmma", "tiled", *PLAIN, *FAST]),
    "scaled_layer": Kind(low_precision.scaled_layer, [*PLAIN, *FAST]),
    "siblings": Kind(low_precision.siblings, CASTING),
    "packed": Kind(low_precision.packed, ["wmma", *paths.PACKED]),
    "packed_layer": Kind(low_precision.packed_layer, list(paths.PACKED)),
    "joined_packed": Kind(low_precision.joined_packed, ["wmma", *paths.PACKED]),
    "slope": Kind(fusions.slope, ["tiled", *paths.SLOPING]),
    "joined": Kind(fusions.joined, [f"wgmma_{tile}" for tile in paths.JOINING_TILES]),
    "loss": Kind(fusions.loss, [paths.EXPONENTIAL]),
    "grouped": Kind(mixtures.grouped, [name for name in paths.GROUPED if name != _GATED]),
    "experts": Kind(mixtures.experts, list(paths.GROUPED)),
    "few_tokens": Kind(mixtures.few_tokens, []),
    "overridden": Kind(overridden.plain, []),
    "overridden_private": Kind(overridden.private, []),
}


@dataclasses.dataclass(frozen=True)
class Drawn:
    """A call whose every detail follows from the seed."""

    kind: str
    seed: int
    kernel: str | None = None
    device: str = DEVICE

    def run(self):
        # torch.manual_seed would take as long as the product, to seed devices that are absent.
        torch.default_generator.manual_seed(self.seed)
        if self.device != "cpu":
            torch.cuda.manual_seed(self.seed)
        # Not the bare seed, which has already chosen the kind and the kernel
        draw = Draw(f"{self.kind} {self.seed}", self.device, turn=self.seed)
        return KINDS[self.kind].trial(draw, self.kernel).run()
