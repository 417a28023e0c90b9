"""Layers whose weights are int4, int8 or fp8 codes, and the ways to make them.

It imports nothing here, because `torch_tcmm.nn` needs the layer and `quantize` needs that module.
"""
