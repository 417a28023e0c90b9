"""Replaces each linear layer and its cross-entropy in Dynamo's graph with one primitive.

The primitive keeps the logits' gradient where stock keeps the logits. That takes no more memory,
and needs no chunks. The old nodes stay for any reader of their sizes, and AOTAutograd drops them.
"""

from typing import Any

import torch
from torch.fx import GraphModule, Node, map_arg
from torch.fx.proxy import GraphAppendingTracer

from torch_tcmm._library import ops
from torch_tcmm.compiler.head import Head, Step, find_head
from torch_tcmm.compiler.returned_logits import ReturnedLogits
from torch_tcmm.compiler.settings import Settings
from torch_tcmm.compiler.values import elements_of, fake_result, hint, value_of

# With less, the two passes over the logits that are saved do not repay the small kernels added.
FEWEST_LOGITS = 1 << 24
# A block takes a row, and shorter rows would leave it mostly waiting.
FEWEST_CLASSES = 1024


def rewrite_losses(root: GraphModule, settings: Settings) -> list[ReturnedLogits]:
    """Returns the outputs that have lost their gradient, which the caller must restore."""
    returned = []
    for module in root.modules():
        if not isinstance(module, GraphModule):
            continue
        for head in filter(None, map(find_head, list(module.graph.nodes))):
            if _is_worthwhile(head, settings) and _can_serve_readers(head, module is root):
                returned += _Rewriter(head, settings).rewrite()
                module.recompile()
    return returned


def _is_worthwhile(head: Head, settings: Settings) -> bool:
    logits, x, weight = map(value_of, (head.layer, head.x, head.weight))
    if hint(logits.shape[-1]) < FEWEST_CLASSES or elements_of(logits) < FEWEST_LOGITS:
        return False
    if not logits.requires_grad and _other_readers(head):
        return False  # Stock, too, writes the logits and reads them once
    # The primitive aligns the rows of the logits, so the planner is asked about aligned ones.
    classes = hint(logits.shape[-1]) // 64 * 64
    b = weight.new_empty((classes, x.shape[-1]), dtype=logits.dtype).T
    a = x.new_empty(x.shape, dtype=logits.dtype)
    return settings.ask(ops._estimate, a, b, **settings.keywords()) is not None


def _other_readers(head: Head) -> list[tuple[Node, Node]]:
    """Each node that reads the values of the logits, apart from the loss, with what it reads."""
    chain = [head.layer, *head.steps]
    return [
        (user, node)
        for node in chain
        for user in node.users
        if user not in (*chain, head.loss) and not _reads_only_sizes(user)
    ]


def _reads_only_sizes(node: Node) -> bool:
    return node.target in ("size", "dim", "numel", torch.ops.aten.sym_size.int)


def _can_serve_readers(head: Head, is_root: bool) -> bool:
    """The primitive's logits have no gradient, and exist only from the loss on."""
    for user, node in _other_readers(head):
        if user.op == "output":
            steps = _steps_up_to(head, node)
            is_whole = not {Step.SLICE, Step.TRANSPOSE} & set(steps)
            if not is_root or not is_whole or head.steps.get(node) is Step.INSIDE_CAP:
                return False
        elif user < head.loss or getattr(value_of(user), "requires_grad", True):
            return False
    return True


def _steps_up_to(head: Head, last: Node) -> list[Step]:
    return [step for node, step in head.steps.items() if node <= last]


class _Tracer(GraphAppendingTracer):
    """Gives each node its example value, without which AOTAutograd would not cache the graph."""

    def __init__(self, neighbour: Node) -> None:
        super().__init__(neighbour.graph)
        self._neighbour = neighbour

    def create_node(self, *arguments: Any, **keywords: Any) -> Node:
        node: Node = super().create_node(*arguments, **keywords)
        node.meta["example_value"] = fake_result(node, like=self._neighbour)
        return node


