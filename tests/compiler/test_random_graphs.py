"""Random graphs made of the patterns that are fused, and of their near misses, against eager."""

import random

import pytest
import torch
from torch.nn import functional as F

from tests.compiler.support import Rewritten, assert_like_eager, leaf

WIDTH = 128
# Each takes the newest value, an older one and a layer, and keeps the shape. None has a corner,
# where a rounding could flip a slope.
STEPS = [
    lambda x, old, layer: layer(x),
    lambda x, old, layer: layer(old),
    lambda x, old, layer: layer(x) + old,
    lambda x, old, layer: layer(x).add_(old, alpha=2),
    lambda x, old, layer: F.gelu(layer(x)),
    lambda x, old, layer: F.silu(layer(x), inplace=True),
    lambda x, old, layer: F.gelu(layer(x).float(), approximate="tanh").to(x.dtype),
    lambda x, old, layer: F.gelu(x),
    lambda x, old, layer: F.silu(x) * layer(old),
    lambda x, old, layer: F.silu(x) * old,
    lambda x, old, layer: x * torch.sigmoid(old),
    lambda x, old, layer: x + old,
    lambda x, old, layer: x + old[0, 0],
    lambda x, old, layer: x + old[:, :1],
    lambda x, old, layer: x - old.detach() / 2,
    lambda x, old, layer: x + old.transpose(0, 1).contiguous().transpose(0, 1),
    lambda x, old, layer: x + old.flatten(0, 1).T.reshape(x.shape),
    lambda x, old, layer: F.gelu(x.view(-1, WIDTH // 2) + old[0, 0, ::2]).view(x.shape),
    lambda x, old, layer: layer(x.transpose(0, 1)).transpose(0, 1).contiguous(),
    lambda x, old, layer: F.rms_norm(x, [WIDTH]),
]


def random_graph(seed):
    """A function and its inputs. Layers share weights, and every value takes part in a result."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    steps = [
        (rng.choice(STEPS), rng.randint(1, min(3, index + 1)), rng.randrange(4), rng.random() < 0.5)
        for index in range(rng.randint(3, 8))
    ]
    read = {index + 1 - back for index, (_, back, _, _) in enumerate(steps)}
    returned = [index for index in range(1, len(steps)) if rng.random() < 0.15]
    summed = [index for index in range(1, len(steps)) if index not in read and rng.random() < 0.3]

    def function(x, *parameters):
        values = [x]
        for step, back, number, has_bias in steps:
            weight, bias = parameters[number], parameters[4 + number] if has_bias else None
            values.append(step(values[-1], values[-back], lambda x: F.linear(x, weight, bias)))  # noqa: B023
        return [values[-1], *(values[i] for i in returned), *(values[i].sin() for i in summed)]

    weights = [(leaf(WIDTH, WIDTH) / 3).detach().requires_grad_() for _ in range(4)]
    return function, [leaf(2, rng.choice([3, 2048]), WIDTH), *weights, *map(leaf, [WIDTH] * 4)]


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_values_and_gradients_stay_eagers(seed, trains):
    function, inputs = random_graph(seed)
    # The CPU ignores fp8, but the graph gets its siblings.
    compiled = Rewritten(function, dynamic=seed % 3 == 0, precision="fp8" if seed >= 6 else None)
    with torch.set_grad_enabled(trains):
        assert_like_eager(compiled, function, *inputs)
