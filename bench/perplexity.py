"""A language model's perplexity before and after `quantize`: `python -m bench.perplexity`."""

import argparse
import copy
import math
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from torch import Tensor

import torch_tcmm
from torch_tcmm.quantization.rounding import GroupSize

SETTINGS: list[tuple[str, GroupSize]] = [
    ("int8", 128),
    ("fp8", 128),
    ("fp8", (128, 128)),
    ("int4", 32),
    ("int4", 64),
    ("int4", 128),
]
# Chapters of the Python Language Reference, which every Python ships for `help`.
CHAPTERS = ("objects", "execmodel", "import", "assignment")


@torch.no_grad()
def perplexity(model: Any, windows: Tensor) -> float:
    """Each window is read afresh, and each token but its first is predicted."""
    losses = [model(window[None], labels=window[None]).loss.item() for window in windows]
    return math.exp(sum(losses) / len(losses))


def rows(model: Any, windows: Tensor) -> Iterator[str]:
    yield "| Format | `group_size` | Perplexity |"
    yield "|---|---|--:|"
    yield f"| Unquantized | | {perplexity(model, windows):.2f} |"
    for format, group_size in SETTINGS:
        quantized = torch_tcmm.quantize(copy.deepcopy(model), format, group_size=group_size)
        yield f"| {format} | {group_size} | {perplexity(quantized, windows):.2f} |"


def main() -> None:
    import transformers

    parser = argparse.ArgumentParser(prog="python -m bench.perplexity", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, help="a UTF-8 file; by default, Python's reference")
    parser.add_argument("--windows", type=int, default=8)
    parser.add_argument("--length", type=int, default=512, help="the tokens in a window")
    arguments = parser.parse_args()
    if arguments.windows < 1 or arguments.length < 2:
        parser.error("it needs at least one window of two tokens")

    if arguments.text:
        text = arguments.text.read_text(encoding="utf-8-sig")
    else:
        # Its lines are wrapped for a terminal, as ordinary text is not.
        paragraphs = "\n".join(topics[chapter] for chapter in CHAPTERS).split("\n\n")
        text = "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)
    tokens = transformers.AutoTokenizer.from_pretrained(arguments.model)(text).input_ids
    if len(tokens) < (count := arguments.windows * arguments.length):
        parser.error(f"the windows take {count} tokens, and the text has {len(tokens)}")

    device = "cuda" if torch.cuda.is_available() else "cpu"
    windows = torch.tensor(tokens[:count], device=device).view(arguments.windows, -1)
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.bfloat16)
    for row in rows(torch_tcmm.convert(model.to(device)), windows):
        print(row, flush=True)


if __name__ == "__main__":
    main()
