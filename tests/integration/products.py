"""Records the tcmm products that really run."""

from torch.utils._python_dispatch import TorchDispatchMode


class ProductLog(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.products = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "tcmm":
            self.products.append(operator)
        return operator(*args, **(kwargs or {}))
