"""What a piece of code really ran, and what it allocated."""

import re
from collections import Counter

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

_PUBLIC = {f"tcmm::{name}" for name in ("matmul", "addmm", "addmm_", "linear", "gated_linear")}
_LIBRARY_PRODUCT = re.compile("gemm|gemv|nvjet|cublas|xmma|dot_kernel|splitk", re.IGNORECASE)
_ATTENTION = re.compile("flash|fmha|sdpa", re.IGNORECASE)


def tcmm_calls(action):
    """How often `action` called each public operator."""
    with profile(activities=[ProfilerActivity.CPU]) as trace:
        action()
    names = (event.name for event in trace.events() if event.name in _PUBLIC)
    return Counter(name.removeprefix("tcmm::") for name in names)


def gpu_kernels(action):
    """The names of the kernels that `action` launched."""
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        action()
        torch.cuda.synchronize()
    return [event.name for event in trace.events() if event.device_type == DeviceType.CUDA]


def foreign_products(kernels):
    """Those of `kernels` that multiply matrices and are neither ours nor attention."""
    foreign = (name for name in kernels if "tcmm" not in name and not _ATTENTION.search(name))
    return sorted({name[:80] for name in foreign if _LIBRARY_PRODUCT.search(name)})


def peak_bytes(action):
    """The most that `action` held of PyTorch's GPU memory at once, its result included."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    action()
    return torch.cuda.memory_stats()["requested_bytes.all.peak"] - before
