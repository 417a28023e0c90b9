"""Saves the TorchScript file that main.cpp loads: `python save_model.py model.pt`."""

import sys

import torch

import torch_tcmm

if __name__ == "__main__":
    torch.jit.script(torch_tcmm.nn.Linear(64, 32, activation="relu")).save(sys.argv[1])
