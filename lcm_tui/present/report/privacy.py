"""How much of a transcript's text a report shows."""

import re
from dataclasses import replace
from enum import Enum
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path

from lcm_tui.analysis.findings.finding import Finding
from lcm_tui.analysis.report.report import Covered, Report
from lcm_tui.core.strings import counted

# Takes keys, tokens, e-mail addresses and home folders out of text, as far as patterns can find them.

SECRET, ADDRESS = "[secret]", "[e-mail]"
_DETECTORS = (
    "artifactory", "aws", "azure_storage_key", "discord", "github_token", "gitlab_token", "jwt", "mailchimp", "openai",
    "pypi_token", "sendgrid", "slack", "square_oauth", "stripe", "telegram_token", "twilio",
)  # fmt: skip
"""Those of detect-secrets that know a secret by its own shape. Its others go by the name that it is assigned to."""
_SHORTEST_KEY = 12
_LONGEST_WORD = 400
_WORD = re.compile(rf"\S{{{_SHORTEST_KEY},}}")
_KEY_CHARACTERS = re.compile(r"[\w+/=.-]*", re.ASCII)
_NEWER_KEYS = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))"
    r"(?:sk-|[sr]k_(?:live|test)_|whsec_|github_pat_|gh[pousr]_|glpat-|hf_|npm_|gsk_|xai-|r8_"
    r"|AIza|ya29\.|xox[a-z]-|pypi-)(?=[\w-]*[\dA-Z])[\w-]{12,}"
)
"""Model providers' keys and others that the library lacks, and keys that were cut short."""
_PRIVATE_KEY = re.compile(
    r"-*BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY.*?(?:END [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,6}-*|\Z)", re.S
)
_LOGIN = re.compile(r"(://[^\s:/@]{0,100}:)[^\s/@]{1,300}(?=@)")
_SENT_LOGIN = re.compile(
    r"""(\bcurl\b[^\n]{0,300}?\ (?:-u\ ?|--user[ =])\\?["']?[^\s:"']{0,100}:)(?!\$)[^\s"'\\]+
    |(\b[Cc]ookie\\?["']?:\ ?\\?["']?)[\w.-]{1,100}=(?!\$)[^\n"'\\]+""",
    re.X,
)
"""A password given to curl, and the whole of a cookie header."""
_ASSIGNED = re.compile(
    r"""((?:[_.-]key|api_?key|access_?key|token|secret|passw(?:or)?d|pwd|credentials?)
    \\?["']?[ \t]{0,3}[:=][ \t]{0,3}\\?["']?
    |--(?:[a-z-]{0,20}key|token|password)\ |\b(?:bearer|basic)\ )([^\s"'\\,;()<>{}\[\]`&]{6,})""",
    re.I | re.X,
)
_NAME_OF_A_VARIABLE = re.compile(r"\$.*|[A-Za-z_.?!-]+|[\d_.]+")
_MAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]{1,64}@(?!\d+x\.)[\w-]{1,63}(?:\.[\w-]{1,63}){0,6}\.[^\W\d_]{2,24}")
_HOME = re.compile(
    r"""(?:(?:/mnt)?/[a-z](?=/Users/)|/var(?=/home/))?/(?:home|Users)/[^\s/\\"'`:;,)<>]+|(?<![\w.])/root(?![\w.-])
    |\b[A-Za-z]:(?:\\+|/)Users(?:\\+|/)(?:[^\s/\\"'`]+(?:\ [^\s/\\"'`]+){1,2}(?=[\\/])|[^\s/\\"'`]+)""",
    re.X,
)
_HOME_IN_A_NAME = re.compile(r"(?<![^\s/\\\"'`])(?:[A-Z]-)?-{1,2}(?:home|Users)-[^\s/\\-]+")
"""Agents name a project's folder of logs by its path, with dashes."""


def mask(text: str) -> str:
    if "PRIVATE KEY" in text:
        text = _PRIVATE_KEY.sub(SECRET, text)
    if "curl" in text or "ookie" in text:
        text = _SENT_LOGIN.sub(rf"\1\2{SECRET}", text)
    text = _ASSIGNED.sub(_without_value, text)
    text = _WORD.sub(lambda match: _without_keys(match[0]), text)
    if "@" in text:
        text = _MAIL.sub(ADDRESS, _LOGIN.sub(rf"\1{SECRET}", text))
    for home, sign in _own_home():
        text = home.sub(sign, text)
    return (
        _HOME_IN_A_NAME.sub("-~", _HOME.sub("~", text))
        if "home" in text or "Users" in text or "/root" in text
        else text
    )


