"""Checks that run on two CPU processes: `python -m tests.integration.two_ranks FOLDER`.

Starting them is slow, so one run does every check and writes each rank's failures to FOLDER.
"""

import copy
import itertools
import json
import os
import sys
import traceback
from datetime import timedelta
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import torch_tcmm as tcmm
from tests.compiler.models import LanguageModel, tokens
from tests.compiler.support import Rewritten
from tests.experts import models as mixtures
from tests.experts.support import expert_inputs, grouped_inputs
from tests.integration.models import Block, converted_and_stock
from tests.ops import reference
from torch_tcmm.compiler import loss_pass

RANKS = 2


def whole_tensor(tensor):
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def assert_same_step(parallel, single, forward, x, share):
    """A step of `parallel` on `share` gives the gradients of `single`'s `forward` on all of `x`."""
    parallel(share).square().mean().backward()
    forward(x).square().mean().backward()
    assert_same_gradients(parallel, single)


def assert_same_gradients(parallel, single):
    assert_close(
        [whole_tensor(parameter.grad) for parameter in parallel.parameters()],
        [parameter.grad for parameter in single.parameters()],
    )


def assert_data_parallel(wrap, mesh):
    single, x = Block(), torch.randn(4, 3, 8)
    share = x.chunk(RANKS)[mesh.get_rank()]
    assert_same_step(wrap(copy.deepcopy(single)), single, single.native, x, share)


def check_ddp(mesh):
    assert_data_parallel(DistributedDataParallel, mesh)


def check_fsdp2(mesh):
    def shard(block):
        fully_shard(block.gated, mesh=mesh)
        return fully_shard(block, mesh=mesh)

    assert_data_parallel(shard, mesh)


def check_fsdp2_on_each_projection(mesh):
    def shard(block):
        for module in (block.gated.gate_proj, block.gated.up_proj, block):
            fully_shard(module, mesh=mesh)
        return block

    assert_data_parallel(shard, mesh)


def assert_the_backend_trains(wrap, mesh):
    """Returns the products of each graph. The logits are returned, and take part in the loss."""

    def step(model, ids):
        loss, logits = model(ids)
        (loss + logits.square().mean()).backward()

    single, ids = LanguageModel(width=512), tokens(4, 9)
    parallel = wrap(copy.deepcopy(single))
    compiled = Rewritten(parallel, fullgraph=False)
    with mock.patch.multiple(loss_pass, FEWEST_LOGITS=1, FEWEST_CLASSES=1):
        step(compiled, ids.chunk(RANKS)[mesh.get_rank()])
    step(single, ids)
    assert_same_gradients(parallel, single)
    assert "loss logits" in itertools.chain(*compiled.graphs)
    return compiled.graphs


def check_the_backend_with_ddp(mesh):
    graphs = assert_the_backend_trains(partial(DistributedDataParallel, bucket_cap_mb=1), mesh)
    assert len(graphs) > 2, "DDP did not split the graph"


def check_the_backend_with_fsdp2(mesh):
    def shard(model):
        fully_shard(model.mlp, mesh=mesh)
        return fully_shard(model, mesh=mesh)

    assert_the_backend_trains(shard, mesh)


def check_the_backend_with_tensor_parallelism(mesh):
    (_, single), x = converted_and_stock(), torch.randn(2, 3, 8)
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    parallel = parallelize_module(copy.deepcopy(single), mesh, plan)
    compiled = Rewritten(parallel)
    for model in (compiled, single):
        model(x).square().mean().backward()
    assert_same_gradients(parallel, single)
    assert "aten" not in itertools.chain(*compiled.graphs)


