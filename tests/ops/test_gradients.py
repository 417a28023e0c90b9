"""Reverse mode, forward mode and their compositions, and what the backward pass stores."""

import functools
import gc
import itertools
import weakref

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import torch_tcmm as tcmm
from tests.ops import reference
from tests.ops.reference import ACTIVATIONS, EMPTY_SHAPES, SHAPES, leaf, whole


def check_derivatives(function, *inputs):
    assert gradcheck(function, inputs, check_forward_ad=True)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


def saved_by(function):
    """The addresses of the tensors that `function` saves for backward."""
    saved = set()

    def pack(tensor):
        saved.add(tensor.data_ptr())
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        result = function()
    return result, saved


class Recorder(TorchDispatchMode):
    """Notes the keywords of each primitive, and the largest block of memory that any result has."""

    def __init__(self):
        super().__init__()
        self.keywords = []
        self.most_bytes = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs)
        if operator.namespace == "tcmm":
            self.keywords.append(kwargs)
        if isinstance(result, torch.Tensor):
            self.most_bytes = max(self.most_bytes, result.untyped_storage().nbytes())
        return result


@pytest.mark.parametrize(("a_shape", "b_shape"), SHAPES, ids=str)
def test_matmul(a_shape, b_shape):
    check_derivatives(tcmm.matmul, leaf(*a_shape), leaf(*b_shape))


@pytest.mark.parametrize(("a_shape", "b_shape"), EMPTY_SHAPES, ids=str)
def test_empty_products_give_zero_gradients(a_shape, b_shape):
    a, b = leaf(*a_shape), leaf(*b_shape)
    tcmm.matmul(a, b).sum().backward()
    assert_close((a.grad, b.grad), (torch.zeros_like(a), torch.zeros_like(b)))


@pytest.mark.parametrize(
    ("dtype", "beta", "alpha"),
    [(torch.float64, 0.5, -2), (torch.float64, 0, 1), (torch.complex128, 1 + 2j, -1j)],
)
@pytest.mark.parametrize("c_shape", [(), (2,), (2, 3, 1)], ids=str)
def test_addmm(dtype, beta, alpha, c_shape):
    inputs = (leaf(*shape, dtype=dtype) for shape in [c_shape, (2, 3, 4), (4, 2)])
    check_derivatives(functools.partial(tcmm.addmm, beta=beta, alpha=alpha), *inputs)


def test_addmm_in_place_on_a_view():
    def update(buffer, a, b):
        buffer = buffer.clone()
        tcmm.addmm_(buffer[1:, ::2], a, b, beta=0.5, alpha=3)
        return buffer

    check_derivatives(update, leaf(3, 4), leaf(2, 3), leaf(3, 2))


def test_addmm_in_place_protects_leaves_and_saved_tensors():
    a = leaf(2, 2)
    constant = torch.ones_like(a)
    with pytest.raises(RuntimeError, match="leaf Variable"):
        tcmm.addmm_(a, constant, constant)
    product = tcmm.matmul(a, constant)
    tcmm.addmm_(constant, a.detach(), a.detach())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


@pytest.mark.parametrize("activation", [None, *ACTIVATIONS])
@pytest.mark.parametrize("has_residual", [False, True])
def test_linear(activation, has_residual):
    inputs = [leaf(2, 2, 3), leaf(4, 3), leaf(4)] + [leaf(2, 4)] * has_residual
    check_derivatives(functools.partial(tcmm.linear, activation=activation), *inputs)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gated_linear(activation):
    function = functools.partial(tcmm.gated_linear, activation=activation)
    check_derivatives(function, leaf(2, 2, 3), leaf(4, 3), leaf(3, 4).detach().T.requires_grad_())


@pytest.mark.parametrize("wanted", list(itertools.product([False, True], repeat=3))[1:], ids=str)
def test_any_subset_of_inputs_may_need_gradients(wanted):
    def inputs(*shapes):
        return [leaf(*s).requires_grad_(w) for s, w in zip(shapes, wanted, strict=True)]

    weight = leaf(4, 3).detach()
    check_derivatives(tcmm.gated_linear, *inputs((2, 3), (4, 3), (4, 3)))
    check_derivatives(
        lambda x, bias, residual: tcmm.linear(x, weight, bias, residual, activation="gelu"),
        *inputs((2, 3), (4,), (2, 4)),
    )


@pytest.mark.parametrize("keep", [False, True])
def test_the_fused_primitive_with_batched_weights(keep):
    def fused(*inputs):
        outputs = torch.ops.tcmm._fused(*inputs, activation="silu", keep=keep)
        assert all(kept.numel() == (16 if keep else 0) for kept in outputs[1:])
        return outputs if keep else outputs[0]

    shapes = [(2, 1, 2, 3), (2, 3, 2), (2, 3, 2), (2,), (2, 2)]
    check_derivatives(fused, *(leaf(*shape) for shape in shapes))


