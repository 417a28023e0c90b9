"""PyTorch's own CUDA products under override()."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional

import torch_tcmm
from tests.support import DEVICE
from tests.support.paths import COMPLEX, HALVES, is_timed_card
from tests.support.reference import expect_equal, product, widen
from tests.support.tensors import normal, small_integers
from tests.support.tracing import foreign_products, gpu_kernels

pytestmark = pytest.mark.gpu

A, B, C = (24, 40), (40, 56), (24, 56)
SCALED = {"beta": 2, "alpha": 3}
# The function, the shapes of its operands, and its keywords.
ATEN = {
    "mm": (torch.mm, [A, B], {}),
    "bmm": (torch.bmm, [(3, *A), (3, *B)], {}),
    "addmm": (torch.addmm, [C[1:], A, B], SCALED),
    "baddbmm": (torch.baddbmm, [C, (3, *A), (3, *B)], SCALED),
    "addbmm": (torch.addbmm, [C, (3, *A), (3, *B)], SCALED),
    "mv": (torch.mv, [A, A[1:]], {}),
    "addmv": (torch.addmv, [A[:1], A, A[1:]], SCALED),
    "dot": (torch.dot, [(40,), (40,)], {}),
    "vdot": (torch.vdot, [(40,), (40,)], {}),
    "matmul": (torch.matmul, [(2, 1, *A), (3, *B)], {}),
    "linear": (functional.linear, [(3, *A), B[::-1], C[1:]], {}),
}


def forms(dtype):
    """Each covered call, as (name, (function, operands, keywords), the right result)."""
    for name, (function, shapes, keywords) in ATEN.items():
        operands = [small_integers(*shape, dtype=dtype, limit=1) for shape in shapes]
        expected = function(*(widen(operand.cpu()) for operand in operands), **keywords)
        variants = {"": keywords, ".out": {**keywords, "out": operands[0].new_empty(0)}}
        if dtype in HALVES and name in ("mm", "bmm", "addmm", "baddbmm"):
            wide = {**keywords, "out_dtype": torch.float32}
            variants[".dtype"] = wide
            variants[".dtype_out"] = {**wide, "out": expected.to(DEVICE, torch.float32).zero_()}
        for suffix, given in variants.items():
            yield name + suffix, (function, operands, given), expected
        if keywords:
            target = operands[0].expand(expected.shape).clone()
            in_place = getattr(torch.Tensor, name + "_")
            yield name + "_", (in_place, [target, *operands[1:]], keywords), expected
    a, b = small_integers(2, 3, 24, 40, dtype=dtype, limit=1)
    yield "einsum", (torch.einsum, ["bik,bjk->bij", a, b], {}), product(a, b.mT)


def run_form(function, operands, keywords):
    result = function(*operands, **keywords)
    assert result is keywords.get("out", result)
    return result


@pytest.mark.parametrize(
    "dtype", [*HALVES, torch.float32, torch.float64, COMPLEX[0], torch.int32], ids=str
)
def test_every_covered_form_is_right(dtype):
    for name, form, expected in list(forms(dtype)):
        with torch_tcmm.override():
            got = run_form(*form)
        assert got.dtype == form[2].get("out_dtype", dtype), name
        expect_equal(got, expected, name)


@pytest.fixture
def _timed_card():
    if not is_timed_card():
        pytest.skip("on this GPU and build, plain products are left to PyTorch")


@pytest.mark.usefixtures("_timed_card")
def test_no_covered_form_reaches_cublas():
    calls = {
        (name, dtype): form
        for dtype in (torch.bfloat16, torch.float32)
        for name, form, _ in forms(dtype)
    }
    with torch_tcmm.override():
        kernels = gpu_kernels(lambda: [run_form(*form) for form in calls.values()])
        if foreign_products(kernels):
            leaks = [
                name
                for name, form in calls.items()
                if foreign_products(gpu_kernels(lambda form=form: run_form(*form)))
            ]
            pytest.fail(f"{leaks} ran {foreign_products(kernels)}")
    assert sum("tcmm" in name for name in kernels) >= len(calls)


@pytest.mark.usefixtures("_timed_card")
def test_training_runs_no_cublas_product():
    layers = [torch.nn.Linear(40, 72), torch.nn.GELU(), torch.nn.Linear(72, 33)]
    model, x = torch.nn.Sequential(*layers).to(DEVICE), normal(3, 24, 40).requires_grad_()

    def step():
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = model(x).sum()
        (loss + model(x).sum()).backward()

    with torch_tcmm.override():
        kernels = gpu_kernels(step)
    assert foreign_products(kernels) == []
    assert sum("tcmm" in name for name in kernels) >= 2 * 6
    assert foreign_products(gpu_kernels(step)), "PyTorch's kernels are back"


class Probe:
    """Tells from the bits whether the tiled family ran, since tensor cores round differently."""

    def __init__(self):
        self.a, self.b = normal(2, 256, 256, dtype=torch.float16)
        self.tiled = torch_tcmm.matmul(self.a, self.b, out_dtype=torch.float32, kernel="tiled")

    def is_tiled(self, result=None):
        if result is None:
            result = torch.mm(self.a, self.b, out_dtype=torch.float32)
        return torch.equal(result, self.tiled)


@pytest.fixture
def probe():
    probe = Probe()
    assert not probe.is_tiled()
    yield probe
    assert not probe.is_tiled(), "PyTorch's kernels were not restored"


def test_it_nests(probe):
    with torch_tcmm.override(kernel="tiled"):
        assert probe.is_tiled()
        with torch_tcmm.override(kernel="wmma"):
            assert not probe.is_tiled()
        assert probe.is_tiled()


def test_it_ends_on_an_exception(probe):
    with pytest.raises(RuntimeError), torch_tcmm.override(kernel="tiled"):
        torch.mm(probe.a, probe.b[:5])
    assert not probe.is_tiled()


def test_it_reaches_every_thread(probe):
    with ThreadPoolExecutor(1) as earlier:
        assert not earlier.submit(probe.is_tiled).result()
        with torch_tcmm.override(kernel="tiled"):
            assert earlier.submit(probe.is_tiled).result()
        assert not earlier.submit(probe.is_tiled).result()


def test_its_options_reach_direct_calls_and_converted_layers(probe):
    layer = torch.nn.Linear(256, 256, bias=False).requires_grad_(False)
    layer.weight.data = probe.b.T
    torch_tcmm.convert(layer, out_dtype=torch.float32)

    def direct(**options):
        return torch_tcmm.matmul(probe.a, probe.b, out_dtype=torch.float32, **options)

    assert not probe.is_tiled(layer(probe.a))
    with torch_tcmm.override(kernel="tiled"):
        assert probe.is_tiled(direct())
        assert probe.is_tiled(layer(probe.a))
        assert not probe.is_tiled(direct(kernel="wmma")), "a given option wins"


def test_forcing_cublas_does_not_recurse(probe):
    with torch_tcmm.override(kernel="cublas"):
        assert not probe.is_tiled()


def test_batch_invariance_reaches_pytorchs_layers():
    layer = torch.nn.Linear(4096, 512, device=DEVICE, dtype=torch.bfloat16)
    x = normal(4, 128, 4096, dtype=torch.bfloat16)
    with torch.no_grad(), torch_tcmm.override(batch_invariant=True):
        whole = layer(x)
        expect_equal(layer(x[2, 5]), whole[2, 5], "one row")
        expect_equal(layer(x[:, :7]), whole[:, :7], "a strided view")
        expect_equal(layer(x.transpose(0, 1)), whole.transpose(0, 1), "transposed")


def test_what_tcmm_cannot_serve_goes_to_pytorch_or_raises():
    a = small_integers(24, 24, dtype=torch.float32)
    sparse, complex_a, expected = a.to_sparse(), a.cfloat(), product(a, a)
    with torch_tcmm.override():
        results = [torch.mm(sparse, a), torch.mm(a.cpu(), a.cpu())]
    for result in results:
        expect_equal(result, expected)
    with torch_tcmm.override(kernel="wmma"):
        expect_equal(torch.mm(a, a), expected, "float32 under wmma")
    with torch_tcmm.override(batch_invariant=True), pytest.raises(RuntimeError, match="invariant"):
        torch.mm(complex_a, complex_a)
