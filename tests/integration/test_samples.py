"""PyTorch's own tests of an operator: opcheck, and op_db's samples on every dtype."""

import sys
import unittest
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

import torch_tcmm as tcmm
from tests.ops.reference import whole

ops = torch.ops.tcmm
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
DTYPES = [*FLOATS, *INTEGERS, torch.complex64, torch.complex128]
OURS = {
    **dict.fromkeys(["matmul", "mm", "bmm", "mv", "dot"], tcmm.matmul),
    **dict.fromkeys(["addmm", "baddbmm"], tcmm.addmm),
    "nn.functional.linear": tcmm.linear,
}


@pytest.fixture(scope="module")
def op_infos():
    """Importing op_db takes seconds, and would freeze torch.backends' flags for other tests."""
    with pytest.MonkeyPatch.context() as patch:
        # Only the base class of PyTorch's test cases needs this package. The samples do not.
        patch.setitem(sys.modules, "expecttest", SimpleNamespace(TestCase=unittest.TestCase))
        patch.setattr(torch.backends, "disable_global_flags", lambda: None)
        from torch.testing._internal.common_methods_invocations import op_db
    return {info.name: info for info in op_db if info.name in OURS and not info.variant_test_name}


def exact(tensor):
    """On the CPU, in a dtype in which the native operator rounds least. Integers wrap alike."""
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return tensor.cpu()
    return tensor.detach().cpu().to(torch.promote_types(tensor.dtype, torch.float64))


def absolute_tolerance(dtype):
    """Samples are sums of up to 50 terms of up to 81 each, and may cancel to nearly nothing."""
    if dtype in INTEGERS:
        return 0
    return 1e-10 if dtype in (torch.float64, torch.complex128) else 1e-3


@pytest.mark.parametrize("name", OURS)
def test_op_db_samples(name, device, op_infos):
    info = op_infos[name]
    for dtype in DTYPES:
        samples = list(info.sample_inputs(device, dtype))
        assert samples
        for sample in samples:
            for variant in (sample, sample.noncontiguous()):
                tensors = [variant.input, *variant.args]
                result = OURS[name](*tensors, **variant.kwargs)
                expected = info.op(*map(exact, tensors), **variant.kwargs)
                assert result.dtype == dtype and result.is_contiguous()
                assert_close(
                    exact(result),
                    expected,
                    rtol=0 if dtype in INTEGERS else 2 * torch.finfo(dtype).eps,
                    atol=absolute_tolerance(dtype),
                    msg=lambda text, variant=variant: f"{variant.summary()}\n{text}",
                )


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize("name", OURS)
def test_op_db_gradients(name, dtype, op_infos):
    info = op_infos[name]
    for sample in info.sample_inputs("cpu", dtype, requires_grad=True):
        tensors = [sample.input, *sample.args]
        ours, native = (f(*tensors, **sample.kwargs) for f in (OURS[name], info.op))
        weights = torch.randn_like(native)
        assert_close(*(torch.autograd.grad(out, tensors, weights) for out in (ours, native)))


@pytest.mark.parametrize(
    ("operator", "shapes", "keywords"),
    [
        (ops.matmul.default, [(2, 1, 3, 4), (2, 4, 5)], {"out_dtype": torch.float32}),
        (ops.addmm.default, [(5,), (3, 4), (4, 5)], {"beta": 0.5, "batch_invariant": True}),
        (ops.linear.default, [(2, 3, 4), (5, 4), (5,), (3, 5)], {"activation": "relu"}),
        (ops.gated_linear.default, [(3, 4), (5, 4), (5, 4)], {"activation": "relu"}),
        (ops._product.default, [(0, 4), (4, 5), (5,)], {"wide": True}),
        (ops._fused.default, [(3, 4), (4, 5), (4, 5)], {"keep": True, "wide": True}),
        (ops.addmm_.default, [(3, 5), (3, 4), (4, 5)], {"alpha": 2}),
        (ops._product_into.default, [(2, 3, 5), (3, 4), (2, 4, 5)], {"beta": 0}),
    ],
    ids=lambda value: value.__name__ if callable(value) else "",
)
def test_opcheck(operator, shapes, keywords):
    inputs = [whole(*shape, dtype=torch.bfloat16) for shape in shapes]
    for tensor in inputs:
        tensor.requires_grad_(not operator._schema.is_mutable)
    assert set(torch.library.opcheck(operator, tuple(inputs), keywords).values()) == {"SUCCESS"}
