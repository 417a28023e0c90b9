"""Reads the settings of a `quantization_config`, and refuses by name one that cannot be served."""

from collections.abc import Collection, Mapping
from typing import Any, NoReturn

Config = Mapping[str, Any]

WHOLE = -1  # As the size of a group or of a block's side


def _refuse(method: str, key: str, value: Any, wanted: str) -> NoReturn:
    raise ValueError(
        f"tcmm: cannot load this {method} checkpoint: its {key} is {value!r}, and must be {wanted}"
    )


def require(method: str, config: Config, key: str, allowed: Collection[Any], default: Any) -> Any:
    """The value of a setting, if it is one that can be read."""
    value = default if config.get(key) is None else config[key]
    value = value.lower() if isinstance(value, str) else value
    if value not in list(allowed):  # The value may have no hash
        _refuse(method, key, value, " or ".join(map(repr, allowed)))
    return value


def section(method: str, config: Config, key: str) -> Config:
    """The settings within a setting, which are none if it is absent."""
    value = config.get(key) or {}
    if not isinstance(value, Mapping):
        _refuse(method, key, value, "an object")
    return value


def _is_size(value: Any) -> bool:
    return type(value) is int and (value == WHOLE or 0 < value < 2**31)


def group_size(method: str, config: Config, default: int = WHOLE) -> int:
    value: int = config.get("group_size") or default
    if not _is_size(value):
        _refuse(method, "group_size", value, "a number of columns, or -1")
    return value


def block_size(method: str, config: Config, key: str, default: int) -> tuple[int, int]:
    value = config.get(key) or (default, default)
    if not (isinstance(value, list | tuple) and len(value) == 2 and all(map(_is_size, value))):
        _refuse(method, key, value, "a number of rows and one of columns")
    return value[0], value[1]
