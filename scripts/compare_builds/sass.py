"""Reads each kernel's machine code (SASS) from a library."""

import importlib.util
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from scripts.compare_builds import ComparisonError
from scripts.compare_builds.calls import Configuration

INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", re.MULTILINE)
ENCODING = re.compile(r"/\* 0x([0-9a-f]{16}) \*/")
# General and predicate registers, their uniform counterparts, and convergence barriers.
REGISTER = re.compile(r"\b(U?[RP]|B)\d+(\.reuse)?\b")
DIRECT_CONSTANT = re.compile(r"c\[0x0\]\[(0x[0-9a-f]+)\]")
INDEXED_CONSTANT = re.compile(r"(c\[0x0\]\[U?R)\+-?0x[0-9a-f]+\]")
# Constant bank 0 holds launch values such as gridDim, then up to 4 KB of parameters. Where these
# start depends on the architecture.
PARAMETER_OFFSETS = range(0x160, 0x1400)
TABLE_INDEX = re.compile(r"[^<]+<(\d+)[ul]*(?:, false|, (\d+)u)?>")


@dataclass(eq=False)
class Kernel:
    architecture: str
    name: str  # Demangled, without the types of its parameters
    instructions: list[str]
    encoding: str  # Unlike the instructions' text, it includes the scheduling bits
    configuration: str = ""

    @cached_property
    def parameter_offsets(self) -> list[int]:
        """Those that instructions read without an index, in the order of first use."""
        offsets = (int(text, 16) for text in DIRECT_CONSTANT.findall("\n".join(self.instructions)))
        return list(dict.fromkeys(offset for offset in offsets if offset in PARAMETER_OFFSETS))

    @cached_property
    def outline(self) -> str:
        """The instructions without register numbers, and with parameters numbered by first use."""
        names = {hex(offset): f"parameter{i}" for i, offset in enumerate(self.parameter_offsets)}
        text = REGISTER.sub(r"\1", "\n".join(self.instructions))
        text = INDEXED_CONSTANT.sub(r"\1]", text)
        return DIRECT_CONSTANT.sub(lambda constant: names.get(constant[1], constant[0]), text)


def tool_path() -> str:
    """Triton, which comes with torch, has cuobjdump and the nvdisasm that it calls."""
    triton = importlib.util.find_spec("triton")
    packages = (triton and triton.submodule_search_locations) or []
    folders = [f"{package}/backends/nvidia/bin" for package in packages]
    return os.pathsep.join([*folders, os.environ.get("PATH", os.defpath)])


def run(*command: str, stdin: str = "") -> str:
    environment = {**os.environ, "PATH": tool_path()}
    try:
        result = subprocess.run(
            command, input=stdin, env=environment, capture_output=True, text=True, check=False
        )
    except FileNotFoundError:
        raise ComparisonError(f"comparing code needs {command[0]}, which is not on PATH") from None
    if result.returncode != 0:
        cause = result.stderr.strip().rpartition("\n")[2]
        raise ComparisonError(f"{' '.join(command)} failed: {cause}")
    return result.stdout


def parse(listing: str) -> list[Kernel]:
    """The kernels in the output of `cuobjdump -sass`, with their names still mangled."""
    kernels = []
    for section in listing.split("code for ")[1:]:
        architecture = section.split(maxsplit=1)[0].rstrip("af")
        for function in section.split("Function : ")[1:]:
            name = function.split(maxsplit=1)[0]
            # NOPs pad a kernel to a whole cache line, and would blur the instruction counts.
            instructions = [text for text in INSTRUCTION.findall(function) if text != "NOP"]
            encoding = "".join(ENCODING.findall(function))
            if not (instructions and encoding):
                raise ComparisonError(f"cuobjdump lists no instructions for {name}")
            kernels.append(Kernel(architecture, name, instructions, encoding))
    return kernels


def name_configurations(kernels: list[Kernel], table: Sequence[Configuration]) -> None:
    """A configuration's kernels are templates of its index in the table, and of their features."""
    candidates: dict[tuple[str, int, str | None], list[Kernel]] = {}
    for kernel in kernels:
        if (match := TABLE_INDEX.fullmatch(kernel.name)) and int(match[1]) < len(table):
            candidates.setdefault((kernel.architecture, int(match[1]), match[2]), []).append(kernel)
    for (_, index, features), group in candidates.items():
        # Another template may take the same number with some other meaning.
        in_family = [kernel for kernel in group if table[index].family in kernel.name]
        suffix = f" with {int(features):#x}" if features else ""
        (in_family or group)[0].configuration = table[index].name + suffix


def read_kernels(library: Path, table: Sequence[Configuration]) -> list[Kernel]:
    kernels = parse(run("cuobjdump", "-sass", str(library)))
    if not kernels:
        raise ComparisonError(f"{library} holds no machine code for a GPU")
    names = run("c++filt", "--no-params", stdin="\n".join(kernel.name for kernel in kernels))
    for kernel, name in zip(kernels, names.splitlines(), strict=True):
        kernel.name = name.replace("(anonymous namespace)::", "")
    name_configurations(kernels, table)
    return kernels