def check_tensor_parallel_converted_model(mesh, wrap=lambda module: module):
    (converted, stock), x = converted_and_stock(), torch.randn(2, 3, 8)
    parallelize_module(converted, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    with CommDebugMode() as communication:
        result = converted(x)
    assert communication.get_total_counts() == 1
    assert_close(result, stock(x))
    assert_same_step(wrap(converted), stock, stock, x, x)


def check_tensor_parallel_compiled(mesh):
    compiled = partial(torch.compile, backend="aot_eager", fullgraph=True)
    check_tensor_parallel_converted_model(mesh, compiled)


def check_tensor_parallel_layers(mesh):
    single, x = Block(), torch.randn(2, 3, 8)
    plan = {
        "first": ColwiseParallel(output_layouts=Replicate()),
        "gated.gate_proj": ColwiseParallel(),
        "gated.up_proj": ColwiseParallel(),
        "last": RowwiseParallel(),
    }
    parallel = parallelize_module(copy.deepcopy(single), mesh, plan)
    assert_same_step(parallel, single, single.native, x, x)


def check_a_divided_product_needs_no_communication(mesh):
    whole, rows, columns = Replicate(), Shard(1), Shard(2)
    for operator, placements, expected in [
        (tcmm.matmul, [Shard(0), Shard(0)], Shard(0)),
        (tcmm.matmul, [rows, whole], rows),
        (tcmm.matmul, [whole, columns], columns),
        (tcmm.matmul, [columns, rows], Partial()),
        (tcmm.gated_linear, [whole, Shard(0), Shard(0)], columns),
        (partial(tcmm.linear, activation="gelu"), [Shard(0), whole], Shard(0)),
    ]:
        shapes = [(4, 4, 4)] * 2 if operator is tcmm.matmul else [(4, 4, 4), (4, 4), (4, 4)]
        pairs = zip(shapes, placements, strict=False)
        inputs = [distribute_tensor(torch.randn(shape), mesh, [at]) for shape, at in pairs]
        with CommDebugMode() as communication:
            result = operator(*inputs)
        assert (result.placements, communication.get_total_counts()) == ((expected,), 0)


def placed_every_way(tensors, mesh):
    """Yields DTensor copies of `tensors`, in every mix of placements."""
    choices = [[Replicate(), *map(Shard, range(tensor.dim()))] for tensor in tensors]
    for placements in itertools.product(*choices):
        pairs = zip(tensors, placements, strict=True)
        yield [distribute_tensor(t.clone(), mesh, [at], src_data_rank=None) for t, at in pairs]


def residual_only(x, weight, residual):
    return tcmm.linear(x, weight, None, residual)


def check_every_placement_gives_the_same_result(mesh):
    """The sizes divide unevenly. Calls that differ only in an option share DTensor's cache."""
    relu = partial(tcmm.linear, activation="relu")
    for operator, shapes, dtype in [
        (tcmm.matmul, [(3, 1, 3, 5), (3, 5, 3)], torch.float32),
        (tcmm.matmul, [(5,), (3, 5, 1)], torch.float32),
        (tcmm.matmul, [(3, 5), (5, 3)], torch.bfloat16),
        (partial(tcmm.matmul, out_dtype=torch.float32), [(3, 5), (5, 3)], torch.bfloat16),
        (partial(tcmm.addmm, beta=3, alpha=2), [(3, 1), (3, 5), (5, 3)], torch.float32),
        (tcmm.addmm, [(3,), (3, 5), (5, 3)], torch.int32),
        (residual_only, [(3, 5), (3, 5), (3,)], torch.float32),
        (lambda x, w, r: relu(x, w, None, r), [(3, 5), (3, 5), (3,)], torch.float32),
        (lambda x, w, r: relu(x, w, None, r), [(3, 3)] * 3, torch.float32),
        (partial(tcmm.gated_linear, activation="relu"), [(3, 3)] * 3, torch.float32),
    ]:
        tensors = [reference.whole(*shape, dtype=dtype) for shape in shapes]
        expected = operator(*tensors)
        for inputs in placed_every_way(tensors, mesh):
            result = operator(*inputs)
            assert result.dtype == expected.dtype
            assert_close(result.full_tensor(), expected, rtol=0, atol=0)


def gradients(operator, tensors):
    loss = operator(*(tensor.requires_grad_() for tensor in tensors)).square().sum()
    return [whole_tensor(grad) for grad in torch.autograd.grad(whole_tensor(loss), tensors)]


def check_every_placement_gives_the_same_gradients(mesh):
    for operator, shapes in [
        (tcmm.matmul, [(2, 4, 6), (2, 6, 4)]),
        (partial(tcmm.linear, activation="gelu"), [(4, 6), (2, 6), (2,)]),
        (tcmm.gated_linear, [(4, 6), (2, 6), (2, 6)]),
        (tcmm.linear, [(2, 4, 6), (2, 6)]),
        (tcmm.linear, [(3, 4, 6), (2, 6)]),
    ]:
        tensors = [torch.randn(shape, dtype=torch.float64) for shape in shapes]
        expected = gradients(operator, [tensor.clone() for tensor in tensors])
        for inputs in placed_every_way(tensors, mesh):
            if operator is not tcmm.linear or native_linear_accepts(*inputs):
                assert_close(gradients(operator, inputs), expected)


def native_linear_accepts(x, weight):
    """Some versions of DTensor cannot fold a sharded dimension into the rows."""
    try:
        gradients(torch.nn.functional.linear, [x, weight])
    except RuntimeError:
        return False
    return True


def check_writes_in_place_keep_their_placement(mesh):
    tensors = [reference.whole(*shape) for shape in [(3, 3), (3, 5), (5, 3)]]
    product = tensors[1] @ tensors[2]
    for c, a, b in placed_every_way(tensors, mesh):
        placements = c.placements
        tcmm.addmm_(c, a, b, beta=2)
        assert torch.equal(c.full_tensor(), 2 * tensors[0] + product)
        tcmm.matmul(a, b, out=c)
        assert torch.equal(c.full_tensor(), product)
        assert c.placements == placements

    largest = DTensor.from_local(tensors[0], mesh, [Partial("max")])
    with pytest.raises(RuntimeError, match="in-place"):
        tcmm.addmm_(largest, a, b)


def check_two_mesh_dimensions(_mesh):
    mesh = init_device_mesh("cpu", (1, RANKS))
    x, weight, bias = (reference.whole(*shape) for shape in [(4, 3, 6), (4, 6), (4,)])
    result = tcmm.linear(
        distribute_tensor(x, mesh, [Shard(0), Replicate()]),
        *(distribute_tensor(t, mesh, [Replicate(), Shard(0)]) for t in (weight, bias)),
        activation="relu",
    )
    assert result.placements == (Shard(0), Shard(2))
    assert torch.equal(result.full_tensor(), (x @ weight.t() + bias).relu())


def check_fsdp2_on_mixtures_of_experts(mesh):
    for name in mixtures.MODELS:
        single, parallel = mixtures.build(name), mixtures.build(name, "tcmm")
        for module in (*parallel.model.layers, parallel):
            fully_shard(module, mesh=mesh)
        ids = torch.randint(mixtures.VOCABULARY, (4, 5))
        for model, share in ((parallel, ids.chunk(RANKS)[mesh.get_rank()]), (single, ids)):
            model(share).logits.square().mean().backward()
        assert_same_gradients(parallel, single)


def check_grouped_products_refuse_dtensors(mesh):
    for function, tensors in (
        (tcmm.grouped_mm, grouped_inputs("rows", (2, 3))[:3]),
        (tcmm.experts, expert_inputs()),
    ):
        with pytest.raises(NotImplementedError, match=r"tcmm.*sharding strategy"):
            function(*(distribute_tensor(tensor, mesh, [Replicate()]) for tensor in tensors))


def check_inference_mode(mesh):
    a, b = reference.whole(4, 6), reference.whole(6, 4)
    with torch.inference_mode():
        operands = distribute_tensor(a, mesh, [Shard(0)]), distribute_tensor(b, mesh, [Replicate()])
        result = tcmm.addmm_(tcmm.matmul(*operands), *operands)
        assert torch.equal(result.full_tensor(), 2 * a @ b)


CHECKS = {
    name.removeprefix("check_"): check
    for name, check in list(globals().items())
    if name.startswith("check_")
}


def run_checks(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = distributed.FileStore(str(folder / "store"), RANKS)
    distributed.init_process_group(
        "gloo", store=store, rank=rank, world_size=RANKS, timeout=timedelta(seconds=60)
    )
    mesh = init_device_mesh("cpu", (RANKS,))
    failures = {}
    for name, check in CHECKS.items():
        torch.manual_seed(0)
        try:
            check(mesh)
            failures[name] = ""
        except pytest.skip.Exception:
            failures[name] = None
        except Exception:
            failures[name] = traceback.format_exc()
    (folder / f"{rank}.json").write_text(json.dumps(failures))
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.multiprocessing.spawn(run_checks, (Path(sys.argv[1]),), nprocs=RANKS)
