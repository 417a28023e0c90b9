"""The cost model's constants, read from and written to the C++ headers that hold them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PLAN = Path(__file__).parents[2] / "csrc/plan"

NUMBER = r"[-+.\de]+"
# A member with a value, a configuration's list of values, or the start of a struct or a table.
ITEM = re.compile(
    rf'double (?P<member>\w+) = (?P<value>{NUMBER});|\{{"(?P<config>\w+)", \{{(?P<values>[^}}]*)'
    r"|PerConfig<(?P<table>\w+)|namespace (?P<namespace>[\w:]+) \{"
)
STRUCT = re.compile(r"struct (\w+) \{(.*?)\};", re.DOTALL)


@dataclass(frozen=True)
class Constant:
    name: str
    value: float
    path: Path
    span: tuple[int, int]  # Of its number in the file


def members_of_structs(source: str) -> dict[str, list[str]]:
    return {name: re.findall(r"double (\w+)", body) for name, body in STRUCT.findall(source)}


def read_constants(folder: Path = PLAN) -> list[Constant]:
    """In the order of the library's `built_costs`."""
    sources = {path: path.read_text() for path in sorted(folder.rglob("costs.h"))}
    shared = members_of_structs(sources[folder / "cost/costs.h"])
    constants = []
    for path, text in sources.items():
        members = shared | members_of_structs(text)
        owner, columns = "", []
        for item in ITEM.finditer(text):
            if item["namespace"]:
                owner = item["namespace"].removeprefix("tcmm").lstrip(":") or "shared"
            elif item["table"]:
                columns = members[item["table"]]
            elif item["member"]:
                name = f"{owner}.{item['member']}"
                constants.append(Constant(name, float(item["value"]), path, item.span("value")))
            else:
                numbers = re.compile(NUMBER).finditer(text, *item.span("values"))
                constants += [
                    Constant(f"{item['config']}.{column}", float(number[0]), path, number.span())
                    for column, number in zip(columns, numbers, strict=True)
                ]
    return constants


def write_constants(constants: Sequence[Constant], values: Sequence[float]) -> None:
    """Changes the numbers, and nothing else in their files."""
    texts = {constant.path: constant.path.read_text() for constant in constants}
    # From the end, so that the places of the earlier ones stay true.
    for constant, value in reversed(list(zip(constants, values, strict=True))):
        text, (start, end) = texts[constant.path], constant.span
        texts[constant.path] = f"{text[:start]}{value:.4g}{text[end:]}"
    for path, text in texts.items():
        path.write_text(text)
