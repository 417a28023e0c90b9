"""Which ways of writing a layer and its cross-entropy the backend fuses."""

import pytest
import torch
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from tests.compiler.support import Rewritten, assert_like_eager, leaf, primitives_called
from torch_tcmm.compiler import loss_pass

CLASSES = 203


def inputs(batch=3, length=9, dtype=torch.float32):
    target = torch.randint(CLASSES, (batch, length))
    target[0, 2] = -100
    shapes = (batch, length, 16), (CLASSES, 16), (CLASSES,)
    return *(leaf(*shape, dtype=dtype) for shape in shapes), target


def flat(logits, target, **options):
    return F.cross_entropy(logits.reshape(-1, logits.size(-1)), target.reshape(-1), **options)


def after_layer(loss):
    return lambda x, w, b, target: loss(F.linear(x, w, b), target)


def first_graph(function, dtype=torch.float32, **settings):
    compiled = Rewritten(function, **settings)
    tolerance = 1e-5 if dtype == torch.float32 else 0.02
    assert_like_eager(compiled, function, *inputs(dtype=dtype), tolerance=tolerance)
    return compiled.graphs[0]


def first_product(function, dtype=torch.float32, **settings):
    """The gradient of x may follow it, since the partitioner is free to compute that early."""
    return first_graph(function, dtype, **settings)[0]


def capped(logits):
    return torch.tanh(logits / 2.0) * 2.0


FUSED = {
    "flat": flat,
    "module": lambda z, t: torch.nn.CrossEntropyLoss()(z.flatten(0, 1), t.flatten()),
    "sum": lambda z, t: flat(z, t, reduction="sum"),
    "none": lambda z, t: flat(z, t, reduction="none"),
    "options": lambda z, t: flat(z, t.clamp(min=7), ignore_index=7, label_smoothing=0.1),
    "shifted labels": lambda z, t: flat(z.float(), F.pad(t, (0, 1), value=-100)[..., 1:]),
    "shifted logits": lambda z, t: flat(z[..., :-1, :].contiguous(), t[..., 1:]),
    "sliced twice": lambda z, t: flat(
        z[1:].flatten(0, 1)[::2], t[1:].flatten()[::2], reduction="none"
    ),
    "transposed": lambda z, t: F.cross_entropy(z.transpose(1, 2), t),
    "permuted": lambda z, t: F.cross_entropy(
        z[:, :-1].permute(0, 2, 1), t[:, 1:], reduction="none"
    ),
    "capped": lambda z, t: flat(capped(z), t),
}


@pytest.mark.parametrize("name", FUSED)
def test_fused(name):
    assert first_product(after_layer(FUSED[name])) == "loss"


@pytest.mark.parametrize("name", ["shifted labels", "sliced twice", "permuted", "capped"])
def test_dynamic_shapes_compile_once(name):
    function = after_layer(FUSED[name])
    compiled = Rewritten(function, dynamic=True)
    for batch, length in ((3, 9), (4, 12), (5, 7)):
        assert_like_eager(compiled, function, *inputs(batch, length), tolerance=1e-5)
    forward, _ = compiled.graphs
    assert "loss" in forward


@pytest.mark.parametrize(
    "layer",
    [lambda x, w, b: (x * b[0]) @ w.T, lambda x, w, b: F.linear(x, weight=w, bias=b)],
    ids=["matmul", "keywords"],
)
def test_other_spellings_of_the_layer(layer):
    def function(x, w, b, target):
        logits = layer(x, w, b)
        return flat(logits, target), logits

    assert first_product(function) == "loss logits"


def scaled_in_place(z, t):
    z /= 2
    return flat(z, t)


