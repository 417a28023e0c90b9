"""Cases that reach each schedule: forced, or found by asking the planner."""

from tests.support import paths
from tests.support.case import only_gates, plan_ahead
from tests.support.variants import UNSPLIT, coefficients, epilogues, layouts

# Phrases of a plan's `reason`.
SPLIT_IN_CLUSTER = "each cluster has"
BLOCKED_RASTER = "neighbouring blocks take a square of tiles"
STREAM_K = "stream-K spreads the last wave"

# The shapes of a multicast cluster, as blocks along M and along N.
MULTICASTS = ((1, 2), (2, 1), (2, 2), (1, 4), (4, 1))

# Counts of output tiles and of K tiles, cheapest first.
SPLIT_SIZES = ((1, 8), (3, 8), (3, 16), (9, 8), (9, 32), (19, 32))


def _first_planned(path, shapes, forms, phrase, gpu):
    """Each form, on the first of `shapes` whose plan gives `phrase` as a reason."""
    for form in forms:
        for case in (path.case(*shape, **form) for shape in shapes):
            if phrase in plan_ahead(case, gpu).reason:
                yield case
                break


def can_multicast(config):
    return config.family == "wgmma" and "_unaligned_" not in config.name


def multicast_name(kernel, multicast):
    return "{}@{}x{}".format(kernel, *multicast)


def with_multicast(path, multicast):
    return path._replace(kernel=multicast_name(path.kernel, multicast))


def multicast_cases(path, config, multicast):
    """Most of these leave some blocks of the last cluster outside the output."""
    m, n, k = paths.tile_of(config)
    n //= 2 if only_gates(config.name) else 1
    down, across = multicast
    clustered = with_multicast(path, multicast)
    for layout in layouts("aligned"):
        yield clustered.case(
            (down + 1) * m - 3, (across + 1) * n - 8, 18 * k + 8, **layout, **UNSPLIT
        )
        yield clustered.case(5, n + 8, 2 * k, **layout)
        yield clustered.case(down * m, across * n, 33 * k, **layout)
    biased = {"a": "N+aligned", "b": "T+aligned", "op": "linear", "addend": "row"}
    yield clustered.case(19 * m + 1, 23 * n + 8, 3 * k, **biased)  # Several waves


def cluster_splits(path, config, gpu=None):
    """Every epilogue, into an output with an odd row length and then into an aligned one."""
    if only_gates(config.name):  # Its plain products are planned on another configuration
        return
    m, n, k = paths.tile_of(config)
    forms = [{"a": "N+aligned", "b": "T+aligned", **form} for form in epilogues(path.dtype)]
    for short in (7, 0):
        shapes = [(m - 3, tiles * n - short, depth * k + 8) for tiles, depth in SPLIT_SIZES]
        yield from _first_planned(path, shapes, forms, SPLIT_IN_CLUSTER, gpu)


def multicast_splits(path, config, gpu=None):
    """Clusters that both multicast and split K. Some of their blocks lie outside the output."""
    if not can_multicast(config) or only_gates(config.name):
        return
    m, n, k = paths.tile_of(config)
    biased = {"a": "N+aligned", "b": "T+aligned", "op": "linear", "addend": "row"}
    forms = [*layouts("aligned"), {**biased, "residual": True, "c": "N+aligned"}]
    shapes = [
        (down * m - 3, across * n - 8, deep * k + 8)
        for deep in (24, 64)
        for down, across in ((3, 3), (3, 7), (5, 7))
    ]
    for multicast in MULTICASTS:
        clustered = with_multicast(path, multicast)
        yield from _first_planned(clustered, shapes, forms, SPLIT_IN_CLUSTER, gpu)


def blocked_rasters(path, config, gpu=None):
    """Outputs whose 4x4 groups of tiles are all full, and outputs with partial groups."""
    m, n, k = paths.tile_of(config)
    n //= 2 if only_gates(config.name) else 1
    forms = [form | UNSPLIT for form in layouts("aligned")]
    for grids in (((8, 16), (8, 12)), ((10, 13), (9, 14), (11, 11))):
        shapes = [(down * m, across * n, deep * k) for deep in (16, 64) for down, across in grids]
        yield from _first_planned(path, shapes, forms, BLOCKED_RASTER, gpu)


def streamed_waves(path, config, gpu=None):
    """Last waves that are a tenth, a third and two thirds full, some of them the only wave."""
    if only_gates(config.name):
        return
    m, n, k = paths.tile_of(config)
    operands = {"a": "N+aligned", "b": "T+aligned"}
    forms = [
        *layouts("aligned"),
        {**operands, "op": "linear", "addend": "row", "residual": True, "c": "N+aligned"},
        {**operands, "op": "addmm_", "out": "N+aligned", "wide_out": True},
        {**operands, "op": "matmul_out", "out": "N+odd"},
    ]
    for grids in (((12, 12), (14, 10)), ((11, 16), (5, 8)), ((9, 10), (10, 22))):
        shapes = [
            (down * m - min(70, 2 * m), across * n - 8, deep * k + 8)
            for deep in (40, 160)
            for down, across in grids
        ]
        yield from _first_planned(path, shapes, forms, STREAM_K, gpu)


def tiny_batches(path, config, gpu=None):
    """Batches of small matrices that fill several blocks, and that are planned on `config`."""
    batch = {"a_batch": (1031,), "b_batch": (1031,)}
    shapes = [(1, 1, 1), (3, 3, 3), (4, 4, 4), (5, 9, 7), (16, 16, 16), (1, 13, 33)]
    cases = [path.case(*shape, **batch, **layout) for shape in shapes for layout in layouts()]
    cases += [
        path.case(8, 12, 8, **batch, **form)
        for form in epilogues(path.dtype)
        if "linear" not in form.get("op", "")  # A linear layer's weight has no batch
    ]
    return (case for case in cases if plan_ahead(case, gpu).config == config.name)


def load_widths(path):
    """Lines that are read by four, two and one halves, with outputs in whole chunks and not."""
    scaled = coefficients(path.dtype)
    forms = [{}, {"op": "addmm", "addend": "row", **scaled}, {"op": "addmm_", **scaled}]
    forms.append({"op": "linear", "addend": "row", "residual": True})
    shapes = [(68, 40, 84), (70, 38, 82), (67, 24, 6), (4, 35, 20)]
    return (
        path.case(*shape, **layout, **form)
        for shape in shapes
        for layout in layouts()
        for form in forms
    )
