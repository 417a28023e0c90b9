"""Reads quantized `transformers` checkpoints. Each method has a module with a `Reader`."""
