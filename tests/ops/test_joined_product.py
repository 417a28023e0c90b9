"""One product by several weights that lie apart."""

import pytest
import torch

import torch_tcmm as tcmm
from tests.ops import reference
from tests.support import paths
from torch_tcmm._library import ops


def inputs(m, widths, k, dtype, device):
    """Each weight has a pitch of its own, and lies in NaN, so a read outside it shows."""
    weights = []
    for index, n in enumerate(widths):
        buffer = torch.full((n + 16, k + 8 * index), torch.nan, dtype=dtype, device=device)
        weights.append(buffer[8:-8, :k].copy_(reference.whole(n, k)).T)
    a, bias = (
        reference.whole(*shape, dtype=dtype).to(device) for shape in ((m, k), (sum(widths),))
    )
    return a, weights, bias


def assert_exact(a, weights, bias, **options):
    expected = a.double() @ torch.cat(weights, 1).double() + (0 if bias is None else bias.double())
    assert torch.equal(ops._joined_product(a, weights, bias, **options), expected.to(a.dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("widths", [[5], [7, 0, 1], [64, 32], [512, 256, 256], [32] * 4], ids=str)
def test_any_widths(widths, dtype, device):
    for m, k in ((0, 8), (3, 0), (1, 64), (9, 50), (130, 200)):
        a, weights, bias = inputs(m, widths, k, dtype, device)
        assert_exact(a, weights, bias)
        assert_exact(a, [weight.contiguous() for weight in weights], None)


def test_it_passes_opcheck(device):
    torch.library.opcheck(ops._joined_product.default, inputs(3, [8, 4], 8, torch.float32, device))


def test_mismatched_arguments_are_refused():
    a, weights, bias = inputs(3, [8, 4], 8, torch.float32, "cpu")
    with pytest.raises(RuntimeError, match=r"bias of shape \[8\] must be \[12\]"):
        ops._joined_product(a, weights, bias[:8])
    with pytest.raises(RuntimeError, match="inner sizes 8 and 7"):
        ops._joined_product(a, [weights[0], weights[1][1:]])


@pytest.mark.parametrize(
    ("widths", "dtype", "gpu", "joins"),
    [
        ([4096, 1024, 1024], torch.bfloat16, "H100", True),
        ([4096, 1000], torch.bfloat16, "H100", False),
        ([4096, 1024], torch.float32, "H100", False),
        ([4096, 1024], torch.bfloat16, "A100", False),
    ],
)
def test_the_planner_joins_whole_tiles_of_halves_on_hopper(widths, dtype, gpu, joins):
    a, *weights = (torch.empty(rows, 2560, dtype=dtype, device="meta") for rows in (8, *widths))
    assert (ops._saved_by_joining(a, [w.T for w in weights], gpu=gpu) is not None) == joins


@pytest.mark.gpu
@pytest.mark.parametrize("multicast", ["", "@2x1", "@1x2", "@1x4"])
@pytest.mark.parametrize("tile", paths.JOINING_TILES)
def test_one_launch_on_hopper(tile, multicast):
    if not paths.is_timed_card():
        pytest.skip("needs a Hopper GPU and build")
    kernel = f"wgmma_{tile}{multicast}"
    for m, widths, k in (
        (1, [256, 256], 64),
        (8, [768, 256, 256], 4096),
        (1100, [256, 2048, 512], 328),
    ):
        a, weights, bias = inputs(m, widths, k, torch.bfloat16, "cuda")
        with tcmm.record() as products:
            assert_exact(a, weights, bias, kernel_name=kernel)
        (ours,) = (product for product in products if product.plan)
        assert (ours.kernel, ours.plan.shape[2]) == (f"wgmma_{tile}", sum(widths))