class _Rewriter:
    def __init__(self, head: Head, settings: Settings) -> None:
        self._head = head
        self._settings = settings
        self._graph = head.loss.graph
        self._tracer = _Tracer(head.loss)

    def rewrite(self) -> list[ReturnedLogits]:
        head, readers = self._head, _other_readers(self._head)
        with self._graph.inserting_before(head.loss):
            x, weight, bias = self._proxy((head.x, head.weight, head.bias))
            operands = [x, weight.t() if head.weight_is_transposed else weight]
            operands += [] if bias is None else [bias]
            loss, logits = self._loss_and_logits(operands, keep_logits=bool(readers))
            copies = self._copy_steps(logits) if readers else {}
        head.loss.replace_all_uses_with(loss.node)
        self._graph.erase_node(head.loss)

        returned = []
        for user, node in readers:
            if user.op == "output":
                returned.append(self._return_operands(user, node, operands))
            user.replace_input_with(node, copies[node])
        return returned

    def _proxy(self, argument: Any) -> Any:
        proxy_of: Any = self._tracer.proxy  # map_arg's annotations do not allow a Proxy
        return map_arg(argument, proxy_of)

    def _loss_and_logits(self, operands: list[Any], keep_logits: bool) -> tuple[Any, Any]:
        head = self._head
        # Autocast may have ended between the layer and the loss, so its casts are spelled out.
        x, weight, *bias = (operand.to(value_of(head.layer).dtype) for operand in operands)
        given = self._proxy(head.arguments)
        ignored, target = given["ignore_index"], given["target"].reshape(-1)
        tokens = x.reshape(-1, x.size(-1))
        rows = self._rows_of_targets(tokens) if Step.SLICE in head.steps.values() else None
        if rows is not None:
            target = target.new_full((tokens.size(0),), ignored).scatter(0, rows, target)
        keywords = {
            "summed": given["reduction"] != "none",
            "keep_slopes": value_of(head.loss).requires_grad,
            "keep_logits": keep_logits,
            "ignore_index": ignored,
            "label_smoothing": given["label_smoothing"],
            "softcap": head.softcap,
            **self._settings.keywords(),
        }
        results = self._tracer.create_proxy(
            "call_function", ops._cross_entropy.default, (tokens, weight, target, *bias), keywords
        )
        loss = results[0]
        if given["reduction"] == "mean":
            loss = loss / (target != ignored).sum()
        elif given["reduction"] == "none":
            loss = (loss if rows is None else loss[rows]).reshape(given["target"].size())
        return loss.to(value_of(head.loss).dtype), results[2]

    def _rows_of_targets(self, tokens: Any) -> Any:
        """Each target's row of the layer's output: the row numbers, sliced as the logits were."""
        head = self._head
        numbers = self._tracer.create_proxy(
            "call_function", torch.arange, (tokens.size(0),), {"device": value_of(head.x).device}
        )
        rows = numbers.reshape(self._proxy(head.layer).size()[:-1])
        for node, step in head.steps.items():
            if step is Step.SLICE:
                rows = rows.unsqueeze(-1)[self._proxy(node.args[1])].squeeze(-1)
            elif step is Step.RESHAPE:
                rows = rows.reshape(self._proxy(node).size()[:-1])
        return rows.reshape(-1)

    def _copy_steps(self, logits: Any) -> dict[Node, Node]:
        head = self._head
        copies = {head.layer: logits.view(self._proxy(head.layer).size()).node}
        for node in head.steps:
            copies[node] = self._graph.node_copy(node, lambda source: copies.get(source, source))
        return copies

    def _return_operands(self, output: Node, logits: Node, operands: list[Any]) -> ReturnedLogits:
        results: Any = output.args[0]
        extra = [operand.node for operand in operands]
        output.args = ((*results, *extra),)
        softcap = self._head.softcap if Step.CAP in _steps_up_to(self._head, logits) else None
        places = [index for index, result in enumerate(results) if result is logits]
        appended = slice(len(results), len(results) + len(extra))
        return ReturnedLogits(places, appended, value_of(self._head.layer).dtype, softcap)
