"""The build's own decisions and checks, none of which needs a compile."""

import subprocess
import sys
import venv

import pytest

from scripts import toolchain
from scripts.build import ROOT
from scripts.layers import violations


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ("9.0a", ["9.0a"]),
        ("8.0;9.0+PTX 8.0", ["8.0", "9.0+PTX"]),
        ("6.0 7.0 7.5 12.0", ["7.5", "12.0"]),
        ("Ada;Hopper", ["8.9+PTX", "9.0+PTX"]),
    ],
)
def test_architectures_are_read_as_torch_reads_them(request_, expected):
    assert toolchain.parse_architectures(request_) == expected


@pytest.mark.parametrize("request_", ["sm_90", "7.0"])
def test_unusable_architectures_are_named(request_):
    with pytest.raises(toolchain.BuildError, match=request_):
        toolchain.parse_architectures(request_)


def test_with_no_request_and_no_gpu_the_default_is_built(monkeypatch):
    monkeypatch.delenv("TORCH_CUDA_ARCH_LIST", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert toolchain.choose_architectures() == ["8.0", "9.0+PTX"]


def test_an_environment_without_torch_is_told_what_to_run(monkeypatch, tmp_path):
    venv.create(tmp_path)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "bin/python"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    with pytest.raises(toolchain.BuildError, match="pip install --no-build-isolation"):
        toolchain.find_torch()


def test_a_torch_in_pips_isolated_environment_is_not_built_against(monkeypatch, tmp_path):
    users = toolchain.find_torch()
    decoy = tmp_path / "pip-build-env-1" / "torch"
    decoy.mkdir(parents=True)
    (decoy / "__init__.py").touch()
    (decoy / "version.py").write_text("__version__ = '9.9.9'\ncuda = '13.0'\n")
    monkeypatch.setenv("PYTHONPATH", str(decoy.parent))
    assert toolchain.find_torch() == users


@pytest.mark.parametrize(
    ("output", "fails"),
    [
        ("ptxas warning : Registers are spilled to local memory in function 'f'", True),
        ("(C7510) Potential Performance Loss: wgmma.mma_async instructions are serialized", True),
        ("(C7508) Potential Performance Loss: 'setmaxnreg' ignored; unable to determine", True),
        ("0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads", False),
    ],
)
@pytest.mark.parametrize("strict", ["ON", "OFF"])
@pytest.mark.parametrize("targets", ["90", "90a", "120", "80 90"])
def test_ptxas_notes_fail_a_strict_build_for_hopper(output, fails, strict, targets):
    flags = [f"--generate-code=arch=compute_{name},code=[sm_{name}]" for name in targets.split()]
    command = ["sh", ROOT / "cmake/check_ptxas.sh", strict, "echo", output, *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == (fails and strict == "ON" and targets in ("90", "90a"))
    assert output in result.stderr


@pytest.mark.parametrize(
    ("source", "header", "allowed"),
    [
        ("plan/a.cpp", '"core/b.h"', True),
        ("core/a.h", '"plan/b.h"', False),
        ("plan/a.cpp", "<cuda_runtime.h>", False),
        ("runtime/a.cpp", "<ATen/ATen.h>", False),
        ("runtime/a.cpp", '"kernels/wmma/b.h"', True),
        ("kernels/wmma/a.cu", '"kernels/b.h"', True),
        ("kernels/wmma/a.cu", '"kernels/wmma/b.h"', True),
        ("kernels/wmma/a.cu", '"kernels/tiled/b.h"', False),
        ("kernels/wmma/a.cu", '"../tiled/b.h"', False),
        ("kernels/a.h", '"kernels/tiled/b.h"', False),
        ("ops/a.cpp", '"tcmm/ops.h"', True),
    ],
)
def test_the_include_order(tmp_path, source, header, allowed):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f"#include {header}\n")
    assert len(list(violations(tmp_path))) == (0 if allowed else 1)
