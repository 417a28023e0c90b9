"""Names the backend in a checkout, where no installed package lists its entry point."""

from importlib.metadata import EntryPoint

from torch._dynamo.backends import registry

# `register_backend` would clash with the installed entry point, whose loading imports this package.
registry._BACKENDS.setdefault(
    "tcmm", EntryPoint("tcmm", "torch_tcmm.compiler.backend:compile_graph", "torch_dynamo_backends")
)
