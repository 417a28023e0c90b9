"""A request gets the same bits whether it runs alone or in a batch of any size.

This covers the products. Attention and normalisation are PyTorch's, and may still vary.
"""

import torch

import torch_tcmm


def report(name: str, model: torch.nn.Module, requests: torch.Tensor) -> None:
    alone = model(requests[:1])[0]
    changed = {
        size: int((model(requests[:size])[0] != alone).sum())
        for size in (2, 16, 128, len(requests))
    }
    print(f"{name:<7} elements of the first result that change, by batch size: {changed}")


@torch.no_grad()
def main() -> None:
    if torch.cuda.is_available():
        device, width = "cuda", 4096
    else:
        print("No GPU: on the CPU PyTorch computes every product, and the option does nothing.")
        device, width = "cpu", 64
    torch.manual_seed(0)
    with torch.device(device):
        model = torch.nn.Sequential(
            torch.nn.Linear(width, 2 * width), torch.nn.ReLU(), torch.nn.Linear(2 * width, width)
        ).bfloat16()
        requests = torch.randn(2048, width).bfloat16()

    report("PyTorch", model, requests)
    report("tcmm", torch_tcmm.convert(model, batch_invariant=True), requests)


if __name__ == "__main__":
    main()