NOT_FUSED = {
    "class weights": lambda z, t: flat(z, t, weight=torch.arange(CLASSES) + 1.0),
    "probabilities": lambda z, t: F.cross_entropy(z[0], z[1].detach().softmax(-1)),
    "fewer classes": lambda z, t: flat(z[..., :100], t % 100),
    "other classes": lambda z, t: F.cross_entropy(
        z.view(27, 7, 29), t.view(27, 1).expand(27, 29) % 7
    ),
    "regrouped": lambda z, t: F.cross_entropy(z.view(-1, 29), t.flatten().repeat(7) % 29),
    "gathered": lambda z, t: flat(z[:, [0, 0, 1]], t[:, :3]),
    "unequal cap": lambda z, t: flat(torch.tanh(z / 2) * 3, t),
    "float64": lambda z, t: flat(z.double(), t),
    "z-loss": lambda z, t: flat(z, t) + z.logsumexp(-1).square().mean(),
    "read before": lambda z, t: flat(z, t * (z.argmax(-1) > 9)),
    "returned slice": lambda z, t: (lambda part: (flat(part, t[:, 1:]), part))(z[:, 1:]),
    "in place": scaled_in_place,
}


@pytest.mark.parametrize("name", NOT_FUSED)
def test_not_fused(name):
    assert not any("loss" in product for product in first_graph(after_layer(NOT_FUSED[name])))


def test_an_input_that_changes_between_the_layer_and_the_loss():
    def function(x, w, b, target):
        hidden = x * 2
        logits = F.linear(hidden, w, b)
        hidden.zero_()
        return flat(logits, target)

    with torch.no_grad():
        assert "loss" not in first_graph(function)


@pytest.mark.parametrize(
    "change",
    [lambda z: z, lambda z: z.float(), capped, lambda z: capped(z).float().view(-1, CLASSES)],
    ids=["as they are", "cast", "capped", "all"],
)
def test_returned_logits_keep_their_gradient(change):
    def function(x, w, b, target):
        logits = change(F.linear(x, w, b))
        return flat(logits.float(), target), logits

    assert first_product(function, torch.bfloat16) == "loss logits"


def test_returned_logits_cost_the_backward_pass_nothing_unless_they_are_used():
    compiled = Rewritten(after_layer(lambda z, t: (flat(z, t), z)))
    loss, logits = compiled(*inputs())
    logits.grad_fn.register_prehook(lambda _: pytest.fail("the logits got a gradient"))
    logits.zero_()
    loss.backward()
    assert sum(map(len, compiled.graphs)) == 4  # The loss, and a product for each gradient


def test_an_accuracy_beside_the_loss():
    function = after_layer(lambda z, t: (flat(z, t), z.argmax(-1), z.detach().mean()))
    assert first_product(function) == "loss logits"


def test_autocast_that_ends_before_the_loss():
    def function(x, w, b, target):
        with torch.autocast("cpu", torch.bfloat16):
            logits = F.linear(x, w, b)
        return flat(logits.float(), target), logits

    compiled = Rewritten(function)
    assert_like_eager(compiled, function, *inputs())
    assert compiled.graphs[0][0] == "loss logits"
    assert {*compiled.graphs[1]} == {"wide"}


def test_inside_a_checkpoint():
    def function(*tensors):
        return checkpoint(after_layer(flat), *tensors, use_reentrant=False)

    compiled = Rewritten(function)
    assert_like_eager(compiled, function, *inputs(), tolerance=1e-5)
    assert all("loss" in graph for graph in compiled.graphs)


def test_evaluation_keeps_no_logits():
    compiled, tensors = Rewritten(after_layer(flat)), inputs()
    with torch.inference_mode():
        assert_like_eager(compiled, after_layer(flat), *tensors, tolerance=1e-5)
        assert set(primitives_called(lambda: compiled(*tensors))) == {"cross_entropy"}


def test_small_layers_and_untimed_cards_are_left_alone(monkeypatch):
    assert first_product(after_layer(flat), gpu="A100") != "loss"
    monkeypatch.setattr(loss_pass, "FEWEST_LOGITS", 27 * CLASSES + 1)
    assert first_product(after_layer(flat)) != "loss"
