"""Cases that reach the schedules which no option forces, found by asking the planner."""

from tests.support import paths
from tests.support.case import only_gates, plan_ahead
from tests.support.variants import UNSPLIT, epilogues, layouts

# Phrases of a plan's `reason`.
PAIRED = "pairs of blocks share their loads"
SPLIT_ON_CHIP = "K is split within a block or cluster"

# Counts of output tiles and of K tiles, cheapest first. The former are odd, which leaves the second
# block of the last pair outside the output.
PAIRED_SIZES = ((131, 4), (67, 16), (263, 4), (131, 16), (529, 4), (67, 64), (529, 16))
SPLIT_SIZES = ((1, 8), (3, 8), (3, 16), (9, 8), (9, 32), (19, 32))


def _first_planned(path, shapes, forms, phrase, gpu):
    """Each form, on the first of `shapes` whose plan gives `phrase` as a reason."""
    for form in forms:
        for case in (path.case(*shape, **form) for shape in shapes):
            if phrase in plan_ahead(case, gpu).reason:
                yield case
                break


def _pairs(path, config, grids, gpu):
    m, n, k = paths.tile_of(config)
    n //= 2 if only_gates(config.name) else 1
    shapes = [(down * m - 3, across * n - 8, depth * k + 8) for down, across, depth in grids]
    forms = layouts("aligned")
    forms.append({**forms[1], "op": "linear", "addend": "row"})
    return _first_planned(path, shapes, [form | UNSPLIT for form in forms], PAIRED, gpu)


def pairs_across(path, config, gpu=None):
    """One row of tiles, so that a pair can only share A."""
    return _pairs(path, config, [(1, tiles, depth) for tiles, depth in PAIRED_SIZES], gpu)


def pairs_down(path, config, gpu=None):
    """One column of tiles, so that a pair can only share B."""
    return _pairs(path, config, [(tiles, 1, depth) for tiles, depth in PAIRED_SIZES], gpu)


def pairs_in_a_grid(path, config, gpu=None):
    return _pairs(path, config, [(11, 13, 4), (11, 13, 16), (23, 23, 16)], gpu)


def cluster_splits(path, config, gpu=None):
    """Every epilogue, into an output with odd rows and then into an aligned one."""
    if only_gates(config.name):  # Its plain products are planned on another row
        return
    m, n, k = paths.tile_of(config)
    forms = [{"a": "N+aligned", "b": "T+aligned", **form} for form in epilogues(path.dtype)]
    for short in (7, 0):
        shapes = [(m - 3, tiles * n - short, depth * k + 8) for tiles, depth in SPLIT_SIZES]
        yield from _first_planned(path, shapes, forms, SPLIT_ON_CHIP, gpu)


def tiny_batches(path, config, gpu=None):
    """Batches of several blocks' worth of small matrices, which the row runs itself."""
    batch = {"a_batch": (1031,), "b_batch": (1031,)}
    shapes = [(1, 1, 1), (3, 3, 3), (4, 4, 4), (5, 9, 7), (16, 16, 16), (1, 13, 33)]
    cases = [path.case(*shape, **batch, **layout) for shape in shapes for layout in layouts()]
    cases += [
        path.case(8, 12, 8, **batch, **form)
        for form in epilogues(path.dtype)
        if "linear" not in form.get("op", "")  # Its weight has no batch
    ]
    return (case for case in cases if plan_ahead(case, gpu).config == config.name)
