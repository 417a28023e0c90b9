"""Runs the linters, the type checker and the check of the layers' include order."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.build import ROOT, tool_path
from scripts.layers import violations
from scripts.toolchain import find_torch


def run(*command: object) -> bool:
    result = subprocess.run(
        [str(word) for word in command],
        cwd=ROOT,
        env={**os.environ, "PATH": tool_path()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        print(result.stdout, flush=True)
    return result.returncode == 0


def sources(*suffixes: str) -> list[Path]:
    folders = ("bench", "csrc", "examples", "include", "tests")
    return sorted(
        path
        for folder in folders
        for path in (ROOT / folder).rglob("*")
        if path.suffix in suffixes and "build" not in path.relative_to(ROOT).parts
    )


def layers(_fix: bool) -> bool:
    found = list(violations(ROOT / "csrc"))
    sys.stdout.writelines(f"{line}\n" for line in found)
    return not found


def ruff(fix: bool) -> bool:
    linted = run("ruff", "check", *(["--fix"] if fix else []))
    return run("ruff", "format", *([] if fix else ["--check"])) and linted


def clang_format(fix: bool) -> bool:
    mode = ["-i"] if fix else ["--dry-run", "--Werror"]
    return run("clang-format", *mode, *sources(".h", ".cpp", ".cuh", ".cu"))


def mypy(_fix: bool) -> bool:
    return run("mypy")


def clang_tidy(_fix: bool) -> bool:
    """Host C++ as the build compiles it, and the example, which is a CMake project of its own."""
    entries = json.loads((ROOT / "build/compile_commands.json").read_text())
    files = [entry["file"] for entry in entries if not entry["file"].endswith(".cu")]
    commands = [["-p", ROOT / "build", file] for file in files]
    headers = find_torch().root / "include"
    folders = (ROOT / "include", headers, headers / "torch/csrc/api/include")
    flags = ["-std=c++20", *(f"-isystem{folder}" for folder in folders)]
    commands += [[file, "--", *flags] for file in ROOT.glob("examples/*/*.cpp")]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(lambda rest: run("clang-tidy", "--quiet", *rest), commands)))


CHECKS = {
    "layers": layers,
    "ruff": ruff,
    "clang-format": clang_format,
    "mypy": mypy,
    "clang-tidy": clang_tidy,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(CHECKS)} (default: all)")
    parser.add_argument("--fix", action="store_true", help="let ruff and clang-format edit files")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"{sorted(unknown)} is not among {', '.join(CHECKS)}")
    failures = 0
    for name in arguments.checks or CHECKS:
        passed = CHECKS[name](arguments.fix)
        print(f"{name}: {'ok' if passed else 'FAILED'}", flush=True)
        failures += not passed
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
