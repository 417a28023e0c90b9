"""Runs the backend without Inductor's code generation, which takes seconds a graph."""

from collections import Counter
from functools import partial
from unittest import mock

import torch
from torch._functorch.aot_autograd import make_boxed_func
from torch._guards import detect_fake_mode
from torch._inductor import compile_fx
from torch._inductor.fx_passes.post_grad import post_grad_passes, view_to_reshape
from torch._inductor.virtualized import V
from torch.profiler import ProfilerActivity, profile
from torch.utils._pytree import tree_leaves

from torch_tcmm._library import ops

aten = torch.ops.aten
ATEN_PRODUCTS = (aten.mm.default, aten.addmm.default, aten.bmm.default, aten.baddbmm.default)
FOR_AN_H100 = {"tcmm.gpu": "H100"}


class Rewritten:
    """A compiled function. ``graphs`` has the products of each graph, forward first, in words."""

    def __init__(self, function, *, fullgraph=True, dynamic=None, gpu="H100", **settings):
        self.graphs = []
        options = {f"tcmm.{name}": value for name, value in {"gpu": gpu, **settings}.items()}
        self._compiled = torch.compile(
            function, backend="tcmm", fullgraph=fullgraph, dynamic=dynamic, options=options
        )

    def __call__(self, *arguments):
        interpreting = partial(compile_fx.compile_fx, inner_compile=self._run_passes)
        with (
            mock.patch.object(compile_fx, "compile_fx", interpreting),
            torch._functorch.config.patch(enable_autograd_cache=False),
        ):
            return self._compiled(*arguments)

    def _run_passes(self, module, inputs, *, is_inference=False, **_others):
        view_to_reshape(module)
        with V.set_fake_mode(detect_fake_mode(inputs)):
            post_grad_passes(module, is_inference)
        self.graphs.append([*filter(None, map(in_words, module.graph.nodes))])
        return make_boxed_func(module)


def in_words(node):
    """Such as "bias gelu keep", or None for a node that is no product."""
    if node.target in (*ATEN_PRODUCTS, aten._grouped_mm.default, aten._scaled_mm.default):
        return "aten"
    if node.target is ops._grouped_product.default:
        return "grouped"
    if node.target is ops._scaled_product.default:
        return "scaled"
    if node.target is ops._cross_entropy.default:
        return "loss logits" if node.kwargs.get("keep_logits") else "loss"
    if node.target is ops._packed_product.default:
        return "packed"
    if node.target in (ops._joined_product.default, ops._joined_packed_product.default):
        return f"{len(node.args[1])} joined" + (" bias" if node.args[-1] else "")
    if node.target is ops._sibling_products.default:
        return f"{len(node.args[0])} siblings"
    if node.target is ops._slope_product.default:
        gate = " gate" if len(node.args) > 3 and node.args[3] else ""
        return f"{node.kwargs['activation']} slope{gate}" + (" sums" if node.kwargs["sums"] else "")
    if node.target not in (ops._product.default, ops._fused.default):
        return None
    names = ("bias",) if node.target is ops._product.default else ("gate", "bias", "residual")
    words = [name for name, input in zip(names, node.args[2:], strict=False) if input]
    words += [node.kwargs["activation"]] if node.kwargs.get("activation") else []
    words += [flag for flag in ("keep", "wide") if node.kwargs.get(flag)]
    return " ".join(words) or "plain"


def leaf(*shape, dtype=torch.bfloat16, device="cpu"):
    return (torch.randn(shape, device=device) / shape[-1] ** 0.25).to(dtype).requires_grad_()


def outputs_and_gradients(function, inputs, parameters=()):
    """Every output takes part, each element with a weight of its own."""
    outputs = tree_leaves(function(*inputs))
    leaves = [t for t in (*inputs, *parameters) if isinstance(t, torch.Tensor) and t.requires_grad]
    terms = [
        (out.flatten() * torch.arange(out.numel(), device=out.device).cos()).sum()
        for out in outputs
        if out.requires_grad
    ]
    gradients = torch.autograd.grad(sum(terms), leaves, materialize_grads=True) if terms else ()
    return [*outputs, *gradients]


def assert_near(results, expected, tolerance):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        assert (result.double() - wanted.double()).norm() <= tolerance * wanted.double().norm()


def assert_like_eager(compiled, function, *inputs, parameters=(), tolerance=0.02):
    results = (outputs_and_gradients(f, inputs, parameters) for f in (compiled, function))
    assert_near(*results, tolerance)


def primitives_called(action):
    with profile(activities=[ProfilerActivity.CPU]) as trace:
        action()
    return Counter(e.name[7:] for e in trace.events() if e.name.startswith("tcmm::_"))
