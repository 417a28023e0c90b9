"""The products of a stress run."""

import functools
import math
from itertools import islice

import torch

from tests.fp8.support import CASTING, FOR_EPILOGUES
from tests.stress.draw import Draw
from tests.stress.kinds import KINDS, Drawn
from tests.support import DEVICE, paths, schedules
from tests.support.case import WIDER, swaps
from tests.support.reference import ACTIVATIONS
from tests.support.variants import UNSPLIT, coefficients, layouts

OPERATORS = ("matmul", "matmul", "matmul_out", "addmm", "addmm_", "linear", "gated_linear")
IN_FP8 = CASTING + FOR_EPILOGUES  # The configurations that `precision="fp8"` reaches
TOUR_SEEDS = 8


def random_case(seed):
    """A product drawn from `seed` alone, for a given build and GPU."""
    draw = Draw(seed, DEVICE)
    if draw.chance(0.3):
        kind = draw.choice(list(KINDS))
        return Drawn(kind, seed, draw.choice(KINDS[kind].kernels()))
    if draw.chance(0.1) and paths.is_timed_card():
        path = paths.Path(draw.choice(IN_FP8), draw.choice(paths.HALVES), "fp8")
    else:
        path = draw.choice(draw.choice(draw.choice(_served_paths())))
    return _case_on(path, draw, seed)


@functools.cache
def _served_paths():
    """The paths of each configuration, those of each family, and the default's."""
    groups = (paths.CONFIGS, paths.FAMILIES, ["default"])
    return [list(filter(None, map(paths.served, kernels))) for kernels in groups]


def _case_on(path, draw, seed):
    op = draw.choice(OPERATORS if path.dtype.is_floating_point else OPERATORS[:-1])
    a_batch, b_batch = draw.batches()
    b_batch = () if "linear" in op else b_batch
    matrices = math.prod(map(max, a_batch[::-1] + (1,) * 4, b_batch[::-1] + (1,) * 4))
    shape = draw.shape(draw.tile(path.kernel), matrices)

    path = path._replace(kernel=draw.clustered(path.kernel))
    # fp8 is exact only on small integers, and only if their products do not all have one sign.
    is_fp8 = path.precision == "fp8"
    invariant = not is_fp8 and draw.chance(0.35) and not paths.refusal(path, batch_invariant=True)
    return path.case(
        *shape,
        op=op,
        batch_invariant=invariant or None,
        a_batch=a_batch,
        b_batch=b_batch,
        a=draw.layout(may_repeat=not is_fp8),
        b=draw.layout(may_repeat=True),
        wide_out=path.dtype in WIDER and draw.chance(0.4),
        normal=not is_fp8 and draw.chance(0.1),
        seed=seed,
        **_epilogue(draw, op, path.dtype),
    )


def _epilogue(draw, op, dtype):
    fields = {}
    if op in ("matmul_out", "addmm_"):
        fields["out"] = draw.layout()
    if op in ("addmm", "linear"):
        fields |= {"c": draw.layout(may_repeat=True), "wide_c": draw.chance(0.5)}
    if op in ("addmm", "addmm_"):
        scaled = coefficients(dtype)
        fields["alpha"] = draw.choice((1, 1, scaled["alpha"], scaled["alpha"], 0))
        fields["beta"] = draw.choice((1, 0, scaled["beta"]))
    if op == "addmm":
        fields["addend"] = draw.choice(("full", "matrix", "row", "column", "scalar"))
    if op == "linear":
        fields |= {"addend": draw.choice((None, "row", "row")), "residual": draw.chance(0.5)}
    if "linear" in op and dtype.is_floating_point:
        fields["activation"] = draw.choice(
            [*ACTIVATIONS, "relu", None if op == "linear" else "relu"]
        )
    return fields


def tour():
    """A few products on every configuration and each of its schedules, for compute-sanitizer."""
    yield from _tour_of_plain_products()
    for kernel in filter(paths.has_family_of, IN_FP8):
        m, n, _ = paths.FP8[kernel].tile
        path = paths.Path(kernel, torch.bfloat16, "fp8")
        for layout in layouts("odd"):
            yield path.case(m + 1, n + 8, 1160, op="linear", activation="relu", **layout)
            yield path.case(m - 1, 2 * n, 520, **layout)
        for epilogue in ({}, {"residual": True}, {"activation": "relu"}):
            yield path.case(12 * m + 1, 11 * n, 648, op="linear", b="T", **epilogue)
        yield path.case(40, 72, 40_000)
        yield path.case(m + 1, n + 1, 100)
    for name, kind in KINDS.items():
        for kernel in kind.kernels():
            yield from (Drawn(name, seed, kernel) for seed in range(TOUR_SEEDS))


def _tour_of_plain_products():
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
            yield path.case(m + 1, n + 8, 2 * k, op="linear", b="T", residual=True)
            if swaps(name):
                # Several waves of tiles so tall that the residual comes in rounds.
                yield path.case(3 * m - 9, 88 * n, 2 * k, op="linear", b="N", residual=True)
            if path.dtype in paths.HALVES:
                yield from (path.case(m + 1, n, 2 * k, b=b, wide_out=True) for b in "NT")
            if path.dtype.is_floating_point:
                yield path.case(m + 1, n, 2 * k, op="gated_linear", b="T", activation="silu")
            if name in paths.HALF_MMA:
                yield from islice(schedules.load_widths(path), 0, None, 5)
            if config.family == "tiny":
                yield from islice(schedules.tiny_batches(path, config), 0, None, 7)
        for path in paths.served(name)[:1]:
            yield from islice(schedules.streamed_waves(path, config), 1)
            if config.family == "wgmma":
                yield from islice(schedules.cluster_splits(path, config), 1)
            for multicast in schedules.MULTICASTS if schedules.can_multicast(config) else ():
                yield next(schedules.multicast_cases(path, config, multicast))
            yield from islice(schedules.multicast_splits(path, config), 0, None, 5)
