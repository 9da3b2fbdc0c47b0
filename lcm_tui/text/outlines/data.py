"""Outlines of JSON, JSON Lines and delimited tables."""

import csv
import io
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TextIO

from lcm_tui.core.strings import counted, one_line
from lcm_tui.text.outlines.lines import (
    LONGEST_LINE,
    WrongKind,
    bounded_lines,
    is_studied,
    listed,
    sampling_note,
    tokens_of,
)

_TYPES = {dict: "object", list: "array", str: "string", int: "integer", float: "number", bool: "boolean"}
_MOST_FIELDS = 200
_MOST_DEPTH = 6
_MOST_ITEMS = 50
_FEW_VALUES = 8
_FEW_KEYS = 12
_SHORT = 40
_MOST_PLACES = 5000


class Shape:
    """The values seen at one place of a document, or in one column."""

    def __init__(self, depth: int = 0, places: list[int] | None = None) -> None:
        self.types: Counter[str] = Counter()
        self.fields: dict[str, Shape] = {}
        self.items: Shape | None = None
        self.has_more_fields = False
        self._depth = depth
        self._places = places or [0]  # Shared by the whole tree, to bound its size.
        self._places[0] += 1
        self._numbers: tuple[float, float] | None = None
        self._lengths: tuple[float, float] | None = None
        self._strings: dict[str, None] = {}
        self._longest = 0

    def add(self, value: object) -> None:
        if isinstance(value, dict):
            self.types["object"] += 1
            for key, item in value.items():
                if field := self.field(key):
                    field.add(item)
        elif isinstance(value, list):
            self.add_array(len(value))
            if items := self.item():
                for item in value[:: len(value) // _MOST_ITEMS + 1]:
                    items.add(item)
        elif isinstance(value, float) and math.isnan(value):
            self.types["NaN"] += 1
        else:
            self.types[_TYPES.get(type(value), "null")] += 1
            if isinstance(value, str):
                self._longest = max(self._longest, len(value))
                if len(self._strings) <= _FEW_VALUES:
                    self._strings[value[: _SHORT + 1]] = None
            elif isinstance(value, int | float) and not isinstance(value, bool):
                self._numbers = _widened(self._numbers, value)

    def add_array(self, length: int) -> None:
        self.types["array"] += 1
        self._lengths = _widened(self._lengths, length)

    def field(self, key: str) -> "Shape | None":
        """None past the limits of what is described."""
        if key not in self.fields:
            if self._depth >= _MOST_DEPTH or len(self.fields) >= _MOST_FIELDS or self._places[0] >= _MOST_PLACES:
                self.has_more_fields = True
                return None
            self.fields[key] = Shape(self._depth + 1, self._places)
        return self.fields[key]

    def item(self) -> "Shape | None":
        if self.items is None and self._depth < _MOST_DEPTH:
            self.items = Shape(self._depth + 1, self._places)
        return self.items

    def describe(self, nothing: str = "null") -> str:
        kinds = [kind for kind, _ in self.types.most_common() if kind != "integer" or "number" not in self.types]
        return " or ".join(nothing if kind == "null" else kind + self._detail(kind) for kind in kinds) or nothing

    def _detail(self, kind: str) -> str:
        if kind in ("integer", "number") and self._numbers:
            return f" {_span(self._numbers)}"
        if kind == "array" and self._lengths:
            return f" of {_span(self._lengths)}"
        if kind == "object" and self.has_more_fields:
            return " with more keys than are listed"
        if kind != "string":
            return ""
        if len(self._strings) <= _FEW_VALUES and self._longest <= _SHORT:
            return " " + "|".join(map(_quoted, self._strings))
        length = f", up to {self._longest:,} characters" if self._longest > _SHORT else ""
        return f" like {_quoted(next(iter(self._strings)))}{length}"

    def lines(self) -> list[str]:
        """A line for each place below, as a jq path, the shallowest first so that a cut keeps the top."""
        return [line for _, line in sorted(self._below(""), key=lambda found: found[0])]

    def _below(self, path: str) -> Iterator[tuple[int, str]]:
        fields = list(self.fields.items())
        # Many objects with a field in common make a lookup table, whose keys are data.
        is_lookup = len(fields) > _FEW_KEYS and set.intersection(*(set(field.fields) for _, field in fields))
        if is_lookup:
            yield self._depth, f"{path or '.'} is keyed by values such as {_quoted(fields[0][0])}; the first holds:"
        for key, field in fields[:1] if is_lookup else fields:
            place = f"{path}.{key if key.isidentifier() and len(key) <= _SHORT else _quoted(key)}"
            seen, objects = field.types.total(), self.types["object"]
            share = f" (in {min(99, max(1, round(100 * seen / objects)))}%)" if seen < objects else ""
            yield self._depth, f"{place}: {field.describe()}{share}"
            yield from field._below(place)
        if self.items and self.items.types:
            place = f"{path or '.'}[]"
            if set(self.items.types) != {"object"} or self.items.has_more_fields:
                yield self._depth, f"{place}: {self.items.describe()}"
            yield from self.items._below(place)


def _widened(span: tuple[float, float] | None, value: float) -> tuple[float, float]:
    return (min(span[0], value), max(span[1], value)) if span else (value, value)


def _span(span: tuple[float, float]) -> str:
    low, high = (one_line(f"{value:.10g}" if isinstance(value, float) else str(value), _SHORT) for value in span)
    return low if low == high else f"{low} to {high}"


def _quoted(text: str) -> str:
    return json.dumps(text if len(text) <= _SHORT else text[: _SHORT - 1] + "…", ensure_ascii=False)


# Outlines of JSON and JSON Lines.

_BLOCK = 256 * 1024
_DEEPEST = 100
_SPACE = re.compile(r"\s*")
_OPENS_RECORD = re.compile(r'\s*(\{\s*["}]|\[.*\]\s*$)')
_decode = json.JSONDecoder().raw_decode


def looks_like_json_lines(head: str) -> bool:
    lines = [line for line in head.split("\n", 50)[:50] if line.strip()]
    records = sum(bool(_OPENS_RECORD.match(line)) for line in lines)
    return records * 2 > len(lines) and head.strip()[:2] != "[\n"


def outline_json_lines(stream: TextIO, budget: int) -> str:
    shape, count, bad, first_bad = Shape(), 0, 0, 0
    for number, line in enumerate(bounded_lines(stream), 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            bad, first_bad = bad + 1, first_bad or number
            continue
        if is_studied(count):
            shape.add(value)
        count += 1
    if count + bad < 2 or bad > count:
        raise WrongKind
    heading = f"JSON Lines: {counted(count, 'record')}, each {shape.describe()}{sampling_note(count)}."
    if bad:
        heading += f" {counted(bad, 'line')} could not be read as JSON, the first at line {first_bad:,}."
    return "\n".join([heading, *listed(shape.lines(), budget - 60, "fields")])


def outline_json(stream: TextIO, budget: int) -> str:
    shape, reader = Shape(), _Reader(stream)
    try:
        reader.read_value(shape, 0)
        if reader.peek():
            raise WrongKind
        damage = ""
    except (ValueError, RecursionError):
        if not shape.fields and not (shape.items and shape.items.types):
            raise WrongKind from None
        damage = f" It cannot be read as JSON beyond line {reader.line:,}; this describes the part before."
    heading = f"JSON: {shape.describe()} (long arrays are sampled for types and ranges).{damage}"
    return "\n".join([heading, *listed(shape.lines(), budget - 60, "fields")])


class _Reader:
    """Hands values to the standard decoder whole, and steps inside those that do not fit its buffer."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._buffer = ""
        self._at = 0
        self._lines_dropped = 0

    @property
    def line(self) -> int:
        return self._lines_dropped + self._buffer.count("\n", 0, self._at) + 1

    def _fill(self, size: int = _BLOCK) -> None:
        if len(self._buffer) - self._at < size:
            self._lines_dropped = self.line - 1
            self._buffer, self._at = self._buffer[self._at :] + self._stream.read(2 * size), 0

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            if match := _SPACE.match(self._buffer, self._at):
                self._at = match.end()
            if self._at < len(self._buffer):
                return self._buffer[self._at]
            self._fill()
            if not self._buffer:
                return ""

    def _take(self, expected: str) -> str:
        if not (found := self.peek()) or found not in expected:
            raise ValueError(expected)
        self._at += 1
        return found

    def _whole(self, size: int) -> object:
        if len(self._buffer) - self._at < size // 2:
            self._fill(size)
        value, self._at = _decode(self._buffer, self._at)
        return value

    def _scalar(self) -> object:
        self.peek()
        try:
            return self._whole(_BLOCK)
        except ValueError:
            return self._whole(2 * LONGEST_LINE)

    def read_value(self, shape: Shape | None, depth: int) -> None:
        if (opening := self.peek()) in ("[", "{"):
            try:
                value = self._whole(_BLOCK)
            except ValueError:
                if depth > _DEEPEST:
                    raise
                (self._read_array if opening == "[" else self._read_object)(shape, depth + 1)
                return
        else:
            value = self._scalar()
        if shape:
            shape.add(value)

    def _read_array(self, shape: Shape | None, depth: int) -> None:
        self._take("[")
        items, count = shape.item() if shape else None, 0
        try:
            while self.peek() != "]":
                self.read_value(items if is_studied(count) else None, depth)
                count += 1
                if self.peek() != "]":
                    self._take(",")
        finally:
            if shape:
                shape.add_array(count)
        self._take("]")

    def _read_object(self, shape: Shape | None, depth: int) -> None:
        self._take("{")
        if shape:
            shape.types["object"] += 1
        while self.peek() != "}":
            key = self._scalar()
            self._take(":")
            self.read_value(shape.field(str(key)) if shape else None, depth)
            if self.peek() != "}":
                self._take(",")
        self._take("}")


# Outlines of delimited tables.

SUFFIXES = (".csv", ".tsv")
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_HEAD = 64 * 1024
_FIRST_ROWS = 60
_LONGEST_NAME = 60
_MOST_COLUMNS = 500
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,17})(\.\d+)?([eE][-+]?\d{1,2})?")
_YEAR = re.compile(r"(19|20)\d\d")


class _Table(NamedTuple):
    delimiter: str
    width: int
    above: int
    """How many rows, such as a title, come before the first of the table's."""
    first: list[str]
    share: float
    """How many of the first rows have that width."""


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str] | None]:
    """The rows that are not blank; None for one that cannot be read."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    while True:
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error:
            yield None
        else:
            if "".join(row).strip():
                yield row


def _table(head: str, delimiter: str) -> _Table | None:
    rows = [row or [] for row in itertools.islice(_rows(io.StringIO(head), delimiter), _FIRST_ROWS)]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    for width, count in widths.most_common(1):
        # A spreadsheet pads its title with empty cells; some programs end every row but the header with one.
        is_padded = not any(row[-1] for row in rows if len(row) == width)
        fitting = [index for index, row in enumerate(rows) if len(row) in (width, width - is_padded)]
        above = next((index for index in fitting if sum(map(bool, rows[index])) > 1), fitting[0])
        first = rows[above][: width - (is_padded and not rows[above][-1])]
        return _Table(delimiter, len(first), above, first, count / (len(rows) - above))
    return None


def _best_table(head: str) -> _Table | None:
    tables = [table for delimiter in _DELIMITERS if (table := _table(head, delimiter))]
    return max(tables, key=lambda table: (round(table.share, 1), -table.above, table.width), default=None)


def looks_like_table(head: str) -> bool:
    """Stricter than for a file named as one: logs and prose have commas too."""
    table = _best_table(head)
    if table is None or table.share < 0.95 or table.above > 3 or head.count("\n") < 5:
        return False
    return len(set(table.first)) == table.width and all(re.fullmatch(r"[^\W\d][\w .%/-]{0,30}", n) for n in table.first)


def outline_table(stream: TextIO, budget: int) -> str:
    if (table := _best_table(stream.read(_HEAD))) is None:
        raise WrongKind
    stream.seek(0)
    has_header = not any(_NUMBER.fullmatch(cell.strip()) and not _YEAR.fullmatch(cell) for cell in table.first)
    width = table.width
    columns, count, uneven = [Shape() for _ in range(min(width, _MOST_COLUMNS))], 0, 0
    last: list[str] = []
    for row in itertools.islice(_rows(bounded_lines(stream), table.delimiter), table.above + has_header, None):
        uneven += row is None or len(row) < width or any(row[width:])
        if row and is_studied(count):
            for column, cell in zip(columns, row, strict=False):
                column.add(_value(cell.strip()))
        count += 1
        last = row or last
    heading = f"Table: {counted(count, 'row')} of {width} columns, split by {_DELIMITERS[table.delimiter]}"
    heading += f", {'under a header' if has_header else 'with no header'}{sampling_note(count)}."
    if table.above:
        heading += f" {counted(table.above, 'other row')} above it."
    if uneven:
        heading += f" {counted(uneven, 'row')} of another width."
    names = [one_line(name, _LONGEST_NAME) if has_header else "" for name in table.first]
    lines = [
        f"{name or f'column {number}'}: {column.describe(nothing='empty')}"
        for number, (name, column) in enumerate(zip(names, columns, strict=False), 1)
    ]
    ending = [f"Last row: {one_line(' | '.join(last), 120)}"] if last else []  # It is often a total.
    return "\n".join([heading, *listed(lines, budget - tokens_of([heading, *ending]), "columns"), *ending])


def _value(cell: str) -> str | float | None:
    """Only plain numbers count as numbers: `1,234` and `007` stay as they are written."""
    if match := _NUMBER.fullmatch(cell):
        return float(cell) if match[2] or match[3] else int(cell)
    return cell or None
