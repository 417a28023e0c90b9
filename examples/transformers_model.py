"""Times a GPT-2 training step on PyTorch's products, then on tcmm's, with no change to its code."""

import contextlib
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel

import torch_tcmm


def main() -> None:
    if torch.cuda.is_available():
        device, config, batch = "cuda", GPT2Config(), (8, 1024)
    else:
        print("No GPU: running a toy model on the CPU, where PyTorch computes every product.")
        device, config, batch = "cpu", GPT2Config(n_embd=24, n_layer=1), (1, 8)
    with torch.device(device):
        model = GPT2LMHeadModel(config).eval()  # Without dropout, so that the losses compare
        tokens = torch.randint(config.vocab_size, batch)

    def step() -> float:
        model.zero_grad()
        with torch.autocast(device, torch.bfloat16):
            loss = model(tokens, labels=tokens).loss
        loss.backward()
        return float(loss.detach())  # Also waits for the GPU

    def report(name: str, context: contextlib.AbstractContextManager[object]) -> None:
        with context:
            step()
            start = time.perf_counter()
            losses = [step() for _ in range(5)]
        milliseconds = 1000 * (time.perf_counter() - start) / len(losses)
        print(f"{name:<9} loss {losses[-1]:.3f}  {milliseconds:.1f} ms a step")

    report("PyTorch", contextlib.nullcontext())
    # Every product inside the block runs on tcmm, so keep backward() inside it too.
    report("override", torch_tcmm.override())
    # Changes only the linear layers, but lasts, and survives torch.compile and torch.export.
    torch_tcmm.convert(model)
    report("convert", contextlib.nullcontext())


if __name__ == "__main__":
    main()
