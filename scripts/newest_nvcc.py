"""Compiles the kernels with the newest nvcc wheel that suits torch, and keeps nothing.

Any arguments go to CMake.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.build import cmake, configure
from scripts.toolchain import (
    COMPILER_WHEELS,
    BuildError,
    Nvcc,
    Torch,
    find_torch,
    identify_nvcc,
    wheel_nvcc,
)


def fetch_newest_nvcc(torch: Torch, folder: Path) -> Nvcc:
    """Installs into `folder`: among torch's own wheels, every later build would find it."""
    wheels = f"{COMPILER_WHEELS}=={torch.cuda_major}.*"
    options = ["--disable-pip-version-check", "--no-warn-conflicts", "--target", str(folder)]
    subprocess.check_call([sys.executable, "-m", "pip", "install", *options, wheels])
    nvcc = identify_nvcc(wheel_nvcc(folder, torch))
    if nvcc is None:
        raise BuildError(f"the wheels of {wheels} hold no nvcc.")
    return nvcc


def main() -> None:
    torch = find_torch()
    with tempfile.TemporaryDirectory() as scratch:
        nvcc = fetch_newest_nvcc(torch, Path(scratch, "wheels"))
        tree = Path(scratch, "build")
        configure(tree, torch, nvcc)
        cmake(tree, *sys.argv[1:], nvcc=nvcc.path)
        cmake("--build", tree, "--target", "tcmm_kernels")


if __name__ == "__main__":
    main()
