"""A bfloat16 head that returns float32 logits, which are never rounded to bfloat16."""

import torch

import torch_tcmm


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    head = torch.nn.Linear(768, 50257, bias=False, device=device, dtype=torch.bfloat16)
    hidden = 8 * torch.randn(16, 768, device=device, dtype=torch.bfloat16)

    with torch.no_grad():
        exact = hidden.double() @ head.weight.double().T
        rounded = head(hidden).float()
        torch_tcmm.convert(head, out_dtype=torch.float32)
        logits = head(hidden)

    print(f"bfloat16 logits, cast up: largest error {(rounded - exact).abs().max():.1e}")
    print(f"float32 logits from tcmm: largest error {(logits - exact).abs().max():.1e}")


if __name__ == "__main__":
    main()
