"""`python -m torch_tcmm run`, against what `python` does with the same script."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import torch_tcmm
from torch_tcmm.__main__ import main

pytestmark = pytest.mark.slow

RUN = ("-m", "torch_tcmm", "run")
SHOW_OPTIONS = """
import torch, torch_tcmm

def show_options():
    a = torch.empty(4096, 4096, device="meta")
    precision = torch_tcmm.explain(a, a, gpu="H100").precision
    print(f"{precision} {torch.ops.tcmm._override_is_invariant()}\\n", end="", flush=True)
"""


@pytest.fixture
def python(tmp_path):
    def run(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(Path(torch_tcmm.__file__).parents[1])}
        command = [sys.executable, *map(str, arguments)]
        options = {"capture_output": True, "text": True, "timeout": 300}
        return subprocess.run(command, cwd=tmp_path, env=environment, input="typed", **options)

    return run


def test_a_script_sees_what_python_would_show_it(python, tmp_path):
    folder = tmp_path / "my scripts"
    folder.mkdir()
    (folder / "sibling.py").write_text("")
    text = """# coding: latin-1
import atexit, pickle, sibling, sys
class Own: pass
atexit.register(lambda: print(len(pickle.dumps(Own()))))
print(__name__, __file__, __spec__, sys.argv, sys.path[0], input(), ascii("\xe9"))
sys.exit(7)
"""
    (folder / "train.py").write_bytes(text.replace("\n", "\r\n").encode("latin-1"))
    command = ("my scripts/train.py", "--", "--report", "-h", "two words", "")
    stock, ours = python(*command), python(*RUN, *command)
    assert (ours.returncode, ours.stdout, ours.stderr) == (7, stock.stdout, "")


def test_an_exception_keeps_its_traceback_and_the_report_still_comes(python, tmp_path):
    (tmp_path / "fails.py").write_text("print('out')\nraise KeyError('mine')")
    done = python(*RUN, "--report", "fails.py")
    assert (done.returncode, done.stdout) == (1, "out\n")
    assert "No CUDA product ran." in done.stderr
    assert done.stderr.endswith("KeyError: 'mine'\n")


def test_the_options_reach_the_script_and_its_spawned_children(python, tmp_path):
    spawn = """
if __name__ == "__main__":
    show_options()
    child = torch.multiprocessing.get_context("spawn").Process(target=show_options)
    child.start()
    child.join()
"""
    (tmp_path / "spawns.py").write_text(SHOW_OPTIONS + spawn)
    done = python(*RUN, "--precision", "fp16x3", "--batch-invariant", "spawns.py")
    assert done.stdout == 2 * "fp16x3 True\n", done.stderr


def test_under_torchrun_each_rank_is_enabled_and_one_reports(python, tmp_path):
    (tmp_path / "ranks.py").write_text(SHOW_OPTIONS + "show_options()")
    torchrun = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")
    ours = (*RUN, "--precision", "bf16x6", "--report", "ranks.py")
    done = python(*torchrun, "--nproc-per-node=2", *ours)
    assert (done.returncode, done.stdout) == (0, 2 * "bf16x6 False\n"), done.stderr
    assert done.stderr.count("tcmm's report") == 1


@pytest.mark.gpu
def test_the_report_names_kernels_and_the_gain(python, tmp_path):
    (tmp_path / "layer.py").write_text("""
import torch
layer = torch.nn.Linear(512, 1024, device="cuda", dtype=torch.bfloat16)
layer(torch.ones(64, 512, device="cuda", dtype=torch.bfloat16)).sum().backward()
""")
    done = python(*RUN, "--report", "layer.py")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    for words in ("64x512 @ 512x1024", "bias", "PyTorch us", "Gain: "):
        assert words in done.stderr


def test_tune_writes_its_file_whatever_the_script_does(python, tmp_path):
    (tmp_path / "leaves.py").write_text("import os, sys\nos.chdir('..')\nsys.exit(3)")
    done = python(*RUN, "--tune", "tuning.json", "leaves.py")
    assert (done.returncode, done.stdout) == (3, ""), done.stderr
    assert json.loads((tmp_path / "tuning.json").read_text())["format"] == 1


@pytest.mark.gpu
def test_a_second_run_uses_the_tuning_and_adds_to_it(python, tmp_path):
    (tmp_path / "layer.py").write_text("""
import sys, torch, torch_tcmm
assert not torch.cuda.is_initialized()
a = torch.ones(512, 512, device="cuda", dtype=torch.float16)
for rows in sys.argv[1:]:
    a[:int(rows)] @ a
print(torch_tcmm.explain(a[:64], a).reason)
""")
    first, second = (
        python(*RUN, "--tune", "tuning.json", "layer.py", *rows) for rows in ([64], [64, 200])
    )
    assert "Tuned 1 of 1" in first.stderr
    assert "Tuned 1 of 2" in second.stderr
    assert "tuning found" not in first.stdout
    assert "tuning found" in second.stdout
    assert len(json.loads((tmp_path / "tuning.json").read_text())["cards"][0]["entries"]) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "needs a script"),
        (["run", "absent.py"], "cannot read absent.py: No such file"),
        (["run", "."], "cannot read .: Is a directory"),
        (["run", "broken.py"], "broken.py is not a Python script"),
        (["run", "binary.py"], "binary.py is not a Python script"),
        (["run", "--fast", "empty.py"], "unrecognized arguments: --fast"),
        (["run", "--rep", "empty.py"], "unrecognized arguments: --rep"),
        (["run", "--precision", "best", "empty.py"], "unknown precision 'best'"),
        (["run", "--precision"], "expected one argument"),
        (["run", "--tune", "broken.py", "empty.py"], "broken.py is damaged, or is not a tuning"),
        (["run", "--tune", "absent/tuning.json", "empty.py"], "cannot write the tuning file"),
        (["run", "--tune", ".", "empty.py"], "it is a folder"),
        (["walk", "empty.py"], "invalid choice: 'walk'"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistake_gets_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    for name, content in {"empty": b"", "broken": b"def (", "binary": b"\x7fELF\0\xff"}.items():
        (tmp_path / f"{name}.py").write_bytes(content)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["torch_tcmm", *arguments])
    with pytest.raises(SystemExit, match="2"):
        main()
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("tcmm: ")
    assert message in line
