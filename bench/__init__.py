"""Measures tcmm beside its peers on one GPU. Run `python -m bench --help`."""
