"""Puts a tuning file in force for the whole process."""

import hashlib
import os
import warnings
from collections.abc import Collection
from functools import partial
from pathlib import Path

import torch

from torch_tcmm.tuning import file
from torch_tcmm.tuning.file import Card

VARIABLE = "TCMM_TUNING"

_digests: dict[str, str] = {}


def loaded_digests() -> dict[str, str]:
    """For each card, a hash of the tuning in force. What a graph compiles to depends on it."""
    return dict(_digests)


def load_tuning(path: str | os.PathLike[str]) -> None:
    """Makes the products in a file from ``products.tune`` run on the kernels that won there.

    It replaces any tuning that was loaded for the same card. A file from another card, version or
    build of tcmm is skipped with a warning. A damaged one raises, and changes nothing.
    """
    if cards := _load(Path(path)):
        _warn_if_absent(Path(path), cards)


def load_before_cuda_starts(path: Path) -> None:
    """The same, without starting CUDA: the program may yet fork, or choose its devices."""
    if not (cards := _load(path)):
        return
    if torch.cuda.device_count() == 0:
        _warn_if_absent(path, cards)
    else:
        torch.cuda._lazy_call(partial(_warn_if_absent, path, cards))


def load_from_environment() -> None:
    if not (name := os.environ.get(VARIABLE)):
        return
    try:
        load_before_cuda_starts(Path(name).expanduser())
    except OSError as error:
        raise type(error)(f"tcmm: cannot read {VARIABLE}={name}: {error.strerror}") from None
    except RuntimeError as error:
        raise RuntimeError(f"{error}. {VARIABLE} names it") from None


def _load(path: Path) -> Collection[Card]:
    """Loads every card's entries, since the library uses each only on its own card."""
    try:
        tuning = file.read(path)
    except file.OtherBuildError as cause:
        _warn_of_skipping(path, str(cause))
        return ()
    for card, entries in tuning.items():
        file.pass_to_library(card, entries, loads=True)
        _digests[str(card)] = hashlib.sha256(repr(entries).encode()).hexdigest()
    return tuning.keys()


def present_cards() -> list[Card]:
    return list(dict.fromkeys(map(Card.at, range(torch.cuda.device_count()))))


def _warn_if_absent(path: Path, cards: Collection[Card]) -> None:
    if set(cards).isdisjoint(present := present_cards()):
        theirs, ours = (" and ".join(map(str, each)) or "no GPU" for each in (cards, present))
        _warn_of_skipping(path, f"it was made on another card, {theirs}; this machine has {ours}")


def _warn_of_skipping(path: Path, cause: str) -> None:
    warnings.warn(f"tcmm: skipped the tuning in {path}: {cause}. Tune again here", stacklevel=4)
