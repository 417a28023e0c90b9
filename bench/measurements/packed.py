"""Times a product with a packed weight, beside `F.linear` on the weight that it was made from."""

import math
from functools import partial
from itertools import cycle

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_tcmm
from bench.measurements.overridden import recorded_row
from bench.measurements.products import RIDGE
from bench.measurements.settings import Settings
from bench.method.card import Card
from bench.method.check import require_close, sampled_lines, summation_slack
from bench.method.inputs import ROTATION_BYTES, random_sets
from bench.method.timing import time_in_graphs
from bench.projections import PackedCall
from bench.report.results import OURS, Row
from torch_tcmm.quantization.packing import pack, packed_linear
from torch_tcmm.quantization.plain import dequantize
from torch_tcmm.quantization.rounding import round_to_nearest

PEER = "F.linear"


def rotation(tensor: Tensor, bytes_of_call: int) -> tuple[Tensor, ...]:
    """Enough copies that none stays in L2. A small packed weight needs more than MOST_SETS."""
    return tensor.expand(math.ceil(ROTATION_BYTES / bytes_of_call), *tensor.shape).clone().unbind()


def measure_packed(call: PackedCall, card: Card, settings: Settings) -> Row:
    dtype = call.shape.torch_dtype
    normal = partial(torch.randn, dtype=dtype, device=card.device)
    weight, bias = normal(call.n, call.k), normal(call.n) if call.bias else None
    plain = round_to_nearest(weight, call.format, call.group_size, False, dtype)
    packed = pack(plain)
    peers_bytes = call.shape.bytes_moved(dtype)
    our_bytes = peers_bytes - weight.nbytes + packed.codes.nbytes + packed.scales.nbytes
    inputs = [x for (x,) in random_sets([((call.m, call.k), "N")], dtype, card.device, our_bytes)]

    options = {name: settings.options.get(name) for name in ("kernel", "batch_invariant")}
    copies = zip(rotation(packed.codes, our_bytes), rotation(packed.scales, our_bytes), strict=True)
    weights = [packed._replace(codes=codes, scales=scales) for codes, scales in copies]
    calls = {
        OURS: [
            partial(packed_linear, x, copy, bias, None, **options)
            for x, copy in zip(cycle(inputs), weights)
        ],
        PEER: [
            partial(F.linear, x, copy, bias)
            for x, copy in zip(cycle(inputs), rotation(weight, peers_bytes))
        ],
    }
    with torch_tcmm.record() as products:
        result = calls[OURS][0]()
    addends = [] if bias is None else [bias]
    for values, exact in sampled_lines(result, inputs[0], dequantize(plain).T, addends):
        require_close(values, exact, summation_slack(dtype, call.k))

    row = recorded_row(products)
    row.seconds = time_in_graphs(card, calls, settings.budget)
    row.flops, row.bytes = call.shape.flops, our_bytes
    row.memory_bound = row.flops < row.bytes * RIDGE[dtype.itemsize]
    return row
