"""The products of a stress run."""

import math
import random
from itertools import islice

from tests.support import paths, schedules
from tests.support.case import WIDER
from tests.support.reference import ACTIVATIONS
from tests.support.variants import UNSPLIT, coefficients, layouts

MOST_ELEMENTS = 1 << 21  # In any one operand or result, so that a case takes microseconds
OPERATORS = ("matmul", "matmul", "matmul_out", "addmm", "addmm_", "linear", "gated_linear")


def random_case(seed):
    """A product drawn from `seed` alone, for a given build and GPU."""
    draw = random.Random(seed)
    kernels = draw.choice((paths.CONFIGS, paths.FAMILIES, ["default"]))
    kernel = draw.choice([name for name in kernels if paths.served(name)])
    path = draw.choice(paths.served(kernel))
    if kernel in paths.CONFIGS and schedules.can_multicast(paths.CONFIGS[kernel]):
        multicast = draw.choice(schedules.MULTICASTS)
        path = draw.choice((path, schedules.with_multicast(path, multicast)))
    op = draw.choice(OPERATORS if path.dtype.is_floating_point else OPERATORS[:-1])

    a_batch, b_batch = _batches(draw)
    b_batch = () if "linear" in op else b_batch
    tile = paths.tile_of(paths.CONFIGS.get(kernel) or draw.choice(list(paths.CONFIGS.values())))
    matrices = math.prod(map(max, a_batch[::-1] + (1,) * 4, b_batch[::-1] + (1,) * 4))
    shape = _shape(draw, tile, matrices)

    invariant = draw.random() < 0.35 and not paths.refusal(path, batch_invariant=True)
    return path.case(
        *shape,
        op=op,
        batch_invariant=invariant or None,
        a_batch=a_batch,
        b_batch=b_batch,
        a=_layout(draw),
        b=_layout(draw),
        wide_out=path.dtype in WIDER and draw.random() < 0.4,
        normal=draw.random() < 0.1,
        seed=seed,
        **_epilogue(draw, op, path.dtype),
    )


def _shape(draw, tile, matrices):
    """Sides at the edges of a tile, aligned, or log-uniform; now and then a long K."""

    def side(step, largest):
        kind = draw.random()
        if kind < 0.01:
            return 0
        if kind < 0.35:
            return max(1, step * draw.randint(1, 4) + draw.choice((-8, -1, 0, 0, 1, 8)))
        size = round(largest ** draw.random())
        return -(-size // 16) * 16 if kind < 0.6 else size

    while True:
        m, n, k = side(tile[0], 3000), side(tile[1], 3000), side(tile[2], 1000)
        if draw.random() < 0.1:
            k = draw.randint(1000, 20000)
        if matrices * max(m * k, k * n, m * n) <= MOST_ELEMENTS:
            return m, n, k


def _batches(draw):
    """Two batch shapes that broadcast together."""
    rank = draw.choice((0, 0, 0, 0, 1, 1, 2, 3, 4))
    full = [draw.randint(1, 300 if rank == 1 and draw.random() < 0.3 else 3) for _ in range(rank)]

    def operand():
        kept = full[draw.randint(0, rank) :] if draw.random() < 0.3 else full
        return tuple(1 if draw.random() < 0.2 else extent for extent in kept)

    return operand(), operand()


def _layout(draw, is_written=False):
    parts = [draw.choice("NT"), draw.choice((None, None, "aligned", "aligned", "aligned", "odd"))]
    chances = {"offset": 0.12, "step": 0.05, "gaps": 0.15, "odd_gaps": 0.05, "heads": 0.1}
    if not is_written:
        chances |= {"same_rows": 0.03, "same_cols": 0.03}
    parts += [name for name, chance in chances.items() if draw.random() < chance]
    return "+".join(filter(None, parts))


def _epilogue(draw, op, dtype):
    fields = {}
    if op in ("matmul_out", "addmm_"):
        fields["out"] = _layout(draw, is_written=True)
    if op in ("addmm", "linear"):
        fields |= {"c": _layout(draw), "wide_c": draw.random() < 0.5}
    if op in ("addmm", "addmm_"):
        scaled = coefficients(dtype)
        fields["alpha"] = draw.choice((1, 1, scaled["alpha"], scaled["alpha"], 0))
        fields["beta"] = draw.choice((1, 0, scaled["beta"]))
    if op == "addmm":
        fields["addend"] = draw.choice(("full", "matrix", "row", "column", "scalar"))
    if op == "linear":
        fields |= {"addend": draw.choice((None, "row", "row")), "residual": draw.random() < 0.5}
    if "linear" in op and dtype.is_floating_point:
        fields["activation"] = draw.choice(
            [*ACTIVATIONS, "relu", None if op == "linear" else "relu"]
        )
    return fields


def tour():
    """A few products on every configuration and each of its schedules, for compute-sanitizer."""
    for name, config in paths.CONFIGS.items():
        m, n, k = paths.tile_of(config)
        for path in paths.served(name):
            for layout in layouts("aligned"):
                yield path.case(2 * m + 1, n + 8, 9 * k + 3, **layout, **UNSPLIT)
            yield path.case(
                m - 1, n + 1, k + 1, a="N+odd", b="N+offset", a_batch=(2,), b_batch=(2,)
            )
            yield path.case(m + 3, n + 5, 9 * k + 3, a="T+odd+offset", b="T+odd", **UNSPLIT)
            yield path.case(m, n, 64 * k, op="linear", b="T", addend="row", residual=True)
            if path.dtype.is_floating_point:
                yield path.case(m + 1, n, 2 * k, op="gated_linear", b="T", activation="silu")
            if config.family == "tiny":
                yield from islice(schedules.tiny_batches(path, config), 0, None, 7)
        for path in paths.served(name)[:1]:
            yield from islice(schedules.streamed_waves(path, config), 1)
            if config.family == "wgmma":
                yield from islice(schedules.cluster_splits(path, config), 1)
            for multicast in schedules.MULTICASTS if schedules.can_multicast(config) else ():
                yield next(schedules.multicast_cases(path, config, multicast))
