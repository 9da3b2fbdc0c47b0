"""HTML built so that a plain string can only ever be text."""

from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import NamedTuple

from lcm_tui.core.strings import displayable

_PIN_ROOM = 0.06


class Html(str):
    """Markup of our own making. Any other string is escaped on its way in."""


Content = str | None | Iterable["Content"]


def html(*content: Content) -> Html:
    return Html("".join(map(_flat, content)))


def tag(name: str, *content: Content, **attributes: object) -> Html:
    """`name` may have classes, as in `div.card.wide`. An attribute that is None or False is left out."""
    name, *classes = name.split(".")
    given = {"class": " ".join(filter(None, classes)) or None, **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{"" if value is True else escape(displayable(str(value)))}"'
        for key, value in given.items()
        if value is not None and value is not False
    )
    return Html(f"<{name}{written}>{html(*content)}</{name}>")


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def tint(colour: str) -> str:
    return f"--tint:var(--{colour})"


def legend_key(label: str, colour: str) -> Html:
    return tag("li", label, style=tint(colour))


class Pin(NamedTuple):
    """A finding's number, above its place in a picture."""

    number: int
    tone: str
    title: str
    step: int
    position: int


def pin_row(pins: Sequence[Pin], x: Callable[[Pin], float], prefix: str) -> Html | None:
    """Each leads back to its finding. Those that would touch are stacked."""
    drawn, rows = [], list[float]()
    for pin in sorted(pins, key=x):
        row = next((index for index, end in enumerate(rows) if x(pin) - end > _PIN_ROOM), len(rows))
        rows[row : row + 1] = [x(pin)]
        drawn.append(
            tag(
                f"a.pin.{pin.tone}",
                tag("b.number", str(pin.number)),
                id=f"{prefix}{pin.number}",
                href=f"#f{pin.number}",
                title=pin.title,
                style=f"left:{percent(x(pin))};--row:{row}",
            )
        )
    return tag("div.pins", drawn, style=f"--rows:{len(rows)}") if pins else None


def _flat(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Html) else escape(displayable(content), quote=False)
    return "".join(map(_flat, content or ()))
