"""Reading a stranger's JSON in time and memory that its size bounds."""

import re
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+(?:"|\\?$)', re.DOTALL)
_RULES: dict[str, dict[str, Any]] = {
    "list": {"fail_fast": True},
    "dict": {"fail_fast": True},
    "bool": {"strict": True},
    "int": {"strict": True, "ge": -(2**53), "le": 2**53},
    "float": {"strict": True, "allow_inf_nan": False},
    "str": {"strict": True, "min_length": 0},  # measuring a string finds half a character
}


@dataclass(frozen=True)
class Shape:
    depth: int
    unclosed: bool


def shape(text: str, max_containers: int) -> Shape | None:
    """How the brackets nest, or None for too many. Once parsed, the two bytes of `{}` take over sixty."""
    bare = _STRING.sub("", text)
    opened, closed = bare.count("[") + bare.count("{"), bare.count("]") + bare.count("}")
    if max(opened, closed) > max_containers:
        return None
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in re.findall(r"[\[\]{}]", bare))
    return Shape(max(depths, default=0), opened > closed)


def validator(kind: type) -> SchemaValidator:
    """Makes a dataclass from parsed JSON, and stops at the first fault. Left alone, pydantic lists every one."""

    def tightened(node: Any) -> Any:
        if isinstance(node, list):
            return [tightened(item) for item in node]
        if not isinstance(node, dict):
            return node
        return {**_RULES.get(node.get("type", ""), {}), **{key: tightened(value) for key, value in node.items()}}

    return SchemaValidator(tightened(TypeAdapter(kind).core_schema))
