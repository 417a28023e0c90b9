"""Imports one module right after another, whichever of tcmm and that other one came first."""

import copy
import importlib
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def import_after(leader: str, follower: str) -> None:
    """Imports ``follower`` as soon as ``leader`` is imported, which may be now or never."""
    if leader in sys.modules:
        _follow(leader, follower)
    else:
        sys.meta_path.insert(0, _Watcher(leader, follower))


def _follow(leader: str, follower: str) -> None:
    try:
        importlib.import_module(follower)
    except Exception as error:
        # Raising would break `leader` for the whole program, even where tcmm plays no part.
        warnings.warn(f"tcmm: could not register with {leader}: {error!r}", stacklevel=2)


class _Watcher:
    """Lets the other finders locate ``leader``, and adds a step to the loader that they return."""

    def __init__(self, leader: str, follower: str) -> None:
        self._leader = leader
        self._follower = follower
        self._is_searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._leader or self._is_searching:
            return None
        # Python holds its import lock around a finder, so no other thread sees this flag.
        self._is_searching = True
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path)
            spec = next(filter(None, specs), None)
        finally:
            self._is_searching = False
        if spec is not None:
            spec.loader = self._extended(spec.loader)
        return spec

    def _extended(self, loader: Any) -> Any:
        def exec_module(module: ModuleType) -> None:
            loader.exec_module(module)
            _follow(self._leader, self._follower)

        # A loader may serve other modules too, as a zip file's does.
        extended = copy.copy(loader)
        extended.exec_module = exec_module
        return extended
