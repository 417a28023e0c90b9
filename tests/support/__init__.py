"""Helpers that the tests and the stress run share."""

DEVICE = "cuda"