def _without_value(match: re.Match[str]) -> str:
    """In code, such names are mostly given other names. A quoted value, or one in a list of variables, is meant."""
    lead, value = match.groups()
    is_literal = (
        lead.endswith(('"', "'")) or (lead.endswith("=") and lead.isupper()) or lead.lower().startswith("passw")
    )
    return (
        lead + SECRET
        if not value.startswith("$") and (is_literal or not _NAME_OF_A_VARIABLE.fullmatch(value))
        else match[0]
    )


def _without_keys(word: str) -> str:
    """A key is masked to the end of its characters, since many patterns match only its beginning."""
    if word.isalpha() and word.islower():
        return word
    pieces, done = [], 0
    for start in range(0, len(word), _LONGEST_WORD // 2):  # In windows, as some patterns slow down on long words.
        while match := _key_pattern().search(word, max(start, done), start + _LONGEST_WORD):
            rest = _KEY_CHARACTERS.match(word, match.end())
            pieces += [word[done : match.start()], SECRET]
            done = rest.end() if rest else match.end()
    return "".join(pieces) + word[done:]


@cache
def _key_pattern() -> re.Pattern[str]:
    from detect_secrets.plugins.base import RegexBasedDetector

    patterns = [_NEWER_KEYS]
    for name in _DETECTORS:
        for each in vars(import_module(f"detect_secrets.plugins.{name}")).values():
            if isinstance(each, type) and RegexBasedDetector in each.__bases__:
                patterns += each().denylist
    return re.compile("|".join(f"(?{'i' * bool(each.flags & re.I)}:{each.pattern})" for each in patterns))


def _own_home() -> list[tuple[re.Pattern[str], str]]:
    return _home_patterns(str(Path.home()))


@cache
def _home_patterns(home: str) -> list[tuple[re.Pattern[str], str]]:
    """It may be anywhere, unlike the usual ones."""
    forms = [(home, "~"), (re.sub(r"[^A-Za-z0-9]", "-", home), "-~")] if len(Path(home).parts) > 2 else []
    return [(re.compile(re.escape(form) + r"(?!\w)"), sign) for form, sign in forms]


# How much of a transcript's text a report shows.

_LEFT_OUT = "[text left out]"


class Privacy(Enum):
    """Each with what a shared file says about itself."""

    PLAIN = "Nothing in this report is masked."
    MASKED = (
        "Keys, tokens, e-mail addresses and home folders are masked. Masking is best effort, so read this report "
        "before you share it."
    )
    NUMBERS = "This report holds only numbers and the names of models; all text of the sessions is left out."

    def shown(self, text: str) -> str:
        return text if self is Privacy.PLAIN else mask(text) if self is Privacy.MASKED else ""


def veiled(report: Report, privacy: Privacy) -> Report:
    """A copy in which all text has passed the filter, so that no form of the report has to remember to."""
    if privacy is Privacy.PLAIN:
        return report
    veil = _Veil(privacy)
    sessions = [veil.session(session, number) for number, session in enumerate(report.sessions, 1)]
    if privacy is Privacy.MASKED:
        return Report(sessions, report.since, list(map(mask, report.warnings)))
    unread = (
        [f"{counted(len(report.warnings), 'warning')} left out, because of the file names."] if report.warnings else []
    )
    return Report(sessions, report.since, unread)


class _Veil:
    def __init__(self, privacy: Privacy) -> None:
        self._has_text = privacy is Privacy.MASKED
        self._mask = lru_cache(maxsize=4096)(mask)
        self._names: set[str] = set()
        self._projects: dict[str, str] = {"": ""}

    def session(self, session: Covered, number: int) -> Covered:
        glance = session.glance
        if self._has_text:
            name, title, project = map(self._mask, (session.session, glance.title, glance.project))
            name += f" ({number})" * (name in self._names)
            self._names.add(name)
        else:
            name, title = f"session-{number}", f"Session {number}"
            project = self._projects.setdefault(glance.project, f"project-{len(self._projects)}")
        return replace(
            session,
            session=name,
            glance=glance._replace(title=title, project=project, preview=""),
            spells=[
                spell._replace(
                    model=self._mask(spell.model),
                    tally=spell.tally._replace(unpriced=frozenset(map(self._mask, spell.tally.unpriced))),
                )
                for spell in session.spells
            ],
            findings=list(map(self._finding, session.findings)),
            calls=lambda: [call._replace(model=self._mask(call.model)) for call in session.calls()],
        )

    def _finding(self, finding: Finding) -> Finding:
        subject = self._mask(finding.subject) if self._has_text else finding.subject and _LEFT_OUT
        quoted = (each._replace(quote=self._mask(each.quote) if self._has_text else "") for each in finding.evidence)
        wording = self._mask(finding.wording) if finding.cause == "model" else finding.wording
        return finding._replace(wording=wording, subject=subject, evidence=tuple(quoted))
