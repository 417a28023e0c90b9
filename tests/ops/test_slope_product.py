"""The product whose epilogue is an activation's or a gate's backward pass."""

import pytest
import torch
from torch.testing import assert_close

import torch_tcmm as tcmm
from tests.ops import reference
from tests.support import paths
from tests.support.paths import SLOPING
from torch_tcmm._library import ops
from torch_tcmm.activations import activate

ACTIVATIONS = ["relu", "gelu", "gelu_tanh", "silu"]


def inputs(m, n, k, dtype, device, gated):
    """The product is exact, so that every kernel rounds it alike."""
    a, b = (reference.whole(*shape, dtype=dtype).to(device) for shape in ((m, k), (k, n)))
    z, up = (torch.randn(m, n, device=device).to(dtype) for _ in range(2))
    return a, b / 16, z, up if gated else None


def assert_right(a, b, z, up, activation, **options):
    z_grad, up_grad, sums = ops._slope_product(
        a, b, z, up, activation=activation, sums=True, **options
    )
    leaves = [z.double(), torch.ones_like(z.double()) if up is None else up.double()]
    value = activate(activation, leaves[0].requires_grad_()) * leaves[1].requires_grad_()
    expected = torch.autograd.grad(value, leaves, (a.double() @ b.double()).to(a.dtype).double())
    epsilon = max(torch.finfo(a.dtype).eps, 1e-5)
    assert_close(z_grad.double(), expected[0], rtol=epsilon, atol=1e-4)
    if up is not None:
        assert_close(up_grad.double(), expected[1], rtol=epsilon, atol=1e-4)
    assert ((sums - expected[0].sum(0)).abs() <= epsilon * expected[0].abs().sum(0) + 1e-4).all()
    return z_grad, up_grad


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_values(activation, dtype, gated, device):
    assert_right(*inputs(37, 53, 24, dtype, device, gated), activation)


@pytest.mark.parametrize("shape", [(0, 8, 8), (8, 0, 8), (8, 8, 0), (1, 8, 8), (8, 1, 8)])
def test_empty_and_thin(shape, device):
    assert_right(*inputs(*shape, torch.bfloat16, device, gated=True), "gelu")


def test_saved_tensors_of_any_layout(device):
    a, b, z, up = inputs(33, 64, 24, torch.bfloat16, device, gated=True)
    shifted = torch.cat([up.new_zeros(1), up.flatten()])[1:].view_as(up)
    assert_right(a, b, z.T.contiguous().T, shifted, "silu")


def test_it_passes_opcheck(device):
    tensors = inputs(5, 8, 8, torch.float32, device, gated=True)
    torch.library.opcheck(ops._slope_product.default, tensors, {"activation": "silu", "sums": True})


def test_a_saved_tensor_of_another_shape_is_refused():
    a, b, z, _ = inputs(5, 8, 8, torch.float32, "cpu", gated=False)
    with pytest.raises(RuntimeError, match="must have the product's shape and dtype"):
        ops._slope_product(a, b, z[:1], activation="silu")


def assert_one_kernel_gives_the_bits_of_two(kernel, a, b, z, up, activation):
    if not paths.is_timed_card():
        pytest.skip("needs a Hopper GPU and build")
    with tcmm.record() as products:
        fused = assert_right(a, b, z, up, activation, kernel_name=kernel)
    assert [p.kernel for p in products if p.plan] == [kernel.partition("@")[0]]
    separate = ops._slope_product(a, b, z, up, activation=activation, kernel_name="tiled")
    assert all(map(torch.equal, fused, separate))


@pytest.mark.gpu
@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("kernel", SLOPING)
def test_each_epilogue_on_hopper(kernel, activation, dtype, gated):
    tensors = inputs(300, 456, 136, dtype, "cuda", gated)
    assert_one_kernel_gives_the_bits_of_two(kernel, *tensors, activation)


@pytest.mark.gpu
@pytest.mark.parametrize("multicast", ["", "@2x1", "@1x2", "@2x2"])
@pytest.mark.parametrize("kernel", SLOPING)
def test_edges_and_many_waves_on_hopper(kernel, multicast):
    shapes = [
        (2, 8, 8),
        (17, 72, 64),
        (64, 128, 72),
        (65, 200, 8),
        (129, 384, 200),
        (5001, 2056, 128),
    ]
    for m, n, k in shapes:
        a, b, z, up = inputs(m, n, k, torch.bfloat16, "cuda", gated=True)
        for weight in (b, b.T.contiguous().T):
            assert_one_kernel_gives_the_bits_of_two(kernel + multicast, a, weight, z, up, "gelu")
        assert_one_kernel_gives_the_bits_of_two(kernel + multicast, a, b, z, None, "silu")
