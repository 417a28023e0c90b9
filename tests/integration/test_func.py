"""torch.func, against the same transforms of PyTorch's own operators."""

import itertools
from functools import partial

import pytest
import torch
from torch import func
from torch.testing import assert_close

import torch_tcmm as tcmm
from tests.integration.models import Block
from tests.integration.products import ProductLog
from tests.ops import reference

SAMPLES = 3


def updated_copy(c, a, b):
    return tcmm.addmm_(c.clone(), a, b, beta=2, alpha=-1)


# Ours, PyTorch's, and the shapes of one sample's arguments.
OPERATORS = {
    "matmul": (tcmm.matmul, torch.matmul, [(2, 1, 3, 4), (2, 4, 5)]),
    "matmul_higher_b": (tcmm.matmul, torch.matmul, [(3, 4), (2, 4, 5)]),
    "dot": (tcmm.matmul, torch.matmul, [(4,), (4,)]),
    "addmm": (
        partial(tcmm.addmm, beta=2, alpha=-1),
        lambda c, a, b: 2 * c - a @ b,
        [(5,), (3, 4), (2, 4, 5)],
    ),
    "linear": (
        partial(tcmm.linear, activation="gelu"),
        partial(reference.linear, activation="gelu"),
        [(2, 3, 4), (5, 4), (5,), (3, 1)],
    ),
    "linear_relu": (
        partial(tcmm.linear, activation="relu"),
        partial(reference.linear, activation="relu"),
        [(4,), (5, 4), ()],
    ),
    "gated_linear": (tcmm.gated_linear, reference.gated_linear, [(2, 3, 4), (5, 4), (5, 4)]),
}
each_operator = pytest.mark.parametrize(
    ("ours", "native", "shapes"), OPERATORS.values(), ids=list(OPERATORS)
)


@pytest.fixture(autouse=True)
def _no_loop_over_samples():
    """Without a rule, vmap would run an operator once for each sample. This makes that raise."""
    torch._C._functorch._set_vmap_fallback_enabled(False)
    yield
    torch._C._functorch._set_vmap_fallback_enabled(True)


def mapped(shape, dim, device="cpu"):
    sizes = list(shape)
    if dim is not None:
        sizes.insert(dim % (len(shape) + 1), SAMPLES)
    return torch.randn(sizes, dtype=torch.float64, device=device)


def squared(function):
    return lambda *arguments: function(*arguments).square().sum()


@each_operator
def test_vmap_over_any_arguments_along_any_dimension(ours, native, shapes, device):
    for dims in itertools.product([None, 0, -1], repeat=len(shapes)):
        if set(dims) == {None}:
            continue
        inputs = [mapped(*pair, device).requires_grad_() for pair in zip(shapes, dims, strict=True)]
        results = [func.vmap(f, dims)(*inputs) for f in (ours, native)]
        assert_close(*results)
        assert_close(*(torch.autograd.grad(r.square().sum(), inputs) for r in results))


@each_operator
def test_nested_vmap_runs_one_product(ours, native, shapes):
    inputs = [mapped(shape, 0) for shape in shapes[:2]] + [mapped(s, None) for s in shapes[2:]]
    rest = [None] * (len(shapes) - 2)

    def all_pairs(function):
        return func.vmap(func.vmap(function, (0, None, *rest)), (None, 0, *rest))(*inputs)

    with ProductLog() as log:
        result = all_pairs(ours)
    assert_close(result, all_pairs(native))
    assert len(log.products) == 1


TRANSFORMS = {
    "grad": lambda f, every: func.grad(squared(f), every),
    "jacrev": func.jacrev,
    "jacfwd": func.jacfwd,
    "hessian": lambda f, every: func.hessian(squared(f), every),
    "jacrev_of_jacfwd": lambda f, every: func.jacrev(func.jacfwd(squared(f), every), every),
}


