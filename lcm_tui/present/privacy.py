"""How much of a session's text is shown. Escapes are stripped, then secrets masked; only a renderer cuts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields, is_dataclass, replace
from typing import Any

from lcm_tui.core.strings import counted, without_escapes
from lcm_tui.present.document import Document, Moment, Quotation, Quoted

LEFT_OUT = "[text left out]"


class Privacy:
    """One for each report, since it numbers the names that it leaves out and counts what it masks."""

    def __init__(self, *, has_text: bool, is_masked: bool) -> None:
        self.has_text = has_text
        self._masker = None
        if is_masked:
            from lcm_tui.text.secrets import Masker  # Its patterns take a while to compile.

            self._masker = Masker()
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    @property
    def notice(self) -> str:
        """What a shared file says about itself. Ask for it last."""
        if not self.has_text:
            return "All text of the sessions is left out; `--text` adds it."
        if not self._masker:
            return "Nothing is masked."
        secrets, addresses = len(self._masker.secrets), len(self._masker.addresses)
        return (
            f"Masked {counted(secrets, 'secret')}, {counted(addresses, 'e-mail address', 'e-mail addresses')} and the "
            "names of home folders. No pattern finds every secret, so read it before you share it."
        )

    def learn(self, texts: Iterable[str]) -> None:
        """Look through these first, so that a secret which one of them gives away is masked wherever it is quoted."""
        if self._masker and self.has_text:
            for text in texts:
                self._masker.learn(without_escapes(text))

    def shown(self, text: str, noun: str = "", key: str = "") -> str:
        """Text from a session; the arguments are those of `Quoted`."""
        if self.has_text or not text:
            return self.masked(text)
        if not noun:
            return LEFT_OUT
        numbers = self._numbers[noun]
        return f"{noun} {numbers.setdefault(key or text, len(numbers) + 1)}"

    def name(self, session: str) -> str:
        """What a filtered document's links call a session, whose own name can be a path."""
        return session if self.has_text else self.shown(session, "session")

    def masked(self, text: str) -> str:
        """For our own words, which can hold a model's name or a path."""
        if not self._masker:
            return text
        text = self._masker.mask(without_escapes(text))
        # Where a text was cut to be stored, its last word may be a secret that no longer looks like one.
        head, space, last = text.rpartition(" ")
        word = last.rstrip("…`")
        is_doubtful = last.endswith(("…", "…`")) and (not word.isalpha() or self._masker.begins_a_secret(word))
        return head + space + "…" if is_doubtful else text

    def document(self, document: Document) -> Document:
        if self.has_text and not self._masker:
            return document
        self._filtered(document)  # Once for the masker to learn from all of it.
        filtered: Document = self._filtered(document)
        return filtered

    def _filtered(self, part: object) -> Any:
        """It goes through every field, so that no kind of block can be forgotten."""
        match part:
            case str():
                return self.masked(part)
            case Quoted():
                return replace(part, text=self.shown(part.text, part.noun, part.key), key="")
            case Quotation() if part.quoted and not self.has_text:
                return self._filtered(replace(part, quoted=None))
            case Moment():
                return replace(part, session=self.name(part.session), find="")
            case tuple() if hasattr(part, "_fields"):
                return type(part)(*map(self._filtered, part))
            case list() | tuple():
                return list(map(self._filtered, part))
            case _ if is_dataclass(part) and not isinstance(part, type):
                return replace(part, **{each.name: self._filtered(getattr(part, each.name)) for each in fields(part)})
            case None | int() | float():
                return part
        raise TypeError(f"A document cannot hold a {type(part).__name__}.")
