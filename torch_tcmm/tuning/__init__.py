"""Tuning files, which hold what timing found fastest on a user's own card."""

from torch_tcmm.tuning.loading import load_from_environment, load_tuning

__all__ = ["load_from_environment", "load_tuning"]
