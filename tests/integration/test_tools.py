"""The FLOP counter, checkpointing, the profiler, inference mode, determinism and the carve-out."""

import json
from functools import partial

import pytest
import torch
from torch.profiler import ProfilerActivity, profile
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode

import torch_tcmm as tcmm
from tests.integration.models import (
    Block,
    EveryOperator,
    assert_trains_like_native,
    result_and_gradients,
)
from tests.integration.products import ProductLog
from tests.ops import reference
from tests.support.paths import family_refusal

PRIMITIVES = [torch.ops.tcmm._product.default, torch.ops.tcmm._fused.default]


def flops(function, *arguments):
    with FlopCounterMode(display=False) as counter:
        function(*arguments)
    return counter.get_total_flops()


@pytest.mark.parametrize("where", ["cpu", "meta"])
def test_a_training_step_has_pytorchs_flops(where):
    module, x = Block().to(where), torch.randn(2, 3, 8, device=where)
    ours, native = (flops(result_and_gradients, f, x, module) for f in (module, module.native))
    assert ours == native > 0


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_flops_of_each_operator(mode):
    with mode():
        a, b, c = torch.ones(2, 3, 5), torch.ones(5, 7), torch.ones(2, 3, 7)
        one_product = 2 * (2 * 3 * 5 * 7)
        assert flops(tcmm.matmul, a, b) == one_product
        assert flops(partial(tcmm.matmul, out=c), a, b) == one_product
        assert flops(tcmm.addmm_, c, a, b) == one_product
        assert flops(tcmm.linear, a, b.t(), b[0], c) == one_product
        assert flops(tcmm.gated_linear, a, b.t(), b.t()) == 2 * one_product
        assert flops(tcmm.matmul, b[0], b[1]) == 2 * 7


def products_in_backward(function, x):
    loss = function(x).sum()
    with ProductLog() as log:
        loss.backward()
    return len(log.products)


def checkpointed(module, saved=None):
    selection = {"context_fn": partial(create_selective_checkpoint_contexts, saved)}
    return partial(checkpoint, module, use_reentrant=False, **(selection if saved else {}))


@pytest.mark.parametrize("make", [EveryOperator, Block])
@pytest.mark.parametrize("saved", [None, PRIMITIVES[1:]], ids=["all", "selective"])
def test_checkpointing_keeps_the_gradients(make, saved):
    module = make()
    assert_trains_like_native(checkpointed(module, saved), module, torch.randn(2, 3, 8))


def test_reentrant_checkpointing_keeps_the_gradients():
    module, x = Block(), torch.randn(2, 3, 8, requires_grad=True)
    _, *expected = result_and_gradients(module.native, x, module)
    checkpoint(module, x, use_reentrant=True).square().mean().backward()
    assert_close([parameter.grad for parameter in module.parameters()], expected)


def test_selective_checkpointing_runs_no_saved_product_again():
    module, x = Block(), torch.randn(2, 3, 8)
    usual = products_in_backward(module, x)
    assert products_in_backward(checkpointed(module), x) > usual
    assert products_in_backward(checkpointed(module, PRIMITIVES), x) == usual
    assert_trains_like_native(checkpointed(module, PRIMITIVES), module, x)


def test_selective_checkpointing_compiles():
    module = Block()
    selection = partial(create_selective_checkpoint_contexts, PRIMITIVES)

    @torch.compile(backend="aot_eager", fullgraph=True)
    def forward(x):
        return checkpoint(module, x, use_reentrant=False, context_fn=selection)

    assert_trains_like_native(forward, module, torch.randn(2, 3, 8))


def test_the_profiler_shows_operators_shapes_and_backward():
    x, weight = reference.leaf(3, 4), reference.leaf(5, 4)
    with profile(activities=[ProfilerActivity.CPU], record_shapes=True) as trace:
        tcmm.linear(x, weight, activation="gelu").sum().backward()
    events = {event.name: event for event in trace.events()}
    assert events["tcmm::linear"].input_shapes[:2] == [[3, 4], [5, 4]]
    assert {"tcmm::_fused", "tcmm::_product", "TcmmProductBackward"} <= events.keys()


def test_inference_mode(device):
    module = EveryOperator().to(device)
    with torch.inference_mode():
        x = torch.randn(2, 3, 8, device=device)
        result = module(x)
        assert_close(result, module.native(x), rtol=1e-4, atol=1e-4)
    assert result.is_inference() and not result.requires_grad
    with pytest.raises(RuntimeError, match="inference tensor"):
        tcmm.addmm_(result, x, module.weight.detach())


def test_deterministic_algorithms(device):
    """This setting also fills new tensors with NaN, which shows any element left unwritten."""
    module, x = EveryOperator().to(device), torch.randn(4, 70, 8, device=device)
    usual = result_and_gradients(module, x, module)
    torch.use_deterministic_algorithms(True)
    try:
        assert_close(result_and_gradients(module, x, module), usual, rtol=0, atol=0)
    finally:
        torch.use_deterministic_algorithms(False)


def blocks_launched(action, trace_file):
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        action()
        torch.cuda.synchronize()
    trace.export_chrome_trace(str(trace_file))
    events = json.loads(trace_file.read_text())["traceEvents"]
    grids = [e["args"]["grid"] for e in events if e.get("cat") == "kernel" and "tcmm" in e["name"]]
    return max(x * y * z for x, y, z in grids)


@pytest.mark.gpu
def test_persistent_kernels_leave_the_carved_out_sms_free(tmp_path):
    if refusal := family_refusal("wgmma"):
        pytest.skip(refusal)
    a = reference.whole(8192, 256, dtype=torch.bfloat16).cuda()
    # This configuration takes a whole SM for each block.
    product = partial(tcmm.matmul, a, a.t(), kernel="wgmma_128x256")
    sms, expected = torch.cuda.get_device_properties().multi_processor_count, product()
    everywhere = blocks_launched(product, tmp_path / "whole.json")
    torch._C._set_sm_carveout_experimental(sms // 3)
    try:
        assert blocks_launched(product, tmp_path / "part.json") <= sms - sms // 3 < everywhere
        assert torch.equal(product(), expected)
    finally:
        torch._C._set_sm_carveout_experimental(None)
