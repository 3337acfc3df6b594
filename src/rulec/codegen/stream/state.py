"""The fields of a stream's state, as a C struct."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_STORED = {1: "uint8_t", 2: "int16_t", 4: "int32_t", 8: "int64_t"}


class Field(NamedTuple):
    name: str
    size: int
    """Of one number, in bytes."""
    length: int = 0
    """Zero unless it is an array."""
    is_busy: bool = True
    """Those that every sample changes come first, where short addresses reach them."""
    is_counter: bool = False

    @property
    def type(self) -> str:
        return f"uint{8 * self.size}_t" if self.is_counter else _STORED[self.size]

    def place(self, index: str = "0") -> str:
        return f"state->{self.name}" + f"[{index}]" * bool(self.length)

    def store(self, value: str, index: str = "0") -> str:
        value = value if re.fullmatch(r"[-\w>\[\]]+", value) else f"({value})"
        return f"{self.place(index)} = ({self.type}){value};"


def counter(name: str, count: int) -> Field:
    return Field(name, next(n for n in (1, 2, 4) if count <= 256**n), is_counter=True)


def packed(fields: Iterable[Field]) -> list[Field]:
    """Small to large and back, so that little is padded."""
    ordered = sorted(fields, key=lambda f: (not f.is_busy, f.size if f.is_busy else -f.size))
    return ordered or [Field("unused", 1)]


def struct_bytes(fields: list[Field]) -> int:
    """Where every number is aligned to its size."""
    offset = 0
    for field in fields:
        offset += -offset % field.size + field.size * (field.length or 1)
    return offset + -offset % max(field.size for field in fields)
