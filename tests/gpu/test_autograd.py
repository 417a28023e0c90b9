"""Gradients, autocast and TorchScript on our kernels."""

import functools
import io

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import torch_tcmm
from tests.support import DEVICE
from tests.support.paths import FLOATS, HALVES
from tests.support.reference import ACTIVATIONS, expect_equal, expect_within, product
from tests.support.tensors import copy_as, normal, small_integers
from tests.support.tracing import foreign_products, gpu_kernels

pytestmark = pytest.mark.gpu


def linear_forms(activation):
    def eager(x, weight, bias, residual):
        return ACTIVATIONS[activation](x @ weight.T + bias) + residual

    fused = functools.partial(torch_tcmm.linear, activation=activation)
    return fused, eager, [(2, 21, 40), (56, 40), (56,), (2, 21, 56)]


def gated_forms(activation):
    def eager(x, gate, up):
        return ACTIVATIONS[activation](x @ gate.T) * (x @ up.T)

    fused = functools.partial(torch_tcmm.gated_linear, activation=activation)
    return fused, eager, [(2, 21, 40), (56, 40), (56, 40)]


# Our operator, PyTorch's equivalent, and the shapes of the operands.
EXACT = {
    "matmul": (torch_tcmm.matmul, torch.matmul, [(70, 40), (40, 133)]),
    "folded": (torch_tcmm.matmul, torch.matmul, [(3, 24, 40), (40, 56)]),
    "broadcast": (torch_tcmm.matmul, torch.matmul, [(2, 1, 24, 40), (3, 40, 17)]),
    "vector": (torch_tcmm.matmul, torch.matmul, [(40,), (3, 40, 17)]),
    "no_rows": (torch_tcmm.matmul, torch.matmul, [(0, 40), (40, 17)]),
    "addmm": (
        functools.partial(torch_tcmm.addmm, beta=2, alpha=0.5),
        lambda c, a, b: 2 * c + 0.5 * a @ b,
        [(56,), (2, 24, 40), (2, 40, 56)],
    ),
    "addmm_": (
        lambda c, a, b, **options: torch_tcmm.addmm_(c.clone(), a, b, beta=2, **options),
        lambda c, a, b: 2 * c + a @ b,
        [(24, 56), (24, 40), (40, 56)],
    ),
    "linear_relu": linear_forms("relu"),
    "linear_then_relu_": (
        lambda x, weight, **options: torch_tcmm.linear(x, weight, **options).relu_(),
        lambda x, weight: (x @ weight.T).relu(),
        [(2, 21, 40), (56, 40)],
    ),
}
SMOOTH = {
    **{f"linear_{name}": linear_forms(name) for name in ("gelu", "gelu_tanh", "silu")},
    **{f"gated_{name}": gated_forms(name) for name in ACTIVATIONS},
}


def output_and_gradients(function, operands, grad):
    leaves = [operand.detach().requires_grad_() for operand in operands]
    output = function(*leaves)
    return output.detach(), *torch.autograd.grad(output, leaves, grad.to(output.dtype))


def ours_and_exact(path, forms, draw):
    ours, eager, shapes = forms
    operands = [draw(*shape, dtype=path.dtype) for shape in shapes]
    wide = [operand.double() for operand in operands]
    grad = draw(*eager(*wide).shape, dtype=path.dtype)
    got = output_and_gradients(functools.partial(ours, **path.options), operands, grad)
    return enumerate(zip(got, output_and_gradients(eager, wide, grad), strict=True))


def test_gradients_of_exact_data(family, served):
    draw = functools.partial(small_integers, limit=1)  # Every sum then fits bfloat16
    for path in served(family, FLOATS):
        for name, forms in EXACT.items():
            for index, (got, expected) in ours_and_exact(path, forms, draw):
                assert got.dtype == path.dtype
                expect_equal(got, expected, path, name, f"result {index}")


def test_gradients_through_activations_and_gates(family, served):
    def draw(*shape, dtype):
        return small_integers(*shape, dtype=dtype) / 4

    for path in served(family, FLOATS):
        rounded_as = torch.float16 if path.precision == "tf32" else path.dtype
        tolerance = (3 if rounded_as in HALVES else 32) * torch.finfo(rounded_as).eps
        for name, forms in SMOOTH.items():
            for index, (got, expected) in ours_and_exact(path, forms, draw):
                bound = tolerance * expected.abs().max()
                expect_within(got, expected, bound, path, name, f"result {index}")


