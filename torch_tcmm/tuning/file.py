"""Reads and writes a tuning file. csrc/plan/tuning/fields.h names the members of its entries."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch

from torch_tcmm._library import BUILD_INFO, ops

FORMAT = 1

_T = TypeVar("_T")
_KINDS = {int: "a whole number", str: "a string", list: "a list", dict: "an object"}

Members = dict[str, Any]


class OtherBuildError(Exception):
    """The file is sound, but its timings are not of this build's kernels."""


@dataclass(frozen=True)
class Card:
    name: str
    capability: int
    sms: int

    @classmethod
    def at(cls, device: int) -> "Card":
        facts = torch.cuda.get_device_properties(device)
        return cls(facts.name, 10 * facts.major + facts.minor, facts.multi_processor_count)

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability / 10}, {self.sms} SMs)"


@dataclass(frozen=True)
class Entry:
    """tcmm's fastest choice for a task. `beats_pytorch` is None if PyTorch could not compete."""

    task: Members
    choice: Members
    beats_pytorch: bool | None


Tuning = dict[Card, list[Entry]]


def to_library(members: Members) -> dict[str, str]:
    """The library takes each value as JSON text."""
    return {json.dumps(name)[1:-1]: json.dumps(value) for name, value in members.items()}


def from_library(members: dict[str, str]) -> Members:
    return {name: json.loads(text) for name, text in members.items()}


def pass_to_library(card: Card, entries: list[Entry], *, loads: bool) -> None:
    """Raises a RuntimeError at the first entry that makes no sense, and then loads none."""
    ops._read_tuning(
        card.name,
        card.capability,
        card.sms,
        [to_library(entry.task) for entry in entries],
        [to_library(entry.choice) for entry in entries],
        [entry.beats_pytorch for entry in entries],
        loads,
    )


def write(path: Path, tuning: Tuning) -> None:
    document = {
        "format": FORMAT,
        "version": BUILD_INFO["version"],
        "architectures": BUILD_INFO["architectures"],
        "cards": [
            {**asdict(card), "entries": [asdict(entry) for entry in entries]}
            for card, entries in tuning.items()
        ],
    }
    text = json.dumps(document, indent=2) + "\n"
    if path.exists() and not path.is_file():  # A pipe or a device
        path.write_text(text)
        return
    # Renamed into place, so that another process never reads half a file.
    path = path.resolve()
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_text(text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """For a caller that would otherwise find out only after minutes of work."""
    folder = path.resolve().parent
    if path.is_dir():
        raise IsADirectoryError(f"tcmm: cannot write the tuning file {path}: it is a folder")
    if path.exists() and not path.is_file():
        return
    if not folder.is_dir():
        raise FileNotFoundError(f"tcmm: cannot write the tuning file {path}: no folder {folder}")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"tcmm: cannot write the tuning file {path}: {folder} is read-only")


def has_content(path: Path) -> bool:
    """An empty file, as from mktemp, is as good as none to a caller that will write it."""
    return path.is_file() and path.stat().st_size > 0


def read(path: Path) -> Tuning:
    """Raises OSError, OtherBuildError, or a RuntimeError that says how the file is damaged."""
    content = path.read_bytes()
    try:
        return _parse(content)
    except (ValueError, RuntimeError) as error:
        cause = str(error).removeprefix("tcmm: ")
        raise RuntimeError(f"tcmm: {path} is damaged, or is not a tuning file: {cause}") from None


def _parse(content: bytes) -> Tuning:
    if not content.strip():
        raise ValueError("it is empty")
    try:
        document = json.loads(content)  # From bytes, it takes UTF-8, UTF-16 and their marks.
    except ValueError as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    _check_build(document)
    tuning: Tuning = {}
    for fields in _member(document, "cards", list, "it"):
        card = Card(
            _member(fields, "name", str, "a card"),
            _member(fields, "capability", int, "a card"),
            _member(fields, "sms", int, "a card"),
        )
        if card in tuning or not (0 < card.capability < 1 << 16 and 0 < card.sms < 1 << 16):
            raise ValueError(f"the card {card} is impossible, or is listed twice")
        entries = enumerate(_member(fields, "entries", list, "a card"), start=1)
        tuning[card] = [_entry(entry, f"entry {number}") for number, entry in entries]
        pass_to_library(card, tuning[card], loads=False)
    return tuning


def _check_build(document: object) -> None:
    """Comes first, since another release's entries may have members that this one does not know."""
    if (number := _member(document, "format", int, "it")) != FORMAT:
        raise OtherBuildError(f"it is in format {number}, and this version reads format {FORMAT}")
    if (version := _member(document, "version", str, "it")) != BUILD_INFO["version"]:
        raise OtherBuildError(
            f"it was made by version {version} of tcmm, and this is {BUILD_INFO['version']}"
        )
    theirs, ours = _member(document, "architectures", list, "it"), BUILD_INFO["architectures"]
    if theirs != ours:
        raise OtherBuildError(f"it was made by a build for {theirs}, and this one is for {ours}")


def _entry(fields: Any, subject: str) -> Entry:
    task, choice = (_member(fields, name, dict, subject) for name in ("task", "choice"))
    if not isinstance(fields.get("beats_pytorch", "missing"), bool | None):
        raise ValueError(f"{subject} needs a 'beats_pytorch' that is true, false or null")
    return Entry(task, choice, fields["beats_pytorch"])


def _member(fields: object, name: str, kind: type[_T], subject: str) -> _T:
    if not isinstance(fields, dict):
        raise ValueError(f"{subject} is not a JSON object")
    if name not in fields:
        raise ValueError(f"{subject} has no '{name}'")
    value: _T = fields[name]
    if type(value) is not kind:
        raise ValueError(f"{subject} has a '{name}' that is not {_KINDS[kind]}")
    return value
