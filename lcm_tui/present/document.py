"""What a finding, a report or an answer says. The terminal, Markdown, the page and the app only draw it.

A plain string is our own words, in which `backticks` mark code. Whatever came from a session is `Quoted`, and is not
cut here. So a shared file can leave it out or mask it in one place, before anything cuts it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from lcm_tui.core.strings import one_line, without_escapes

Tone = Literal["", "bold", "dim", "good", "warn", "bad", "accent", "code"]


@dataclass(frozen=True)
class Moment:
    """A place in a session. Either number may be missing."""

    session: str = ""
    """As commands take it; empty for the session at hand."""
    position: int = 0
    """The message to look at."""
    step: int = 0
    """Whose prompt to look at, if not that message's."""
    find: str = ""
    """Text to highlight there. It is never drawn."""
    needs_step: bool = False
    """Whether the prompt changed between the message and the step, so that a command must name the step."""


@dataclass(frozen=True)
class Quoted:
    """Text from a session: words, a command, a path, a title, a tool's name."""

    text: str
    width: int = 200
    """It is drawn on one line, cut to this. With 0 it is drawn whole, with its lines."""
    noun: str = ""
    """Where text is left out, a name such as a project's becomes `project 1`."""
    key: str = ""
    """What that number goes by, if not by the text."""


@dataclass(frozen=True)
class Styled:
    text: "Text"
    tone: Tone


@dataclass(frozen=True)
class Link:
    text: "Text"
    moment: Moment


Text: TypeAlias = str | Quoted | Styled | Link | Sequence["Text"]


@dataclass(frozen=True)
class Paragraph:
    text: Text
    moment: Moment | None = None
    """Where the whole of it leads."""


@dataclass(frozen=True)
class Quotation:
    """Evidence: who said it and where, then the words."""

    label: Text
    quoted: Quoted | None = None
    moment: Moment | None = None


@dataclass(frozen=True)
class Advice:
    """What to do."""

    text: Text


@dataclass(frozen=True)
class Listing:
    """Lines to copy as they are, such as a setting or a diff."""

    text: Text


class Figure(NamedTuple):
    """Read as `58 calls`. Only the page has room for the note."""

    value: str
    unit: str = ""
    note: str = ""


@dataclass(frozen=True)
class Figures:
    figures: Sequence[Figure]


class TableRow(NamedTuple):
    cells: Sequence[Text]
    share: float | None = None
    """From 0 to 1, drawn as a bar."""
    moment: Moment | None = None


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    """One that starts with `>` aligns its column to the right."""
    rows: Sequence[TableRow]


@dataclass(frozen=True)
class More:
    """Folded until it is asked for. A terminal prints only the label."""

    label: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Card:
    """One finding: what happened, its evidence, and what to do."""

    title: str
    blocks: Sequence["Block"]
    """The first says in a sentence what happened."""
    tone: Tone = "warn"
    badge: str = ""
    """Its price, or how often it happened."""
    moment: Moment | None = None
    details: Sequence["Block"] = ()
    """Further evidence, which the page and the app fold and a terminal leaves out."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence["Block"]


Block: TypeAlias = Paragraph | Quotation | Advice | Listing | Figures | Table | More | Card | Section


@dataclass(frozen=True)
class Document:
    title: Text
    blocks: Sequence[Block]
    subtitle: Text = ""


class Span(NamedTuple):
    """A stretch of text that is drawn in one way."""

    text: str
    tone: Tone = ""
    moment: Moment | None = None


def spans(text: Text, tone: Tone = "", moment: Moment | None = None) -> Iterator[Span]:
    """What a renderer draws. It must still treat each span as text, never as markup."""
    match text:
        case str():
            pieces = [text] if tone == "code" else text.split("`")
            yield from (Span(piece, "code" if n % 2 else tone, moment) for n, piece in enumerate(pieces) if piece)
        case Quoted():
            words = without_escapes(text.text)
            yield Span(one_line(words, text.width) if text.width else words, tone, moment)
        case Styled():
            yield from spans(text.text, text.tone, moment)
        case Link():
            yield from spans(text.text, tone, text.moment)
        case _:
            for part in text:
                yield from spans(part, tone, moment)


def plain(text: Text) -> str:
    """With its code between backticks."""
    return "".join(f"`{span.text}`" if span.tone == "code" else span.text for span in spans(text))


def joined(parts: Iterable[Text], separator: str = " · ") -> Text:
    """Without the empty ones."""
    return [piece for part in parts if part for piece in (separator, part)][1:]


def aside(text: Text) -> Paragraph:
    return Paragraph(Styled(text, "dim"))


def cards_in(blocks: Iterable[Block]) -> Iterator[Card]:
    """In order, the folded ones too."""
    for block in blocks:
        if isinstance(block, Card):
            yield block
        elif isinstance(block, Section | More):
            yield from cards_in(block.blocks)
