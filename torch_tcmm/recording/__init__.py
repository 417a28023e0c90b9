"""Shows which products a program ran, on which kernels, and what they gained."""

from torch_tcmm.recording.comparison import Comparison, Timing
from torch_tcmm.recording.product import Product
from torch_tcmm.recording.products import Products, record
from torch_tcmm.recording.tuner import Verdict, Verdicts

__all__ = ["Comparison", "Product", "Products", "Timing", "Verdict", "Verdicts", "record"]
