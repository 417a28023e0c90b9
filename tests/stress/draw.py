"""The random choices that make up a product of a stress run."""

import random

from tests.support import paths, schedules
from tests.support.tensors import laid_out

MOST_ELEMENTS = 1 << 21  # In any one operand or result, so that a case takes microseconds


class Draw(random.Random):
    def __init__(self, seed, device, turn=0):
        super().__init__(seed)
        self.device = device
        self.turn = turn

    def in_turn(self, options):
        """Unlike `choice`, it reaches each option within a few consecutive seeds."""
        return options[self.turn % len(options)]

    def chance(self, probability):
        return self.random() < probability

    def shape(self, tile, matrices=1):
        """Sides at the edges of a tile, aligned, or log-uniform; now and then a long K."""
        while True:
            m, n, k = self.side(tile[0], 3000), self.side(tile[1], 3000), self.side(tile[2], 1000)
            if self.chance(0.1):
                k = self.randint(1000, 20000)
            if matrices * max(m * k, k * n, m * n) <= MOST_ELEMENTS:
                return m, n, k

    def side(self, step, largest):
        kind = self.random()
        if kind < 0.01:
            return 0
        if kind < 0.35:
            return max(1, step * self.randint(1, 4) + self.choice((-8, -1, 0, 0, 1, 8)))
        size = round(largest ** self.random())
        return rounded_up(size, 16) if kind < 0.6 else size

    def batches(self):
        """Two batch shapes that broadcast together."""
        rank = self.choice((0, 0, 0, 0, 1, 1, 2, 3, 4))
        full = [self.randint(1, 300 if rank == 1 and self.chance(0.3) else 3) for _ in range(rank)]

        def operand():
            kept = full[self.randint(0, rank) :] if self.chance(0.3) else full
            return tuple(1 if self.chance(0.2) else extent for extent in kept)

        return operand(), operand()

    def layout(self, may_repeat=False):
        padding = self.choice((None, None, "aligned", "aligned", "aligned", "odd"))
        chances = {"offset": 0.12, "step": 0.05, "gaps": 0.15, "odd_gaps": 0.05, "heads": 0.1}
        if may_repeat:
            chances |= {"same_rows": 0.03, "same_cols": 0.03}
        others = [name for name, probability in chances.items() if self.chance(probability)]
        return "+".join(filter(None, [self.choice("NT"), padding, *others]))

    def mostly(self, layout):
        """For a kernel that reads only `layout` in place."""
        return layout if self.chance(0.8) else self.layout()

    def clustered(self, kernel, multicasts=schedules.MULTICASTS):
        """Half of the time, a configuration that can multicast is made to."""
        config = paths.EVERY_CONFIG.get(kernel)
        if config and schedules.can_multicast(config) and self.chance(0.5):
            return schedules.multicast_name(kernel, self.choice(multicasts))
        return kernel

    def tile(self, kernel):
        """That of a configuration, and for a family or the default, any."""
        configs = paths.EVERY_CONFIG
        return paths.tile_of(configs.get(kernel) or self.choice(list(paths.CONFIGS.values())))

    def integers(self, shape, dtype, layout="N", limit=3, unit=1):
        """Multiples of `unit`, amid NaN."""

        def fill(view):
            view.random_(-limit, limit + 1).mul_(unit)

        return laid_out(shape, dtype, layout, fill, self.device)

    def normal(self, shape, dtype, layout="N"):
        return laid_out(shape, dtype, layout, lambda view: view.normal_(), self.device)


def rounded_up(size, multiple):
    return size + -size % multiple
