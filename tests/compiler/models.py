import torch
from torch import nn
from torch.nn import functional as F

CLASSES = 1003


class LanguageModel(nn.Module):
    """Something of each kind that the backend fuses, with a tied head. Returns loss and logits."""

    def __init__(self, width=64):
        super().__init__()
        self.embedding = nn.Embedding(CLASSES, width)
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        self.mlp = nn.Sequential(nn.Linear(width, 256), nn.GELU(), nn.Linear(256, width))
        self.gate, self.up = (nn.Linear(width, 128, bias=False) for _ in range(2))
        self.down = nn.Linear(128, width, bias=False)

    def forward(self, ids):
        x = self.embedding(ids)
        x = x + self.mlp(F.rms_norm(x, x.shape[-1:]))
        normal = F.rms_norm(x, x.shape[-1:])
        x = x + self.down(F.silu(self.gate(normal)) * self.up(normal))
        logits = F.linear(F.rms_norm(x, x.shape[-1:]), self.embedding.weight)
        return F.cross_entropy(logits[:, :-1].flatten(0, 1).float(), ids[:, 1:].flatten()), logits


def tokens(batch, length, device="cpu"):
    return torch.randint(CLASSES, (batch, length), device=device)