@each_operator
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=list(TRANSFORMS))
def test_derivatives(transform, ours, native, shapes):
    inputs = [mapped(shape, None) for shape in shapes]
    for wanted in (tuple(range(len(shapes))), len(shapes) - 1):
        assert_close(*(transform(f, wanted)(*inputs) for f in (ours, native)))


def test_per_sample_gradients(device):
    module, samples = Block().to(device), torch.randn(SAMPLES, 2, 8, device=device)
    parameters = dict(module.named_parameters())

    def loss(weights, x):
        return func.functional_call(module, weights, x).square().sum()

    gradients = func.vmap(func.grad(loss), (None, 0))(parameters, samples)
    for index, x in enumerate(samples):
        expected = torch.autograd.grad(module.native(x).square().sum(), list(parameters.values()))
        assert_close([gradients[name][index] for name in parameters], list(expected))


def test_autocast_reaches_into_vmap(device):
    module, samples = Block().to(device), torch.randn(SAMPLES, 2, 8, device=device)
    gradient = func.grad(squared(module))
    with torch.autocast(device, torch.bfloat16):
        assert func.vmap(module.first)(samples).dtype == torch.bfloat16
        assert func.vmap(tcmm.matmul)(samples, samples.mT.bfloat16()).dtype == torch.bfloat16
        assert_close(func.vmap(gradient)(samples), gradient(samples), rtol=0.02, atol=0.02)
        target = torch.zeros(SAMPLES, 2, 2, device=device)
        func.vmap(tcmm.addmm_)(target, samples, samples.mT)
    assert_close(target, samples @ samples.mT)


def test_an_ensemble_in_half_precision(device):
    x = reference.whole(7, 16, dtype=torch.bfloat16).to(device)
    weights = reference.whole(SAMPLES, 24, 16, dtype=torch.bfloat16).to(device)
    biases = reference.whole(SAMPLES, 24).to(device)
    layer = partial(tcmm.linear, x, activation="relu", out_dtype=torch.float32)
    expected = (x.double() @ weights.double().mT + biases[:, None]).relu()
    assert torch.equal(func.vmap(layer)(weights, biases).double(), expected)


@pytest.mark.parametrize("dims", [(0, 0, 0), (1, None, 2), (-1, None, None)], ids=str)
def test_vmap_writes_in_place(dims, device):
    c, a, b = (mapped(*pair, device) for pair in zip([(3, 5), (3, 4), (4, 5)], dims, strict=True))
    product = func.vmap(lambda c, a, b: 0 * c + a @ b, dims, dims[0])(c, a, b)
    expected = 2 * c + product
    func.vmap(partial(tcmm.addmm_, beta=2), dims)(c, a, b)
    assert_close(c, expected)
    func.vmap(lambda c, a, b: tcmm.matmul(a, b, out=c), dims)(c, a, b)
    assert_close(c, product)


def test_derivatives_of_a_write_in_place():
    inputs = [mapped(shape, 0) for shape in [(3, 5), (3, 4), (4, 5)]]
    functions = (updated_copy, lambda c, a, b: 2 * c - a @ b)
    assert_close(*(func.vmap(func.jacrev(f, (0, 1, 2)))(*inputs) for f in functions))


def test_vmap_refuses_to_write_every_sample_into_one_tensor():
    c = torch.zeros(3, 5)
    with pytest.raises(RuntimeError, match="must be mapped over"):
        func.vmap(tcmm.addmm_, (None, 0, None))(c, torch.ones(2, 3, 4), torch.ones(4, 5))
    assert not c.any()


def test_vmap_over_no_samples():
    assert func.vmap(tcmm.matmul)(torch.ones(0, 3, 4), torch.ones(0, 4)).shape == (0, 3)


def test_compiled_per_sample_gradients():
    ours, native, shapes = OPERATORS["gated_linear"]
    inputs = [mapped(shapes[0], 0), *(mapped(shape, None) for shape in shapes[1:])]
    ours, native = (func.vmap(func.grad(squared(f), 1), (0, None, None)) for f in (ours, native))
    assert_close(torch.compile(ours, backend="aot_eager", fullgraph=True)(*inputs), native(*inputs))
