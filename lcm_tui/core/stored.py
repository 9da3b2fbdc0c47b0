"""How settings and stored values are checked, and how one gains fields without changing what was written.

A field added after format 1 is declared with `added(default)`. It is left out of the JSON while it has that default,
which must therefore mean what its absence meant. So an old value is written again byte for byte, and an export that
is imported twice is recognized.
"""

import re
from dataclasses import field, fields
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from lcm_tui.core.errors import BadInput

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T")

_MISMATCH = re.compile(r"Expected `(.+?)`(.*?)(?:, got `.+`)?$")
_IN_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "int | float": "a number",
    "str": "a string",
    "bool": "true or false",
    "array": "a list",
    "object": "a table of names and values",
}


def checked(value: object, kind: type[T], name: str, *, from_text: bool = False) -> T:
    """The value as that type, or else BadInput. With `from_text`, strings may stand for numbers."""
    import msgspec

    try:
        return msgspec.convert(value, kind, strict=not from_text, str_keys=True)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        problem, _, path = str(error).partition(" - at `$")
        where = path.strip(".`") if path.startswith(".") else f"contents of the {name}" if path else name
        if not (mismatch := _MISMATCH.match(problem)):
            raise BadInput(f"The {where} is not valid: {problem[:1].lower()}{problem[1:120]}.") from None
        expected = mismatch[1].removesuffix(" | null")
        raise BadInput(f"The {where} must be {_IN_WORDS.get(expected, expected)}{mismatch[2]}.") from None


def added(default: T) -> T:
    return field(default=default, metadata={"added": True})


def stored_fields(value: "DataclassInstance") -> dict[str, object]:
    return {
        name: item
        for name, is_added, default in _declared(type(value))
        if (item := getattr(value, name)) != default or not is_added
    }


@cache
def _declared(kind: "type[DataclassInstance]") -> list[tuple[str, bool, object]]:
    return [(each.name, "added" in each.metadata, each.default) for each in fields(kind)]
