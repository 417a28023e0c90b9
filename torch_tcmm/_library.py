"""Loads the shared library that registers the operators."""

import json
from pathlib import Path
from typing import Any

import torch

LIBRARY_DIR = Path(__file__).parent / "lib"

_REBUILD = (
    "Build it against the torch in this environment:\n"
    "    pip install --no-build-isolation --no-deps --no-cache-dir --force-reinstall SOURCE\n"
    "where SOURCE is tcmm's folder, sdist or git URL. In a checkout, run `make build`."
)


def load(folder: Path) -> dict[str, Any]:
    """Loads the library in ``folder`` and returns the facts that its build recorded."""
    library = folder / "libtcmm.so"
    if not library.exists():
        raise ImportError(f"tcmm is not built: {library} is missing. {_REBUILD}")
    info: dict[str, Any] = json.loads((folder / "build_info.json").read_text())
    # The version on PyPI does not always name its CUDA, so compare both.
    if (info["torch"], info["cuda"]) != (str(torch.__version__), torch.version.cuda):
        raise ImportError(
            f"tcmm was built for torch {info['torch']} with CUDA {info['cuda']}, but this is "
            f"torch {torch.__version__} with CUDA {torch.version.cuda}. {_REBUILD}"
        )
    torch.ops.load_library(str(library))
    return info


BUILD_INFO = load(LIBRARY_DIR)
ops = torch.ops.tcmm
