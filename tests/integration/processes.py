"""Runs Python in a new process that imports this checkout."""

import subprocess
import sys
from pathlib import Path

import torch_tcmm


def run_python(*arguments):
    """Returns what the process printed, and fails the test with its errors if it fails."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=Path(torch_tcmm.__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
