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


_UNTIL_ASSERTION = """
import contextlib, os, torch, torch_tcmm
os.dup2(1, 2)
{inputs}
try:
    {call}
except RuntimeError as error:
    print(error, flush=True)
    with contextlib.suppress(RuntimeError):
        torch.cuda.synchronize()  # Prints the assertion's text
os._exit(0)
"""


def run_until_assertion(inputs, call):
    """A device-side assertion ends its CUDA context, so `call` needs a process of its own."""
    return run_python("-c", _UNTIL_ASSERTION.format(inputs=inputs.strip(), call=call))
