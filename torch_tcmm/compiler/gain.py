"""Weighs a fusion: the traffic that Inductor's kernels are spared, against a slower product."""

from torch.fx import Node

from torch_tcmm._library import ops
from torch_tcmm.compiler.epilogues import Fusion
from torch_tcmm.compiler.nodes import before_reshapes, is_generated, is_view, readers_of
from torch_tcmm.compiler.product import Product
from torch_tcmm.compiler.settings import Settings
from torch_tcmm.compiler.values import elements_of, value_of

# An H100's, as the planner's own costs are.
_BYTES_PER_MICROSECOND = 3e6
MICROSECONDS_TO_LAUNCH = 2


def microseconds(product: Product, settings: Settings) -> float | None:
    """None if the product is better left to PyTorch."""
    a, b, up, addend, residual = map(value_of, product.inputs)
    if residual is not None and a.dim() == b.dim() == 2:
        residual = residual.new_empty(a.shape[0], b.shape[1])
    keywords = product.fused_keywords()
    time: float | None = settings.ask(ops._estimate, a, b, up, addend, residual, **keywords)
    return time


def gain(fusion: Fusion, plain_microseconds: float, settings: Settings) -> float:
    """In microseconds, over the plain product followed by Inductor's kernel."""
    spared = _spared_microseconds(fusion)
    # A fusion changes the rounding, so under batch invariance sizes may not decide on it.
    if fusion.product.options["batch_invariant"]:
        return spared
    fused = microseconds(fusion.product, settings)
    products = 2 if fusion.up_product else 1
    return -1 if fused is None else spared + products * plain_microseconds - fused


def _spared_microseconds(fusion: Fusion) -> float:
    if all(is_view(node) for node in fusion.nodes[1:]):
        return 0
    residual = fusion.product.residual
    spared = sum(map(_bytes_of, filter(None, (fusion.nodes[0], fusion.up_product))))
    if residual:
        # A value that only this sum reads would never have been written.
        source = before_reshapes(residual)
        is_inlined = is_generated(source) and len(source.users) == 1
        spared += -_bytes_of(residual) if is_inlined else _bytes_of(residual)

    readers = [is_generated(reader) for reader in readers_of(fusion.result)]
    if not all(readers):
        spared += _bytes_of(fusion.result)  # Inductor would write it
    if any(readers):
        return (spared - _bytes_of(fusion.result)) / _BYTES_PER_MICROSECOND  # Its kernel stays
    return spared / _BYTES_PER_MICROSECOND + MICROSECONDS_TO_LAUNCH


def _bytes_of(node: Node) -> int:
    size: int = elements_of(value_of(node)) * value_of(node).element_size()
    return size
