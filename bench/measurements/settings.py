"""The settings that every measurement takes, and the signature that they share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bench.method.card import Card
from bench.report.results import Row


@dataclass(frozen=True)
class Settings:
    options: dict[str, Any] = field(default_factory=dict)  # kernel, precision, batch_invariant
    budget: float = 0.15  # GPU seconds to spend timing a row
    compile: bool = False  # Whether torch.compile is a peer, or max-autotune where it already is
    jobs: int = 6  # Processes that compile side by side. More could exhaust an 80 GB card


Measure = Callable[[Card, Settings], Row]