@pytest.mark.parametrize("outer", [torch.func.jacrev, torch.func.jacfwd])
@pytest.mark.parametrize("inner", [torch.func.jacrev, torch.func.jacfwd])
def test_torch_func_nests(outer, inner):
    x, gate, up = (torch.randn(2, 2, dtype=torch.float64) for _ in range(3))
    with torch.no_grad():
        second = outer(inner(lambda x: tcmm.gated_linear(x, gate, up)))(x)
    assert_close(second, outer(inner(lambda x: reference.gated_linear(x, gate, up)))(x))


def test_an_output_does_not_share_its_tangent_with_the_residual():
    with forward_ad.dual_level():
        residual = forward_ad.make_dual(torch.zeros(2, 2), torch.ones(2, 2))
        tcmm.linear(whole(2, 3), whole(2, 3), None, residual).mul_(3)
        assert_close(forward_ad.unpack_dual(residual).tangent, torch.ones(2, 2))


def test_a_column_major_operand_gets_a_column_major_gradient():
    a, b = leaf(5, 3, 4).mT, leaf(6, 3).T
    product = tcmm.matmul(a, b)
    a_grad, b_grad = torch.autograd.grad(product, (a, b), torch.randn_like(product))
    assert (a_grad.stride(), b_grad.stride()) == (a.stride(), b.stride())


def test_backward_never_expands_a_broadcast_operand():
    a, b = leaf(64, 4, 1, 16), leaf(4, 16, 16)
    with Recorder() as recorder:
        tcmm.matmul(a, b).square().sum().backward()
    assert recorder.most_bytes <= a.nbytes


def test_a_broadcast_gradient_is_rounded_once():
    a, b = 5 * whole(64, 3, 4, dtype=torch.bfloat16), leaf(4, 2, dtype=torch.bfloat16)
    grad = 7 * whole(64, 3, 2, dtype=torch.bfloat16)
    tcmm.matmul(a, b).backward(grad)
    assert torch.equal(b.grad, (a.double().mT @ grad.double()).sum(0).bfloat16())


def test_backward_inherits_the_options_that_were_given():
    options = {"precision": "bf16x6", "batch_invariant": True}
    out = tcmm.gated_linear(leaf(2, 3), leaf(4, 3), leaf(4, 3), **options)
    with Recorder() as recorder:
        out.sum().backward()
    assert recorder.keywords == [options] * 4


def test_a_wide_output_rounds_the_gradient_only_for_the_operands():
    x, weight = leaf(2, 3, dtype=torch.bfloat16), whole(4, 3, dtype=torch.bfloat16)
    residual, grad = leaf(2, 4, dtype=torch.float32), torch.randn(2, 4)
    tcmm.linear(x, weight, None, residual).backward(grad)
    assert torch.equal(residual.grad, grad)
    assert torch.equal(x.grad, tcmm.matmul(grad.bfloat16(), weight))


def test_autocast_leaves_each_gradient_in_the_dtype_of_its_leaf():
    x, weight, bias = (
        leaf(2, 3, dtype=torch.bfloat16),
        *(leaf(*s, dtype=torch.float32) for s in [(4, 3), (4,)]),
    )
    with torch.autocast("cpu", torch.bfloat16):
        out = tcmm.linear(x, weight, bias, activation="gelu")
    out.sum().backward()
    assert [t.grad.dtype for t in (x, weight, bias)] == [t.dtype for t in (x, weight, bias)]


@pytest.mark.parametrize("x_shape", [(3,), (2, 5, 3)], ids=str)
def test_the_result_may_be_changed_in_place(x_shape):
    x, weight = leaf(*x_shape), leaf(4, 3)
    actual = torch.autograd.grad(tcmm.linear(x, weight).relu_().sum(), (x, weight))
    assert_close(actual, torch.autograd.grad((x @ weight.T).relu().sum(), (x, weight)))


@pytest.mark.parametrize("x_shape", [(3,), (2, 3)], ids=str)
def test_changing_a_relu_output_in_place_is_noticed(x_shape):
    out = tcmm.linear(leaf(*x_shape), leaf(4, 3), activation="relu").neg_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_only_what_a_gradient_uses_is_saved():
    x, frozen = leaf(2, 3), leaf(4, 3).detach()
    assert saved_by(lambda: tcmm.linear(x, frozen))[1] == {frozen.data_ptr()}
    out, saved = saved_by(lambda: tcmm.linear(x, frozen, activation="relu"))
    assert saved == {frozen.data_ptr(), out.data_ptr()}
    assert len(saved_by(lambda: tcmm.linear(x, frozen, activation="gelu"))[1]) == 2
    assert not saved_by(lambda: tcmm.linear(x.detach(), frozen, None, leaf(4), activation="gelu"))[
        1
    ]


def test_inference_keeps_no_preactivation():
    with torch.no_grad(), Recorder() as recorder:
        tcmm.gated_linear(leaf(2, 3), leaf(4, 3), leaf(4, 3))
    assert recorder.keywords == [{"activation": "silu"}]


def test_a_graph_that_is_dropped_frees_what_it_saved():
    x = leaf(2, 3).detach()
    alive = weakref.ref(x)
    out = tcmm.gated_linear(x, leaf(4, 3), leaf(4, 3))
    del x
    assert alive() is not None
    del out
    gc.collect()
    assert alive() is None
