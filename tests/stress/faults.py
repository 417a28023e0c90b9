"""Shows that the tests can fail: builds tcmm with each planted fault, which they must catch.

python -m tests.stress.faults --build DIR    # needs no GPU
python -m tests.stress.faults --run DIR
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.build import LIBRARY, ROOT, cmake, tool_path
from tests.stress.planted import FAULTS

TREE = ROOT / "build"
LIBRARY_FILE = f"lib{LIBRARY}.so"
AT_ONCE = 9
# Imports the package of the working directory before pytest puts the checkout on the path.
PYTEST = "import sys, torch_tcmm, pytest; sys.exit(pytest.main(sys.argv[1:]))"


def compile_step(source, patched, scratch):
    """The object that holds `source`, and the command that compiles `patched` in its place."""
    for entry in json.loads((TREE / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        if unit == source:
            replacement = patched
        elif unit.parent.name == "Unity" and f'"{source}"' in unit.read_text():
            replacement = Path(scratch, unit.name)
            replacement.write_text(unit.read_text().replace(str(source), str(patched)))
        else:
            continue
        words = shlex.split(entry["command"])
        return words[words.index("-o") + 1], swap(words, {str(unit): replacement})
    raise ValueError(f"{TREE} does not compile {source}")


def link_step():
    ninja = [shutil.which("ninja", path=tool_path()), "-t", "commands", "-s", LIBRARY_FILE]
    line = subprocess.check_output(ninja, cwd=TREE, text=True)
    words = shlex.split(line.replace(r"\$", "$"))
    return [word for word in words if word not in (":", "&&") and "--dependency-file" not in word]


def swap(words, replacements):
    if missing := replacements.keys() - set(words):
        raise ValueError(f"{missing} is not in: {shlex.join(map(str, words))}")
    return [str(replacements.get(word, word)) for word in words]


def build(fault, package):
    """Compiles the one faulty file, and links it with the other objects of build/."""
    shutil.rmtree(package, ignore_errors=True)
    unused = shutil.ignore_patterns("__pycache__", "include", "cmake", LIBRARY_FILE)
    shutil.copytree(ROOT / "torch_tcmm", package, ignore=unused)
    if fault.source.startswith(package.name):
        (package.parent / fault.source).write_text(fault.patched_source())
        shutil.copy(ROOT / package.name / "lib" / LIBRARY_FILE, package / "lib")
        return
    with tempfile.TemporaryDirectory() as scratch:
        patched, faulty_object = Path(scratch, fault.source), Path(scratch, "fault.o")
        patched.parent.mkdir(parents=True)
        patched.write_text(fault.patched_source())
        source = ROOT / (fault.compiled_in or fault.source)
        compiled = source if fault.compiled_in else patched
        sound_object, command = compile_step(source, compiled, scratch)
        command.insert(1, f"-I{scratch}/csrc")  # A patched header hides the sound one
        subprocess.check_call(swap(command, {sound_object: faulty_object}), cwd=TREE)
        outputs = {sound_object: faulty_object, LIBRARY_FILE: package / "lib" / LIBRARY_FILE}
        subprocess.check_call([*swap(link_step(), outputs), "-s"], cwd=TREE)


def is_caught(name, folder):
    fault = FAULTS[name]
    options = ["-x", "-q", "-rf", "--tb=line", "-p", "no:cacheprovider", "-k", fault.test_names]
    command = [sys.executable, "-c", PYTEST, ROOT / fault.test_file, *options]
    result = subprocess.run(command, cwd=folder / name, capture_output=True, text=True)
    # The exit status would not do: pytest also fails if the package does not load.
    caught = any(line.startswith("FAILED ") for line in result.stdout.splitlines())
    print(f"{name}: {'caught' if caught else 'NOT CAUGHT'}\n{result.stdout}{result.stderr}")
    return caught


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    step = parser.add_mutually_exclusive_group(required=True)
    step.add_argument("--build", type=Path, metavar="DIR", help="write a package for each fault")
    step.add_argument("--run", type=Path, metavar="DIR", help="test the packages")
    arguments = parser.parse_args()
    if arguments.build:
        cmake("--build", TREE, "--target", LIBRARY)
        for name, fault in FAULTS.items():
            print(f"Building {name}", flush=True)
            build(fault, arguments.build.resolve() / name / "torch_tcmm")
        return 0
    if missing := [name for name in FAULTS if not (arguments.run / name / "torch_tcmm").is_dir()]:
        parser.error(f"{arguments.run} lacks {', '.join(missing)}; make it with --build")
    with ThreadPoolExecutor(AT_ONCE) as pool:
        caught = sum(pool.map(lambda name: is_caught(name, arguments.run), FAULTS))
    print(f"{caught} of {len(FAULTS)} faults caught")
    return 0 if caught == len(FAULTS) else 1


if __name__ == "__main__":
    sys.exit(main())
