"""``torch.compile(backend="tcmm")``. docs/architecture.md says how a graph passes through it."""
