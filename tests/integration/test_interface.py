"""The schemas and signatures that saved models and users' code rely on.

An argument with a default may be appended to a line. Nothing else in one may change.
"""

import inspect
import operator

import torch

import torch_tcmm as tcmm

OPTIONS = "str? precision=None, str? kernel=None, bool? batch_invariant=None"
PRIVATE_OPTIONS = "str? precision=None, str? kernel_name=None, bool? batch_invariant=None"
SCALARS = "Scalar beta=1, Scalar alpha=1"
DTYPE = "ScalarType? out_dtype=None"

SCHEMAS = {
    f"matmul(Tensor a, Tensor b, *, {DTYPE}, {OPTIONS}) -> Tensor",
    f"matmul.out(Tensor a, Tensor b, *, {OPTIONS}, Tensor(a!) out) -> Tensor(a!)",
    f"addmm(Tensor c, Tensor a, Tensor b, *, {SCALARS}, {DTYPE}, {OPTIONS}) -> Tensor",
    f"addmm_(Tensor(a!) c, Tensor a, Tensor b, *, {SCALARS}, {OPTIONS}) -> Tensor(a!)",
    "linear(Tensor x, Tensor weight, Tensor? bias=None, Tensor? residual=None, *, "
    f"str? activation=None, {DTYPE}, {OPTIONS}) -> Tensor",
    "gated_linear(Tensor x, Tensor gate_weight, Tensor up_weight, *, "
    f'str activation="silu", {DTYPE}, {OPTIONS}) -> Tensor',
    "_product(Tensor a, Tensor b, Tensor? c=None, *, "
    f"{SCALARS}, bool? wide=None, {PRIVATE_OPTIONS}) -> Tensor",
    f"_product_into(Tensor(a!) c, Tensor a, Tensor b, *, {SCALARS}, {PRIVATE_OPTIONS}) -> ()",
    "_fused(Tensor a, Tensor b, Tensor? up=None, Tensor? bias=None, Tensor? residual=None, *, "
    f"str? activation=None, bool keep=False, bool? wide=None, {PRIVATE_OPTIONS}) "
    "-> (Tensor, Tensor, Tensor)",
    "_explain(Tensor a, Tensor b, str? gpu, ScalarType? out_dtype, str? precision, str? kernel, "
    "bool? batch_invariant) -> (str, str, str, int[], int[], int, str[], int, str)",
    "_configuration_count() -> int",
    "_configuration(int index) -> (str, str, str, int[], str[])",
    "_begin_override(str? precision, str? kernel, bool? batch_invariant) -> int",
    "_end_override(int ticket) -> ()",
}

KEYWORDS = "precision=None, kernel=None, batch_invariant=None"
SIGNATURES = {
    "matmul": f"(a, b, *, out_dtype=None, {KEYWORDS}, out=None)",
    "addmm": f"(c, a, b, *, beta=1, alpha=1, out_dtype=None, {KEYWORDS})",
    "addmm_": f"(c, a, b, *, beta=1, alpha=1, {KEYWORDS})",
    "linear": "(x, weight, bias=None, residual=None, *, activation=None, "
    f"out_dtype=None, {KEYWORDS})",
    "gated_linear": "(x, gate_weight, up_weight, *, activation='silu', "
    f"out_dtype=None, {KEYWORDS})",
    "explain": f"(a, b, *, gpu=None, out_dtype=None, {KEYWORDS})",
    "Plan": "(kernel, config, precision, shape, tile, split_k, copies, workspace_bytes, reason)",
    "override": f"(*, {KEYWORDS})",
    "convert": "(model, **options)",
    "nn.Linear": "(in_features, out_features, bias=True, device=None, dtype=None, *, "
    f"activation=None, out_dtype=None, {KEYWORDS})",
    "nn.Linear.forward": "(self, input, residual=None)",
    "nn.GatedLinear": "(in_features, out_features, *, device=None, dtype=None, "
    f"activation='silu', out_dtype=None, {KEYWORDS})",
    "nn.GatedLinear.forward": "(self, input)",
}


def test_schemas():
    registered = (str(schema) for schema in torch._C._jit_get_all_schemas())
    assert {s.removeprefix("tcmm::") for s in registered if s.startswith("tcmm::")} == SCHEMAS


def signature_of(name):
    parameters = inspect.signature(operator.attrgetter(name)(tcmm)).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def test_signatures():
    assert {name: signature_of(name) for name in SIGNATURES} == SIGNATURES
    assert set(tcmm.__all__) == {name.partition(".")[0] for name in SIGNATURES}
