"""torch.export and AOTInductor."""

import pytest
import torch
from torch.export import Dim
from torch.testing import assert_close

from tests.fixtures.make import EveryOption
from tests.integration.models import (
    Block,
    EveryOperator,
    assert_trains_like_native,
    converted_and_stock,
)
from tests.integration.processes import run_python

# Export raises if the operators need more to be true of a named dimension than its range.
DYNAMIC = ({0: Dim("batch", max=1024), 1: Dim("rows", max=1024)},)


def export(module, device="cpu", **options):
    example = torch.randn(2, 3, 8, device=device)
    return torch.export.export(module, (example,), dynamic_shapes=DYNAMIC, **options)


def tcmm_operators(program):
    names = (str(node.target) for node in program.graph.nodes)
    return {name.split(".")[1] for name in names if name.startswith("tcmm.")}


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_model_runs_at_other_sizes(strict):
    module = EveryOperator()
    program = export(module, strict=strict)
    assert tcmm_operators(program) == {"matmul", "addmm", "addmm_", "linear", "gated_linear"}
    decomposed = program.run_decompositions()
    assert tcmm_operators(decomposed) == {"_product", "_fused"}
    for x in (torch.randn(5, 7, 8), torch.randn(1, 1, 8)):
        assert_trains_like_native(program.module(), module, x)
        assert_close(decomposed.module()(x), module.native(x), rtol=1e-4, atol=1e-4)


def test_the_public_operators_can_be_kept_through_decomposition():
    module, x = Block(), torch.randn(4, 5, 8)
    program = export(module).run_decompositions({})
    assert tcmm_operators(program) == {"linear", "gated_linear"}
    assert_close(program.module()(x), module.native(x))


def test_a_converted_model():
    (converted, stock), x = converted_and_stock(), torch.randn(4, 5, 8)
    program = export(converted)
    assert tcmm_operators(program) == {"linear"}
    assert_close(program.module()(x), stock(x))


_LOAD_AND_RUN = """
import sys, torch, torch._inductor, torch_tcmm
x, expected = torch.load(sys.argv[1])
for path in sys.argv[2:]:
    torch.testing.assert_close({load}(x), expected, rtol=1e-4, atol=1e-4)
"""


def assert_runs_in_a_new_process(load, x, expected, folder, *paths):
    torch.save((x, expected), folder / "sample.pt")
    run_python("-c", _LOAD_AND_RUN.format(load=load), folder / "sample.pt", *paths)


@pytest.mark.slow
def test_saved_programs_load_in_a_new_process(tmp_path):
    module, paths = EveryOperator(), [tmp_path / "exported.pt2", tmp_path / "decomposed.pt2"]
    program = export(module)
    torch.export.save(program, paths[0])
    torch.export.save(program.run_decompositions(), paths[1])
    x, load = torch.randn(5, 7, 8), "torch.export.load(path).module()"
    assert_runs_in_a_new_process(load, x, module.native(x).detach(), tmp_path, *paths)


def package(program, path):
    with torch.no_grad():
        return torch._inductor.aoti_compile_and_package(
            program,
            package_path=str(path),
            # Both only pay off over many packages or many calls.
            inductor_configs={
                "aot_inductor.precompile_headers": False,
                "aot_inductor.compile_wrapper_opt_level": "O0",
            },
        )


@pytest.mark.slow
def test_an_aotinductor_package_runs_in_a_new_process(tmp_path):
    module, x = EveryOption(), 3 * torch.randn(7, 4)
    program = torch.export.export(module, (x[:3],), dynamic_shapes=({0: Dim("rows")},))
    path = package(program, tmp_path / "model.pt2")
    load = "torch._inductor.aoti_load_package(path)"
    assert_runs_in_a_new_process(load, x, module(x), tmp_path, path)


@pytest.mark.slow
@pytest.mark.gpu
def test_an_aotinductor_package_runs_on_the_gpu(tmp_path):
    module, x = Block().cuda(), torch.randn(5, 70, 8, device="cuda")
    path = package(export(module, "cuda"), tmp_path / "model.pt2")
    loaded = torch._inductor.aoti_load_package(path)
    assert_close(loaded(x), module.native(x), rtol=1e-4, atol=1e-4)
