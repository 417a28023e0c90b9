"""Keeps the output head out of fp8, by giving its product in Dynamo's graph a precision of its own.

Autograd hands that precision on to both gradients, and the later pass keeps a primitive's options.
"""

import operator
import re
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.nn import functional

from torch_tcmm._library import ops
from torch_tcmm.compiler.nodes import arguments_of
from torch_tcmm.compiler.settings import Settings
from torch_tcmm.compiler.values import HALF_DTYPES, same_sizes, value_of
from torch_tcmm.fallback import is_foreign

# For each of PyTorch's products that a head may be: our operator, and PyTorch's names for the
# tensors in the order of ours.
_FORMS = {
    "linear": (ops.linear.default, ("input", "weight", "bias")),
    "matmul": (ops.matmul.default, ("input", "other")),
    "mm": (ops.matmul.default, ("input", "mat2")),
    "addmm": (ops.addmm.default, ("input", "mat1", "mat2")),
}
_PRODUCT = re.compile(r"linear|matmul|(^|_)(b|add|baddb)?mm$|einsum|attention|product|experts")
_LOSS = re.compile("cross_entropy|log_softmax|logsumexp")
_HEAD_MODULE = re.compile(r"\b(lm_head|embed_out|head)\b")


def keep_heads_out_of_fp8(root: GraphModule, settings: Settings) -> None:
    nodes = list(_nodes_in_order(root))
    products = list(filter(_multiplies, nodes))
    heads = {node for node in products if _is_named_a_head(node) or _is_tied(node)}
    for node in nodes:
        if _LOSS.fullmatch(_name(node)):
            heads.update(_sources_of_logits(node))
    if len(products) > 1 and not _joins_another_branch(products[-1]):
        heads.add(products[-1])
    for node in heads:
        _give_precision(node, settings.for_a_head())


def _nodes_in_order(module: GraphModule) -> Iterator[Node]:
    """With those of each subgraph, such as a checkpointed block, where it is used."""
    for node in module.graph.nodes:
        inner = operator.attrgetter(node.target)(module) if node.op == "get_attr" else None
        yield from _nodes_in_order(inner) if isinstance(inner, GraphModule) else [node]


def _name(node: Node) -> str:
    if node.op not in ("call_function", "call_method"):
        return ""
    name = node.target if isinstance(node.target, str) else getattr(node.target, "__name__", "")
    return name.removesuffix(".default")


def _multiplies(node: Node) -> bool:
    return node.target is ops._cross_entropy.default or bool(_PRODUCT.search(_name(node)))


def _is_named_a_head(product: Node) -> bool:
    paths = (path for path, _ in product.meta.get("nn_module_stack", {}).values())
    return any(map(_HEAD_MODULE.search, paths))


def _is_tied(product: Node) -> bool:
    for weight in product.all_input_nodes:
        while _name(weight) in ("t", "getattr", "transpose", "to"):
            weight = weight.all_input_nodes[0]
        if any(_name(user) == "embedding" for user in weight.users):
            return True
    return False


def _sources_of_logits(loss: Node) -> Iterator[Node]:
    """The nearest products before a loss. Every step from them keeps the number of classes."""
    found = loss.all_input_nodes[:1]
    if not found or not isinstance(logits := value_of(found[0]), Tensor):
        return
    is_second = _name(loss) == "cross_entropy" and logits.dim() > 1
    classes = logits.shape[1:2] if is_second else logits.shape[-1:]
    for node in found:
        value = value_of(node)
        if isinstance(value, Tensor) and not any(same_sizes([n], classes) for n in value.shape):
            continue
        if _multiplies(node):
            yield node
        else:
            found += (source for source in node.all_input_nodes if source not in found)


def _joins_another_branch(product: Node) -> bool:
    """Whether it meets a residual or a gate, as a block's last layer does but not a head."""
    later = {product}
    for node in product.graph.nodes:
        if later.isdisjoint(node.all_input_nodes):
            continue
        others = [value_of(source) for source in node.all_input_nodes if source not in later]
        if _name(node).strip("i_") in ("add", "mul") and any(
            isinstance(other, Tensor) and same_sizes(other.shape, value_of(node).shape)
            for other in others
            if getattr(other, "ndim", 0) > 1
        ):
            return True
        later.add(node)
    return False


def _give_precision(node: Node, settings: Settings) -> None:
    """Our own operators are left alone: the backend's precision does not reach them."""
    name, result = _name(node), value_of(node)
    stock = (getattr(module, name, None) for module in (torch, functional, operator))
    if name not in _FORMS or not (node.op == "call_method" or node.target in stock):
        return
    target, names = _FORMS[name]
    given = arguments_of(node, names)
    tensors = tuple(given.pop(name, None) for name in names)
    if (
        result.dtype not in HALF_DTYPES
        or not (result.is_cuda or settings.gpu)
        or given.keys() - {"alpha", "beta"}
        or len(node.args) > len(names)
        or any(is_foreign(value_of(tensor)) for tensor in tensors if tensor is not None)
    ):
        return
    options = settings.keywords()
    options["kernel"] = options.pop("kernel_name")
    node.op, node.target, node.args, node.kwargs = "call_function", target, tensors, given | options
    node.graph.owning_module.recompile()
