"""Installs tcmm as users do, each time into a new environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import torch

from scripts.build import ROOT, tool_path

pytestmark = pytest.mark.skipif(
    not os.environ.get("TCMM_TEST_INSTALL"), reason="builds packages: run `make test-install`"
)

EXAMPLE = ROOT / "examples/libtorch"


def run(*command, cwd, **variables):
    environment = {**os.environ, "PATH": tool_path(), "PYTHONPATH": "", **variables}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Environment:
    """A virtual environment that borrows this one's torch, to save downloading gigabytes."""

    def __init__(self, folder):
        venv.create(folder)
        self.folder = folder
        (self.site_packages,) = folder.glob("lib/python*/site-packages")
        (self.site_packages / "torch.pth").write_text(str(Path(torch.__file__).parents[1]))
        self.package = self.site_packages / "torch_tcmm"

    def python(self, *arguments):
        return run(self.folder / "bin/python", *arguments, cwd=self.folder)

    def assert_tcmm_works(self):
        location = self.python("-c", "import torch_tcmm; print(torch_tcmm.__file__)")
        assert Path(location.strip()).parent == self.package
        assert f"built with torch {torch.__version__}" in self.python("-m", "torch_tcmm")
        self.assert_backend_compiles(imports="torch")

    def assert_backend_compiles(self, imports):
        product = "torch.compile(lambda a: a @ a, backend='tcmm')(torch.eye(2))"
        assert "[0., 1.]" in self.python("-c", f"import {imports}; print({product})")


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    wheels = tmp_path_factory.mktemp("wheels")
    offline = ["--no-build-isolation", "--no-deps", "--no-index"]
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "wheel", *offline, ROOT, cwd=wheels, TCMM_BUILD_DIR=str(ROOT / "build"))
    environment = Environment(tmp_path_factory.mktemp("environment"))
    environment.python("-m", "pip", "install", "--no-index", *wheels.glob("*.whl"))
    return environment


def test_wheel_works(from_wheel):
    from_wheel.assert_tcmm_works()


def test_wheel_may_be_imported_before_its_backend_is_named(from_wheel):
    from_wheel.assert_backend_compiles(imports="torch_tcmm, torch")


def test_wheel_ships_its_types_and_pins_its_torch(from_wheel):
    assert (from_wheel.package / "py.typed").exists()
    (metadata,) = from_wheel.site_packages.glob("torch_tcmm-*.dist-info/METADATA")
    assert f"Requires-Dist: torch=={torch.__version__.split('+')[0]}\n" in metadata.read_text()
    assert "Requires-Dist: tqdm\n" in metadata.read_text()


@pytest.fixture(scope="module")
def cpp_program(from_wheel, tmp_path_factory):
    tree = tmp_path_factory.mktemp("example")
    run("cmake", EXAMPLE, f"-DCMAKE_PREFIX_PATH={from_wheel.package}", cwd=tree)
    run("cmake", "--build", ".", cwd=tree)
    return tree / "example"


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_wheel_lets_a_cpp_program_load_torchscript(from_wheel, cpp_program, tmp_path):
    from_wheel.python(EXAMPLE / "save_model.py", tmp_path / "model.pt")
    assert "TorchScript: ok" in run(cpp_program, "model.pt", cwd=tmp_path)


def test_wheel_serves_a_cpp_program_with_no_python(from_wheel, cpp_program, tmp_path):
    assert run(cpp_program, cwd=tmp_path) == "matmul: ok\nbackward: ok\noverride: ok\n"
    libraries = run("ldd", cpp_program, cwd=tmp_path)
    assert str(from_wheel.package) in libraries
    assert "libpython" not in libraries
    assert "libtorch_python" not in libraries


def test_sdist(tmp_path):
    make_sdist = f"from setuptools.build_meta import build_sdist; build_sdist({str(tmp_path)!r})"
    run(sys.executable, "-c", make_sdist, cwd=ROOT)
    environment = Environment(tmp_path / "environment")
    environment.python("-m", "pip", "install", *tmp_path.glob("*.tar.gz"))
    environment.assert_tcmm_works()


@pytest.mark.skipif(not shutil.which("git") or not (ROOT / ".git").exists(), reason="needs git")
def test_git_url(tmp_path):
    environment = Environment(tmp_path)
    environment.python("-m", "pip", "install", f"git+{ROOT.as_uri()}")
    environment.assert_tcmm_works()