@pytest.mark.parametrize("name", ["matmul", "broadcast", "addmm", "linear_gelu", "gated_silu"])
def test_gradcheck_in_float64_on_tiled(name):
    ours, _, shapes = {**EXACT, **SMOOTH}[name]
    function = functools.partial(ours, kernel="tiled")
    # Short sides, since a failing check builds whole Jacobians.
    shapes = [[side if side <= 3 else 2 + side % 5 for side in shape] for shape in shapes]
    leaves = [normal(*shape, dtype=torch.float64).requires_grad_() for shape in shapes]
    assert gradcheck(function, leaves, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(function, leaves, check_fwd_over_rev=True, fast_mode=True)


def test_the_stride_zero_gradient_of_a_sum_and_column_major_leaves(family, served):
    for path in served(family, FLOATS):
        a = small_integers(70, 40, dtype=path.dtype).requires_grad_()
        b = copy_as(small_integers(40, 56, dtype=path.dtype), "T").detach().requires_grad_()
        grad_a, grad_b = torch.autograd.grad(path.matmul(a, b).sum(), (a, b))
        ones = a.new_ones(70, 56)
        expect_equal(grad_a, product(ones, b.detach().T), path, "a")
        expect_equal(grad_b, product(a.detach().T, ones), path, "b")
        assert grad_b.T.is_contiguous()


def test_a_profile_of_forward_and_backward_shows_whose_kernels_ran(served):
    def kernels_of(paths):
        inputs = [(path, *small_integers(3, 264, 264, dtype=path.dtype)) for path in paths]
        return gpu_kernels(
            lambda: [output_and_gradients(path.matmul, (a, b), grad) for path, a, b, grad in inputs]
        )

    dtypes = (*HALVES, torch.float32)
    ours = [p for p in served("default", dtypes) + served("tiled") if p.precision != "tf32"]
    ours = [path for path in ours if path.dtype in FLOATS]
    kernels = [name for name in kernels_of(ours) if not name.startswith("Memset")]
    assert len(kernels) >= 3 * len(ours)
    assert {name[:80] for name in kernels if "tcmm" not in name} == set()
    kernels = kernels_of(served("cublas", (torch.float16,)))
    assert foreign_products(kernels), kernels
    assert sum("tcmm" not in name for name in kernels) >= 3, "backward inherits the kernel"


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_autocast_gives_each_gradient_its_leafs_dtype(dtype):
    for name in ("folded", "addmm", "linear_relu"):
        ours, eager, shapes = EXACT[name]
        dtypes = [dtype, *[torch.float32] * (len(shapes) - 1)]
        operands = [
            small_integers(*s, dtype=d, limit=1) for s, d in zip(shapes, dtypes, strict=True)
        ]
        wide = [operand.double() for operand in operands]
        grad = small_integers(*eager(*wide).shape, dtype=dtype, limit=1)
        got = output_and_gradients(torch.autocast(DEVICE, dtype)(ours), operands, grad)
        # A float32 residual is never cast, and makes the output float32.
        assert [t.dtype for t in got] == [torch.float32 if "linear" in name else dtype, *dtypes]
        for index, expected in enumerate(output_and_gradients(eager, wide, grad)):
            expect_equal(got[index], expected, name, f"result {index}")


def test_a_float32_output_rounds_its_gradient_to_the_inputs_dtype():
    a, b = small_integers(2, 64, 64, dtype=torch.bfloat16)
    grad = small_integers(64, 64, dtype=torch.float32) * (1 + 2.0**-10)
    wide_matmul = functools.partial(torch_tcmm.matmul, out_dtype=torch.float32)
    _, grad_a, _ = output_and_gradients(wide_matmul, (a, b), grad)
    assert grad_a.dtype == torch.bfloat16
    expect_equal(grad_a, product(grad.bfloat16(), b.T))


@pytest.mark.torchscript
def test_torchscript_saves_loads_and_trains():
    factory = {"device": DEVICE, "dtype": torch.float16}
    model = torch.nn.Sequential(
        torch_tcmm.nn.GatedLinear(40, 72, **factory, batch_invariant=True),
        torch_tcmm.nn.Linear(72, 24, **factory, activation="gelu", out_dtype=torch.float32),
    )
    x, grad = normal(33, 40, dtype=torch.float16), normal(33, 24)
    expected = output_and_gradients(model, [x], grad)
    for scripted in (torch.jit.script(model), torch.jit.trace(model, x)):
        file = io.BytesIO()
        torch.jit.save(scripted, file)
        loaded = torch.jit.load(io.BytesIO(file.getvalue()))
        for call in range(3):  # The executor profiles first, and optimises later
            for got, want in zip(output_and_gradients(loaded, [x], grad), expected, strict=True):
                expect_equal(got, want, type(scripted).__name__, call)
