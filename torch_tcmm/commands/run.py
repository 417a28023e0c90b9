"""Runs an unchanged script under `enable`, as `python script.py` would."""

import builtins
import multiprocessing
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import torch_tcmm
from torch_tcmm.recording import Products
from torch_tcmm.tuning import file, loading


class UsageError(Exception):
    """A mistake in the command, which gets one line and no traceback."""


@dataclass(frozen=True)
class Options:
    precision: str | None
    batch_invariant: bool | None

    def __reduce__(self) -> tuple[Any, ...]:
        return enable_in_this_process, (self.precision, self.batch_invariant)


def enable_in_this_process(precision: str | None, batch_invariant: bool | None) -> Options:
    torch_tcmm.enable(precision=precision, batch_invariant=batch_invariant)
    return Options(precision, batch_invariant)


def compile_script(script: str) -> CodeType:
    try:
        # From bytes, so that Python's own rules decide the encoding.
        return compile(Path(script).read_bytes(), os.path.abspath(script), "exec")
    except OSError as error:
        raise UsageError(f"cannot read {script}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{script} is not a Python script: {error}") from None


def execute_as_main(code: CodeType, argv: list[str]) -> None:
    """runpy would take `__main__` away again, while the script's threads and pickles need it."""
    path = code.co_filename
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
    sys.argv = argv
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    exec(code, vars(main))


def prepare_tuning(name: str) -> Path:
    """Loads the file if it is there. A mistake must show before the script runs, and not after."""
    path = Path(name).absolute()  # The script may change its folder.
    try:
        file.check_writable(path)
        if file.has_content(path):
            loading.load_before_cuda_starts(path)
            os.environ[loading.VARIABLE] = str(path)  # For spawned children
    except (OSError, RuntimeError) as error:
        raise UsageError(str(error).removeprefix("tcmm: ")) from None
    return path


def print_afterwards(title: str, products: Products, measure: Callable[[], object]) -> None:
    """On standard error, which leaves the script's output as it is. One rank speaks for all."""
    if os.environ.get("RANK", "0") != "0":
        return
    sys.stdout.flush()
    try:
        text = str(measure())
    except (OSError, RuntimeError) as error:  # The script may have left the GPU unusable.
        text = f"{products}\nThat could not be completed: {str(error).splitlines()[0]}"
    print(f"\ntcmm's {title}:\n{text}", file=sys.stderr)


def run(
    argv: list[str], precision: str | None, batch_invariant: bool, report: bool, tune: str | None
) -> None:
    """`argv` is the script and its arguments. Its exceptions and its exit pass through."""
    code = compile_script(argv[0])
    tuning = None if tune is None else prepare_tuning(tune)
    try:
        options = enable_in_this_process(precision, batch_invariant or None)
    except RuntimeError as error:
        raise UsageError(str(error).removeprefix("tcmm: ")) from None
    # A spawned child unpickles a copy of this dictionary, and so enables tcmm before its work.
    vars(multiprocessing.current_process())["_config"]["tcmm"] = options
    if not report and tuning is None:
        return execute_as_main(code, argv)
    with torch_tcmm.record() as products:
        try:
            execute_as_main(code, argv)
        finally:
            if report:
                print_afterwards("report", products, products.compare)
            if tuning is not None:
                print_afterwards("tuning", products, partial(products.tune, tuning, extend=True))
