"""Trains a small model through tcmm, exports it with TorchScript and runs the reloaded copy."""

import tempfile
import warnings
from pathlib import Path

import torch

import torch_tcmm  # noqa: F401  (registers torch.ops.tcmm)

STEPS = 200


class Perceptron(torch.nn.Module):
    def __init__(self, inputs: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.first = torch.nn.Parameter(torch.randn(inputs, hidden) * inputs**-0.5)
        self.bias = torch.nn.Parameter(torch.zeros(hidden))
        self.second = torch.nn.Parameter(torch.randn(hidden, classes) * hidden**-0.5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = torch.ops.tcmm.addmm(self.bias, x, self.first).relu()
        return torch.ops.tcmm.matmul(hidden, self.second)


def spirals(count: int, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Points on three interleaved spirals, and the arm that each lies on."""
    arm = torch.randint(3, (count,), device=device)
    radius = 0.3 + 2.7 * torch.rand(count, device=device)
    angle = 1.5 * radius + arm * (2 * torch.pi / 3) + 0.1 * torch.randn(count, device=device)
    return torch.view_as_real(torch.polar(radius, angle)), arm


def train(model: torch.nn.Module, device: str) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for step in range(STEPS + 1):
        points, arms = spirals(512, device)
        with torch.autocast(device, torch.float16, enabled=device == "cuda"):
            loss = torch.nn.functional.cross_entropy(model(points), arms)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            print(f"  step {step:3}  loss {loss.item():.4f}")


def export_and_reload(model: torch.nn.Module, example: torch.Tensor) -> torch.nn.Module:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*torch.jit.*")  # TorchScript is deprecated
        path = Path(folder) / "model.pt2"
        if hasattr(torch.jit, "script"):
            print("Saving it with TorchScript.")
            torch.jit.script(model).save(path)
            return torch.jit.load(path)
        print(f"Saving it with torch.export, as torch {torch.__version__} has no TorchScript.")
        torch.export.save(torch.export.export(model, (example,)), path)
        return torch.export.load(path).module()


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    model = Perceptron(inputs=2, hidden=128, classes=3).to(device)
    print(f"\nTraining a classifier of spirals through torch.ops.tcmm, on {device}:")
    train(model, device)

    points, arms = spirals(4096, device)
    with torch.no_grad():
        logits = export_and_reload(model, points)(points)
        assert torch.equal(logits, model(points)), "the reloaded model gives other results"
    accuracy = (logits.argmax(1) == arms).float().mean().item()
    assert accuracy > 0.95, f"the model did not learn: its accuracy is {accuracy:.1%}"
    print(f"The reloaded copy gives the same bits, and is {accuracy:.1%} accurate.")


if __name__ == "__main__":
    main()
