"""HTML built so that a plain string can only ever be text."""

from collections.abc import Iterable
from html import escape

from lcm_tui.core.strings import displayable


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


def _flat(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Html) else escape(displayable(content), quote=False)
    return "".join(map(_flat, content or ()))
